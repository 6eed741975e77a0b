#include "trace/replay/carry.h"

#include "base/units.h"
#include "trace/replay/pass.h"

#define DRAIN_LAG_NS (2 * NS_PER_S)

/* An event that has outlived its trace. */
struct carried {
	struct event event;
	struct site *site;
	struct chain chain;
	int32_t pid, tid;
	struct str process_name;
	bool is_on_row; /* the one that the event's `lane` names, not a thread */
};

static void release(struct carried **items, size_t *len)
{
	while (*len) {
		struct carried *carried = items[--*len];

		free(carried->site);
		free((char *)carried->process_name.text);
		free((char *)carried->event.args.text);
		free((char *)carried->event.lane.text);
		free(carried);
	}
}

void carry_free(struct carry *carry)
{
	release(carry->before.items, &carry->before.len);
	release(carry->after.items, &carry->after.len);
	free(carry->before.items);
	free(carry->after.items);
	free(carry->left_out.items);
}

static struct carried *keep(struct carry *carry, const struct event *event)
{
	struct carried *carried = MEM_NEW(struct carried);
	const struct process *process = event->track->process;

	carried->event = *event;
	carried->event.args = str_copy(event->args);
	carried->event.lane = str_copy(event->lane);
	carried->site = site_copy(event->site);
	if (event->chain) {
		carried->chain = *event->chain;
		carried->event.chain = &carried->chain;
	}
	carried->pid = process->real_pid;
	carried->tid = event->track->kind == TRACK_THREAD ? event->track->real_tid : carried->pid;
	carried->process_name = str_copy(process->name);
	ARRAY_PUSH(carry->after, carried);
	return carried;
}

static void keep_span(struct carry *carry, const struct row *row, const struct frame *frame)
{
	struct track *track = row->track;
	struct site loop = { .level = LEVEL_INFO, .category = STR("weft"), .name = track->name };
	struct event event = {
		.kind = EVENT_BEGIN,
		.flags = EVENT_UNTOLD,
		.ts_ns = frame->start_ns,
		.track = track,
		.site = frame->site,
		.args = { frame->args_len ? row->args.data + frame->args_at : NULL,
			  frame->args_len },
		.chain = frame->has_chain ? &frame->chain : NULL,
		.id = frame->id,
		.lane = track->name,
	};

	if (track->kind == TRACK_ASYNC) {
		event.kind = EVENT_ASYNC_BEGIN;
		event.key = scoped_key(track->input, row->extra->async_key);
		event.track = frame->other ? frame->other : track;
	} else if (track->kind == TRACK_STEPS) {
		event.kind = EVENT_STEP;
		event.site = &loop;
	}
	keep(carry, &event)->is_on_row = track->kind == TRACK_VIRTUAL;
}

static bool may_go_on(const struct process *process)
{
	return process && !process->is_device && process->end_ns == TIME_NEVER;
}

void carry_row(struct carry *carry, const struct row *row)
{
	for (size_t i = 0; may_go_on(row->track->process) && i < row->frames.len; i++) {
		const struct frame *frame = &row->frames.items[i];

		if (!frame->untold || carry->has_gap || carry->after.len >= CARRY_MAX)
			continue;
		keep_span(carry, row, frame);
		ARRAY_PUSH(carry->left_out, frame->untold);
	}
}

void carry_rewind(struct carry *carry)
{
	carry->untold = carry->next_left_out = 0;
}

bool carry_leaves_out(struct carry *carry, struct row *row, const struct event *begin)
{
	if (begin->flags & EVENT_OUTLASTS_INPUT)
		return may_go_on(row->track->process);
	row->top->untold = ++carry->untold;
	if (carry->next_left_out == carry->left_out.len ||
	    carry->left_out.items[carry->next_left_out] != carry->untold)
		return false;
	carry->next_left_out++;
	return true;
}

bool carry_takes_end(const struct carry *carry, const struct event *end)
{
	return !carry->has_gap && end->site && may_go_on(end->track->process) &&
	       end->ts_ns > end->track->input->end_ns - DRAIN_LAG_NS;
}

void carry_end(struct carry *carry, const struct event *end)
{
	if (carry->after.len < CARRY_MAX)
		keep(carry, end);
}

void carry_open(struct carry *carry)
{
	release(carry->after.items, &carry->after.len);
	carry->left_out.len = 0;
}

static int compare_numbers(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

void carry_close(struct carry *carry)
{
	if (carry->left_out.len)
		qsort(carry->left_out.items, carry->left_out.len, sizeof(uint64_t),
		      compare_numbers);
}

void carry_advance(struct carry *carry)
{
	release(carry->before.items, &carry->before.len);
	for (size_t i = 0; i < carry->after.len; i++)
		ARRAY_PUSH(carry->before, carry->after.items[i]);
	carry->after.len = 0;
}

static int add_carried(const struct carried *carried, struct process *process)
{
	struct input *input = process->input;
	struct site site = *carried->site;
	struct event event = carried->event;

	event.site = trace_site(input->trace, &site);
	event.other = NULL;
	input->has_untold = true;
	event.track = carried->is_on_row
			      ? input_track(input, TRACK_VIRTUAL, process, NULL, event.lane)
			      : process_thread(process, carried->tid);
	return input_add(input, &event);
}

int carry_into(const struct carry *carry, struct trace *trace)
{
	struct map first_lives = { 0 };
	int r = 0;

	for (size_t i = trace->processes.len; carry->before.len && i--;)
		if (!trace->processes.items[i]->is_device)
			map_put(&first_lives, trace->processes.items[i]->real_pid, 0,
				trace->processes.items[i]);
	for (size_t i = 0; r == 0 && i < carry->before.len; i++) {
		const struct carried *carried = carry->before.items[i];
		struct process *process = map_get(&first_lives, carried->pid, 0);

		if (!process) {
			process = input_process(trace->inputs.items[0], carried->pid);
			process->name = trace_keep(trace, carried->process_name);
		}
		r = add_carried(carried, process);
	}
	map_free(&first_lives);
	return r;
}
