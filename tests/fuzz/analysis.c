/* Each four bytes are an event of any kind, however senseless. Every writer and every analysis must
 * take the result, and a critical path must add up to its span. */
#include <assert.h>
#include <fcntl.h>
#include <unistd.h>

#include "analysis/path.h"
#include "analysis/plots.h"
#include "format/format.h"

#define NAMES "abc"

static void add_event(struct input *input, const uint8_t bytes[4], int64_t *now_ns)
{
	struct site site = { .level = LEVEL_INFO,
			     .category = STR("app"),
			     .name = { &NAMES[bytes[1] % 3], 1 } };
	struct process *process = input_process(input, 1 + (bytes[1] >> 2 & 1));
	struct chain chain = { .low = 1, .span = bytes[3] & 3, .parent = bytes[3] >> 2 & 3 };
	struct event event = { .kind = bytes[0] % (EVENT_STEP + 1),
			       .ts_ns = *now_ns += bytes[2] & 15,
			       .track = process_thread(process, process->real_pid + (bytes[1] & 8)),
			       .site = trace_site(input->trace, &site),
			       .chain = bytes[1] & 16 ? &chain : NULL,
			       .id = bytes[3] >> 4 & 3 };

	if (event.kind == EVENT_COMPLETE)
		event.dur_ns = bytes[2] >> 2;
	if (event.kind == EVENT_FLOW_IN && bytes[1] & 32)
		event.flags = EVENT_BINDS_NEXT | (bytes[1] & 64 ? EVENT_OR_ENCLOSING : 0);
	if (event.kind == EVENT_COUNTER)
		event.track = input_track(input, TRACK_COUNTER, process, NULL, site.name);
	if (event.kind == EVENT_SWITCH || event.kind == EVENT_WAKEUP) {
		struct process *other = input_process(input, 1 + (bytes[3] & 1));

		event.other = bytes[3] & 4
				      ? input_idle_thread(input)
				      : process_thread(other, other->real_pid + (bytes[3] & 8));
		event.track = bytes[1] & 64 ? input_idle_thread(input) : event.track;
	}
	if (event.kind >= EVENT_SWITCH && event.kind <= EVENT_SAMPLE) {
		event.site = NULL;
		event.chain = NULL;
		event.cpu = bytes[3] >> 7;
	}
	input_add(input, &event);
}

static void explain(struct trace *trace, struct str name)
{
	struct filter everything = { 0 };
	struct instances instances;
	struct paths paths;
	int64_t sum_ns = 0;

	if (instances_pick(&instances, trace, &everything, name, 1) == 0 &&
	    instances.ranked.track) {
		if (paths_find(&paths, trace, &everything, name, &instances) < 0)
			abort();
		for (size_t i = 0; i < paths.chosen->parts.len; i++)
			sum_ns += paths.chosen->parts.items[i]->ns;
		assert(sum_ns == paths.chosen->span.dur_ns);
		paths_free(&paths);
	}
}

static void write_as(struct trace *trace, const struct format *format, const struct filter *filter)
{
	int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct writer *writer = writer_for_fd(fd, false);
	struct sink *sink = format->new_sink(writer);

	if (replay_run(trace, filter, sink, NULL, NULL) < 0)
		abort();
	sink->free(sink);
	writer_free(writer);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct format *const formats[] = { &format_json, &format_perfetto,
							&format_systrace, &format_folded,
							&format_otlp };
	struct trace *trace = trace_new();
	struct input *input = trace_add_input(trace, STR("fuzz"));
	struct filter window = { .from_ns = size ? data[0] >> 4 : 0, .to_ns = size % 4 * 40 };
	int64_t now_ns = 0;
	struct stats stats;
	struct plots plots;

	for (size_t at = 0; at + 4 <= size; at += 4)
		add_event(input, data + at, &now_ns);
	for (size_t i = 0; i < sizeof(NAMES) - 1; i++)
		explain(trace, (struct str){ &NAMES[i], 1 });
	if (stats_collect(&stats, trace, &window, (struct stats_rows){ 2, 2 }) < 0 ||
	    plots_collect(&plots, 2, &stats, &window) < 0)
		abort();
	stats_free(&stats);
	plots_free(&plots);
	write_as(trace, formats[size / 4 % COUNT_OF(formats)], &window);
	trace_free(trace);
	return 0;
}
