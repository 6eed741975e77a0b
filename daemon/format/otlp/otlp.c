#include "format/otlp/otlp.h"

#include "base/units.h"
#include "format/format.h"
#include "format/otlp/identity.h"
#include "format/otlp/schema.h"
#include "trace/fields.h"

#define BATCH_BYTES (768 * KIB) /* nginx, by default, refuses a request over 1 MiB */
#define MOMENTS_MAX 128		/* in one span, as in OpenTelemetry's own libraries */
#define KEYS_MAX 4096

struct open_span {
	struct identity identity;
	struct buf moments;
	unsigned moments_len;
};

struct stack {
	ARRAY(struct open_span) spans;
};

/* One process's part of the next request. */
struct group {
	const struct process *process;
	struct buf spans;
};

struct otlp {
	struct sink sink;
	struct otlp_target target;
	int64_t wall_offset_ns;
	struct identities identities;
	ARRAY(struct stack) stacks; /* by a track's index */
	ARRAY(struct group) groups;
	struct map group_numbers; /* from a process, plus 1 */
	uint64_t batch_bytes, batch_spans, left_out;
	struct map last_with_key;
	struct buf args, text, request;
};

static struct otlp *otlp_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct otlp, sink);
}

static void add_attribute(struct otlp *otlp, struct buf *out, uint32_t tag, const struct arg *arg)
{
	size_t pair = pb_open(out, tag);

	pb_add_text(out, PAIR_KEY, arg->key.len ? arg->key : STR("_"));

	size_t value = pb_open(out, PAIR_VALUE);
	if (arg->type == ARG_INT || (arg->type == ARG_UINT && arg->bits <= INT64_MAX)) {
		pb_add(out, VALUE_INT, arg->bits);
	} else if (arg->type == ARG_REAL || arg->type == ARG_BOOL) {
		pb_add(out, arg->type == ARG_REAL ? VALUE_REAL : VALUE_BOOL, arg->bits);
	} else {
		otlp->text.len = 0;
		args_format_value(&otlp->text, arg);
		pb_add_text(out, VALUE_TEXT, buf_str(&otlp->text));
	}
	pb_close(out, value);
	pb_close(out, pair);
}

/* Writes and empties `otlp->args`. Keys must be unique, so the last of each wins. */
static void add_attributes(struct otlp *otlp, struct buf *out, uint32_t tag)
{
	struct map *last = &otlp->last_with_key;
	struct arg arg;

	for (struct str rest = buf_str(&otlp->args); args_next(&rest, &arg);)
		map_put(last, str_hash(arg.key, 0), arg.key.len, (void *)arg.key.text);
	for (struct str rest = buf_str(&otlp->args); args_next(&rest, &arg);)
		if (map_get(last, str_hash(arg.key, 0), arg.key.len) == arg.key.text)
			add_attribute(otlp, out, tag, &arg);
	if (last->len > KEYS_MAX)
		map_free(last);
	otlp->args.len = 0;
}

static void gather_text(struct otlp *otlp, struct str key, struct str text)
{
	if (text.len)
		args_add_text(&otlp->args, key, text);
}

static void gather_number(struct otlp *otlp, struct str key, int64_t number)
{
	if (number)
		args_add_int(&otlp->args, key, number);
}

static void gather_event(struct otlp *otlp, const struct event *event)
{
	const struct site *site = event->site;

	gather_text(otlp, STR("weft.category"), site->category);
	if (site->level != LEVEL_INFO)
		gather_text(otlp, STR("weft.level"), str_from(fields_level_name(site->level)));
	gather_text(otlp, STR("code.file.path"), site->file);
	gather_number(otlp, STR("code.line.number"), site->line);
	buf_add(&otlp->args, event->args.text, event->args.len);
	fields_to_args(&otlp->args, event->flags, NULL);
}

static void gather_track(struct otlp *otlp, const struct track *track)
{
	if (track->parent)
		track = track->parent;
	if (track->kind == TRACK_THREAD) {
		gather_number(otlp, STR("thread.id"), track->real_tid);
		gather_text(otlp, STR("thread.name"), track->name);
	} else {
		gather_text(otlp, STR("weft.track"), track->name);
	}
}

static void add_resource(struct otlp *otlp, const struct process *process)
{
	struct buf *out = &otlp->request;
	size_t resource = pb_open(out, GROUP_RESOURCE);

	gather_text(otlp, STR("service.name"), process ? STR("unknown_service") : STR("host"));
	if (process) {
		gather_text(otlp, STR("service.name"), process->name);
		gather_number(otlp, STR("process.pid"), process->is_device ? 0 : process->real_pid);
		gather_number(otlp, STR("process.parent_pid"), process->parent_pid);
		gather_text(otlp, STR("process.linux.cgroup"), process->cgroup);
	}
	add_attributes(otlp, out, RESOURCE_ATTRIBUTE);
	pb_close(out, resource);
}

static void add_group(struct otlp *otlp, const struct group *group)
{
	struct buf *out = &otlp->request;
	size_t outer = pb_open(out, REQUEST_RESOURCE_SPANS);

	add_resource(otlp, group->process);

	size_t scoped = pb_open(out, GROUP_SCOPE_SPANS);
	size_t scope = pb_open(out, SCOPED_SCOPE);
	pb_add_bytes(out, SCOPE_NAME, STR(PACKAGE_NAME));
	pb_add_bytes(out, SCOPE_VERSION, STR(PACKAGE_VERSION));
	pb_close(out, scope);
	buf_add(out, group->spans.data, group->spans.len);
	pb_close(out, scoped);
	pb_close(out, outer);
}

static void drop_groups(struct otlp *otlp)
{
	while (otlp->groups.len)
		buf_free(&otlp->groups.items[--otlp->groups.len].spans);
	map_free(&otlp->group_numbers);
	otlp->batch_bytes = otlp->batch_spans = 0;
}

static int deliver(struct otlp *otlp)
{
	uint64_t spans = otlp->batch_spans;

	otlp->request.len = 0;
	for (size_t i = 0; i < otlp->groups.len; i++)
		add_group(otlp, &otlp->groups.items[i]);
	drop_groups(otlp);
	return spans ? otlp->target.deliver(otlp->target.context, buf_str(&otlp->request), spans)
		     : 0;
}

static struct buf *spans_of(struct otlp *otlp, const struct process *process)
{
	uintptr_t number = (uintptr_t)map_get(&otlp->group_numbers, (uintptr_t)process, 0);

	if (!number) {
		ARRAY_PUSH(otlp->groups, (struct group){ process });
		number = otlp->groups.len;
		map_put(&otlp->group_numbers, (uintptr_t)process, 0, (void *)number);
	}
	return &otlp->groups.items[number - 1].spans;
}

static void add_ids(struct buf *out, const struct chain *ids)
{
	uint64_t big[] = { htobe64(ids->high), htobe64(ids->low), htobe64(ids->span),
			   htobe64(ids->parent) };

	pb_add_bytes(out, SPAN_TRACE_ID, (struct str){ (char *)&big[0], 2 * sizeof(*big) });
	pb_add_bytes(out, SPAN_ID, (struct str){ (char *)&big[2], sizeof(*big) });
	if (ids->parent && ids->parent != ids->span)
		pb_add_bytes(out, SPAN_PARENT_ID, (struct str){ (char *)&big[3], sizeof(*big) });
}

static uint64_t unix_ns(const struct otlp *otlp, int64_t ts_ns)
{
	return (uint64_t)ts_ns + otlp->wall_offset_ns;
}

/* `event` is the span's end, or an instant. */
static int write_span(struct otlp *otlp, const struct open_span *open, const struct event *event)
{
	struct buf *out = spans_of(otlp, event->track->process);
	size_t span = pb_open(out, SCOPED_SPAN);
	int64_t dur_ns = event->kind == EVENT_END ? event->dur_ns : 0;

	add_ids(out, &open->identity.ids);
	pb_add_text(out, SPAN_NAME, event->site->name);
	pb_add(out, SPAN_KIND, SPAN_KIND_INTERNAL);
	pb_add(out, SPAN_START, unix_ns(otlp, event->ts_ns - dur_ns));
	pb_add(out, SPAN_END, unix_ns(otlp, event->ts_ns));
	gather_track(otlp, event->track);
	gather_event(otlp, event);
	add_attributes(otlp, out, SPAN_ATTRIBUTE);
	buf_add(out, open->moments.data, open->moments.len);
	pb_close(out, span);
	otlp->batch_spans++;
	otlp->batch_bytes += out->len - span;
	return otlp->batch_bytes >= BATCH_BYTES ? deliver(otlp) : 0;
}

static int write_instant(struct otlp *otlp, struct open_span *top, const struct event *event)
{
	if (!top || top->moments_len == MOMENTS_MAX) {
		const struct identity *enclosing = top ? &top->identity : NULL;
		struct open_span alone = { identity_begin(&otlp->identities, event, enclosing) };

		return write_span(otlp, &alone, event);
	}

	size_t moment = pb_open(&top->moments, SPAN_EVENT);
	pb_add(&top->moments, MOMENT_TIME, unix_ns(otlp, event->ts_ns));
	pb_add_text(&top->moments, MOMENT_NAME, event->site->name);
	gather_event(otlp, event);
	add_attributes(otlp, &top->moments, MOMENT_ATTRIBUTE);
	pb_close(&top->moments, moment);
	top->moments_len++;
	return 0;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct otlp *otlp = otlp_of(sink);
	struct stack *stack = ARRAY_AT(otlp->stacks, event->track->index);
	struct open_span *top = stack->spans.len ? &stack->spans.items[stack->spans.len - 1] : NULL;
	int r = 0;

	if (event->kind == EVENT_BEGIN) {
		struct identity identity =
			identity_begin(&otlp->identities, event, top ? &top->identity : NULL);

		ARRAY_PUSH(stack->spans, (struct open_span){ identity });
	} else if (event->kind == EVENT_END && top) {
		identity_end(&otlp->identities, &top->identity);
		r = write_span(otlp, top, event);
		buf_free(&top->moments);
		stack->spans.len--;
	} else if (event->kind == EVENT_INSTANT) {
		r = write_instant(otlp, top, event);
	} else {
		otlp->left_out++;
	}
	return r;
}

static int on_start(struct sink *sink, const struct replay *replay)
{
	struct otlp *otlp = otlp_of(sink);

	otlp->wall_offset_ns = replay->has_wall_clock ? replay->wall_offset_ns : 0;
	otlp->identities.seed = otlp->wall_offset_ns;
	if (!replay->has_wall_clock)
		trace_note(replay->trace,
			   "the trace has no wall clock, so its spans are dated 1970");
	return 0;
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	struct otlp *otlp = otlp_of(sink);
	bool has_flows = false;

	for (size_t i = 0; i < replay->trace->inputs.len; i++)
		has_flows |= replay->trace->inputs.items[i]->has_flows;
	if (has_flows)
		trace_note(replay->trace,
			   "arrows are left out of OTLP; only chains give spans their parents");
	if (otlp->left_out)
		trace_note(replay->trace,
			   "OTLP traces have no place for counters or kernel events: %s left out",
			   units_count(otlp->left_out).text);
	return deliver(otlp);
}

static void on_free(struct sink *sink)
{
	struct otlp *otlp = otlp_of(sink);

	for (size_t i = 0; i < otlp->stacks.len; i++) {
		struct stack *stack = &otlp->stacks.items[i];

		while (stack->spans.len)
			buf_free(&stack->spans.items[--stack->spans.len].moments);
		free(stack->spans.items);
	}
	free(otlp->stacks.items);
	drop_groups(otlp);
	free(otlp->groups.items);
	identities_free(&otlp->identities);
	map_free(&otlp->last_with_key);
	buf_free(&otlp->args);
	buf_free(&otlp->text);
	buf_free(&otlp->request);
	free(otlp);
}

struct sink *otlp_new_sink(struct otlp_target target)
{
	struct otlp *otlp = MEM_NEW(struct otlp);

	otlp->target = target;
	otlp->sink = (struct sink){
		.start = on_start, .event = on_event, .finish = on_finish, .free = on_free
	};
	return &otlp->sink;
}

uint64_t otlp_rejected(struct str response, struct str *message)
{
	struct str partial = pb_get_str(response, RESPONSE_PARTIAL);

	*message = pb_get_str(partial, PARTIAL_MESSAGE);
	return pb_get(partial, PARTIAL_REJECTED);
}

struct str otlp_failure(struct str response)
{
	return pb_is_valid(response) ? pb_get_str(response, STATUS_MESSAGE) : (struct str){ 0 };
}

/* Requests that follow each other are one request. */
static int append_to_file(void *writer, struct str request, UNUSED uint64_t spans)
{
	buf_add(&((struct writer *)writer)->buf, request.text, request.len);
	return writer_done(writer);
}

static struct sink *new_file_sink(struct writer *writer)
{
	return otlp_new_sink((struct otlp_target){ append_to_file, writer });
}

const struct format format_otlp = {
	.name = "otlp",
	.extensions = "otlp",
	.viewer = "it is one OTLP/HTTP request in protobuf; 'weft send' posts a trace in batches",
	.is_binary = true,
	.new_sink = new_file_sink,
};
