/* import_marker.c - turns what programs wrote to trace_marker into events. */
#include "base/units.h"
#include "format/marker.h"
#include "format/scan.h"
#include "format/systrace/parser.h"
#include "trace/fields.h"

static void sync_clock(struct input *input, const struct line *line, struct str s)
{
	uint64_t unix_ms;

	/* A 32-bit atrace wrote only the low half of the time, which tells nothing. */
	if (input->has_wall_clock || !scan_word(&s, STR("realtime_ts=")) ||
	    !scan_unsigned(&s, TIME_LIMIT / NS_PER_MS, &unix_ms) || unix_ms <= UINT32_MAX)
		return;
	input->wall_offset_ns = (int64_t)unix_ms * NS_PER_MS - line->ts_ns;
	input->has_wall_clock = true;
}

static void take_args(struct systrace_parser *parser, struct marker *marker, struct event *event)
{
	struct chain unused;
	struct arg arg;

	parser->args.len = 0;
	while (marker_next_arg(marker, &arg)) {
		arg.key = parser_text(parser, 0, arg.key);
		arg.text = parser_text(parser, 1, arg.text);
		args_add(&parser->args, &arg);
	}
	if (parser->has_escapes && parser->args.len)
		event->flags |= fields_from_args(&parser->args, &unused);
	event->args = buf_str(&parser->args);
}

/* Counters and async spans belong to the process that the marker names, whoever wrote it. */
static struct track *thread_for(struct systrace_parser *parser, struct task *task,
				const struct marker *marker)
{
	if (marker->kind <= EVENT_END || !marker->pid || (task->tid && marker->pid == task->pid))
		return tasks_track(parser, task);
	return process_thread(input_process(parser->input, marker->pid), marker->pid);
}

static uint64_t async_key(const struct process *process, struct str scope)
{
	return str_hash(scope, process->index);
}

static void address(struct systrace_parser *parser, const struct marker *marker,
		    struct event *event)
{
	struct process *process = event->track->process;
	struct str track = parser_text(parser, 2, marker->track);

	if (marker->kind == EVENT_COUNTER) {
		event->track =
			input_track(parser->input, TRACK_COUNTER, process, NULL, event->site->name);
		event->flags |= marker->is_real ? EVENT_REAL : 0;
	} else if (marker->kind == EVENT_INSTANT && track.len) {
		event->track = input_track(parser->input, TRACK_VIRTUAL, process, NULL, track);
	} else if (marker->kind >= EVENT_ASYNC_BEGIN) {
		event->key = async_key(process, marker->scope);
		event->lane = track;
	}
}

/* `like` is room for the event's site. */
static struct event event_of(struct systrace_parser *parser, const struct line *line,
			     struct task *task, struct marker *marker, struct site *like)
{
	struct event event = {
		.kind = marker->kind,
		.ts_ns = line->ts_ns,
		.track = thread_for(parser, task, marker),
		.chain = marker->has_chain ? &marker->chain : NULL,
		.id = marker->id,
	};

	/* The kernel writes markers too, from whatever it interrupted. */
	if (!event.track->process)
		event.track = process_thread(input_process(parser->input, marker->pid), 0);
	take_args(parser, marker, &event);
	*like = (struct site){
		.level = marker->level,
		.category = parser_text(parser, 0, marker->category),
		.name = parser_text(parser, 1, marker->name),
	};
	if (marker->kind != EVENT_END && marker->kind != EVENT_ASYNC_END)
		event.site = trace_site(parser->input->trace, like);
	address(parser, marker, &event);
	return event;
}

int import_marker(struct systrace_parser *parser, const struct line *line, struct task *task,
		  struct str payload)
{
	struct marker marker;
	struct site like;

	if (scan_word(&payload, STR(LINE_CLOCK_SYNC))) {
		sync_clock(parser->input, line, payload);
		return LINE_READ;
	}
	if (!marker_parse(payload, &marker))
		return LINE_SKIPPED;

	struct event event = event_of(parser, line, task, &marker, &like);
	int r = input_add(parser->input, &event);
	/* In weft's own files every arrow has its lines. */
	if (r < 0 || marker.role == MARKER_ROLE_NONE || parser->has_escapes)
		return r;
	event.kind = marker.role == MARKER_ROLE_CLIENT ? EVENT_FLOW_OUT : EVENT_FLOW_IN;
	event.key = MARKER_FLOW_KEY;
	event.id = marker_flow_id(&marker.chain);
	event.flags = 0;
	event.args = STR("");
	return input_add(parser->input, &event);
}

/* Says that the thread's next flow lies in this async span. */
static int aim(struct systrace_parser *parser, struct event *flow, uint64_t cookie, struct str name)
{
	flow->lane = STR("begun");
	return input_add(parser->input,
			 &(struct event){ .kind = EVENT_INSTANT,
					  .flags = EVENT_ON_LANE | EVENT_AIMS,
					  .ts_ns = flow->ts_ns,
					  .track = flow->track,
					  .site = flow->site,
					  .key = async_key(flow->track->process, name),
					  .id = cookie });
}

int import_flow(struct systrace_parser *parser, const struct line *line, struct task *task)
{
	struct str s = line->payload, span_name = { 0 };
	bool leaves = scan_word(&s, STR("out "));
	uint64_t id, cookie = 0;
	struct marker marker;
	struct site like;

	if (!(leaves || scan_word(&s, STR("in "))) || !scan_unsigned(&s, UINT64_MAX, &id))
		return LINE_MALFORMED;

	bool is_async = scan_word(&s, STR(" of "));
	if ((is_async && !scan_unsigned(&s, UINT64_MAX, &cookie)) || !scan_word(&s, STR(" ")))
		return LINE_MALFORMED;
	if (is_async)
		span_name = scan_field(&s, '|');
	if (!marker_parse(s, &marker) || marker.kind != EVENT_BEGIN)
		return LINE_MALFORMED;

	struct event flow = event_of(parser, line, task, &marker, &like);
	flow.kind = leaves ? EVENT_FLOW_OUT : EVENT_FLOW_IN;
	flow.flags = leaves ? 0 : EVENT_CLOSES_FLOW;
	flow.id = id;

	int r = is_async ? aim(parser, &flow, cookie, span_name) : 0;
	return r < 0 ? r : input_add(parser->input, &flow);
}
