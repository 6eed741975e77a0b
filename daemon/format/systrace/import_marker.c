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
		event->key = str_hash(marker->scope, process->index);
		event->lane = track;
	}
}

int import_marker(struct systrace_parser *parser, const struct line *line, struct task *task,
		  struct str payload)
{
	struct marker marker;

	if (scan_word(&payload, STR(LINE_CLOCK_SYNC))) {
		sync_clock(parser->input, line, payload);
		return LINE_READ;
	}
	if (!marker_parse(payload, &marker))
		return LINE_SKIPPED;

	struct event event = {
		.kind = marker.kind,
		.ts_ns = line->ts_ns,
		.track = thread_for(parser, task, &marker),
		.chain = marker.has_chain ? &marker.chain : NULL,
		.id = marker.id,
	};
	/* The kernel writes markers too, from whatever it interrupted. */
	if (!event.track->process)
		event.track = process_thread(input_process(parser->input, marker.pid), 0);
	take_args(parser, &marker, &event);

	struct site like = {
		.level = marker.level,
		.category = parser_text(parser, 0, marker.category),
		.name = parser_text(parser, 1, marker.name),
	};
	if (marker.kind != EVENT_END && marker.kind != EVENT_ASYNC_END)
		event.site = trace_site(parser->input->trace, &like);
	address(parser, &marker, &event);

	int r = input_add(parser->input, &event);
	if (r < 0 || marker.role == MARKER_ROLE_NONE)
		return r;
	event.kind = marker.role == MARKER_ROLE_CLIENT ? EVENT_FLOW_OUT : EVENT_FLOW_IN;
	event.key = MARKER_FLOW_KEY;
	event.id = marker_flow_id(&marker.chain);
	event.flags = 0;
	event.args = STR("");
	return input_add(parser->input, &event);
}
