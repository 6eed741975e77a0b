#include "cli/control/incident.h"

#include <errno.h>
#include <unistd.h>
#include <weft_wire.h>

#include "base/json.h"
#include "base/log.h"
#include "base/units.h"

#define RECORD_FD 3
/* The daemon timed the span before the clocks' next reading, so the two differ a little. */
#define SLACK_NS (50 * NS_PER_US)

struct search {
	struct sink sink;
	int64_t start_ns; /* on the input's clock, which a replay of one snapshot keeps */
	struct str name;
};

static cJSON *read_record(void)
{
	static char text[16 * KIB];
	ssize_t len = pread(RECORD_FD, text, sizeof(text), 0);

	return cJSON_ParseWithLength(text, MAX(len, 0));
}

static void add_args(struct buf *args, const cJSON *record)
{
	const cJSON *item;

	cJSON_ArrayForEach (item, record) {
		struct arg arg = { .key = str_from(item->string), .type = ARG_INT };

		if (cJSON_IsString(item) && strcmp(item->string, "time_ns") != 0) {
			args_add_text(args, arg.key, str_from(item->valuestring));
		} else if (!strcmp(item->string, "value") && cJSON_IsNumber(item)) {
			args_add(args,
				 &(struct arg){ arg.key, ARG_REAL, .real = item->valuedouble });
		} else if (cJSON_IsBool(item) || cJSON_IsNumber(item)) {
			arg.type = cJSON_IsBool(item) ? ARG_BOOL : ARG_INT;
			arg.integer = json_get_int(record, item->string, cJSON_IsTrue(item));
			args_add(args, &arg);
		}
	}
}

static int add_mark(struct input *input, const cJSON *record, int64_t at_ns)
{
	char *name = mem_printf("trigger %s: %s",
				json_get_text(record, "rule", json_get_text(record, "cause", "")),
				json_get_text(record, "summary", ""));
	struct site site = { .level = LEVEL_INFO,
			     .category = STR(WIRE_OWN_CATEGORY),
			     .name = str_from(name) };
	struct buf args = { 0 };

	add_args(&args, record);

	int r = input_add(input, &(struct event){ .kind = EVENT_INSTANT,
						  .ts_ns = at_ns,
						  .track = input_track(input, TRACK_HOST, NULL,
								       NULL, (struct str){ 0 }),
						  .site = trace_site(input->trace, &site),
						  .args = buf_str(&args) });
	buf_free(&args);
	free(name);
	return r;
}

static int look_for_begin(struct sink *sink, const struct event *event)
{
	const struct search *search = CONTAINER_OF(sink, struct search, sink);

	if (event->ts_ns > search->start_ns + SLACK_NS)
		return -ENOENT;
	return event->kind == EVENT_BEGIN && event->ts_ns >= search->start_ns - SLACK_NS &&
			       str_starts(event->site->name, search->name)
		       ? -EEXIST
		       : 0;
}

/* Unlike a thread's span, an async one does not survive the overwriting of its begin. */
static int restore_span(struct input *input, const cJSON *record, int64_t start_ns, int64_t end_ns)
{
	struct process *process =
		input_find_process(input, (int32_t)json_get_int(record, "pid", 0));
	struct site site = { .level = LEVEL_INFO,
			     .category = str_from(json_get_text(record, "category", "")),
			     .name = str_from(json_get_text(record, "span", "")) };
	struct search search = { { .event = look_for_begin }, start_ns, site.name };

	if (!process || replay_run(input->trace, NULL, &search.sink, NULL, NULL) == -EEXIST)
		return 0;
	return input_add(
		input,
		&(struct event){
			.kind = EVENT_COMPLETE,
			.flags = json_get_bool(record, "finished") ? 0 : EVENT_UNFINISHED,
			.ts_ns = start_ns,
			.dur_ns = end_ns - start_ns,
			.track = input_track(input, TRACK_VIRTUAL, process, NULL, STR("trigger")),
			.site = trace_site(input->trace, &site) });
}

int incident_apply(struct trace *trace, struct filter *filter)
{
	cJSON *record = read_record();
	cJSON *window = cJSON_DetachItemFromObjectCaseSensitive(record, "window");
	struct input *input = trace->inputs.items[0];
	int64_t start_ns = json_get_int(window, "start_ns", 0);
	int64_t end_ns = json_get_int(window, "end_ns", 0);
	int r = window ? 0 : -EBADMSG;

	filter->since_ns =
		start_ns - json_get_int(record, "before_ns", 0) - SLACK_NS + input->wall_offset_ns;
	filter->until_ns = json_get_int(window, "until_ns", 0) + SLACK_NS + input->wall_offset_ns;
	if (r == 0 && json_get_bool(window, "may_lack_begin"))
		r = restore_span(input, record, start_ns, end_ns);
	if (r == 0)
		r = add_mark(input, record, end_ns);
	if (r < 0)
		log_error("cannot mark the incident: %s (only weftd passes --incident)",
			  strerror(-r));
	cJSON_DeleteItemFromObjectCaseSensitive(trace->metadata, "trigger");
	cJSON_AddItemToObject(trace->metadata, "trigger", record);
	cJSON_Delete(window);
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}
