#include "trace/replay/carry.h"

#include "base/units.h"
#include "trace/replay/pass.h"

#define DRAIN_LAG_NS (2 * NS_PER_S)
#define MATCHED_MAX 4096  /* origins, which further INs may join */
#define OF_ENDED_MAX 1024 /* origins, each of which may add a process to every file */

/* An event that has outlived its trace. */
struct carried {
	struct event event;
	struct site *site;
	struct chain chain;
	int32_t pid, tid;
	uint32_t uid;
	int64_t process_end_ns;
	struct str process_name, thread_name;
	bool is_on_row; /* the one that the event's `lane` names, not a thread */
};

static void release(struct carried **items, size_t *len)
{
	while (*len) {
		struct carried *carried = items[--*len];

		free(carried->site);
		free((char *)carried->process_name.text);
		free((char *)carried->thread_name.text);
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
	carried->event.flags |= EVENT_CARRIED;
	carried->event.args = str_copy(event->args);
	carried->event.lane = str_copy(event->lane);
	carried->site = site_copy(event->site);
	if (event->chain) {
		carried->chain = *event->chain;
		carried->event.chain = &carried->chain;
	}
	carried->pid = process->real_pid;
	carried->tid = event->track->kind == TRACK_THREAD ? event->track->real_tid : carried->pid;
	carried->uid = process->uid;
	carried->process_end_ns = process->end_ns;
	carried->process_name = str_copy(process->name);
	if (event->track->kind == TRACK_THREAD)
		carried->thread_name = str_copy(event->track->name);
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

/* How many more origins of each sort may be carried. */
struct room {
	size_t unmatched, matched, of_ended;
};

static size_t *room_for(struct room *room, const struct origin *origin,
			const struct process *process)
{
	if (may_go_on(process))
		return origin->matched ? &room->matched : &room->unmatched;
	return process && !process->is_device && !origin->matched ? &room->of_ended : NULL;
}

void carry_origins(struct carry *carry, struct origins *origins, const struct trace *trace)
{
	struct input *input = trace->inputs.items[0];
	struct site site = { .level = LEVEL_INFO,
			     .category = STR("weft"),
			     .name = STR("flow from an earlier file") };
	struct event out = { .kind = EVENT_FLOW_OUT, .site = &site };
	struct room room = { CARRY_MAX, MATCHED_MAX, OF_ENDED_MAX };

	for (uint32_t age = 0; !carry->has_gap && age < MIN(origins->added, ORIGINS_RING); age++) {
		const struct origin *origin = origins_at(origins, input, age, &out);

		if (!origin)
			continue;
		out.ts_ns = origin->ts_ns;
		out.track = trace->tracks.items[origin->track];
		out.flags = origin->matched ? EVENT_MATCHED : 0;

		size_t *left = room_for(&room, origin, out.track->process);
		/* It cannot be joined if a later origin of its flow may be missing. */
		if (left && *left && origins_join(origins, input, 0, &out, TIME_LIMIT)) {
			keep(carry, &out);
			--*left;
		}
	}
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
	input->has_untold |= event.flags & EVENT_UNTOLD;
	event.track = carried->is_on_row
			      ? input_track(input, TRACK_VIRTUAL, process, NULL, event.lane)
			      : process_thread(process, carried->tid);
	if (!event.track->name.len)
		event.track->name = trace_keep(input->trace, carried->thread_name);
	return input_add(input, &event);
}

/* `lives` has each by its pid and its end. One that had ended is not in this file, whatever has its
 * pid there. */
static struct process *find_process(struct map *lives, struct input *input,
				    const struct carried *carried)
{
	struct process *process = map_get(lives, carried->pid, carried->process_end_ns);

	if (!process) {
		process = input_new_process(input, carried->pid);
		process->name = trace_keep(input->trace, carried->process_name);
		process->uid = carried->uid;
		process->end_ns = carried->process_end_ns;
		map_put(lives, carried->pid, process->end_ns, process);
	}
	return process;
}

int carry_into(const struct carry *carry, struct trace *trace)
{
	struct map lives = { 0 };
	int r = 0;

	/* One that went on is the first with its pid. */
	for (size_t i = trace->processes.len; carry->before.len && i--;) {
		struct process *process = trace->processes.items[i];

		if (process->is_device)
			continue;
		map_put(&lives, process->real_pid, TIME_NEVER, process);
		map_put(&lives, process->real_pid, process->end_ns, process);
	}
	for (size_t i = 0; r == 0 && i < carry->before.len; i++) {
		const struct carried *carried = carry->before.items[i];

		r = add_carried(carried, find_process(&lives, trace->inputs.items[0], carried));
	}
	map_free(&lives);
	return r;
}
