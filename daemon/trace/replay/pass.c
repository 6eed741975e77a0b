#include "trace/replay/handover.h"

#define PROGRESS_EVENTS 0x10000

/* The order of timers that are due at one time. */
enum timer {
	TIMER_SPAN,
	TIMER_PROCESS,
	TIMER_INPUT,
	TIMER_OPEN,
	TIMER_CLOSE
};
#define TIMER_SHIFT 60

static void set_timer(struct pass *pass, int64_t ns, enum timer timer, uint64_t order, void *value)
{
	heap_push(&pass->timers,
		  (struct heap_entry){ ns, (uint64_t)timer << TIMER_SHIFT | order, value });
	pass->due_ns = MIN(pass->due_ns, ns);
}

static void extend_input(struct pass_input *input, int64_t end_ns)
{
	input->end_ns = MAX(input->end_ns, end_ns);
}

void pass_expire_at(struct pass *pass, struct row *row, int64_t end_ns)
{
	set_timer(pass, end_ns, TIMER_SPAN, pass->ordinal, row);
	extend_input(row->input, end_ns);
}

static void join_process(struct pass *pass, struct row *row, struct process *process)
{
	struct pass_process *state = ARRAY_AT(pass->processes, process->index);
	const struct input *input = process->input;

	if (!state->rows && process->end_ns != TIME_NEVER) {
		int64_t end_ns = time_add(process->end_ns, pass->plan.offsets_ns[input->index]);

		if (end_ns >= pass->now_ns)
			set_timer(pass, end_ns, TIMER_PROCESS, process->index, process);
		if (!input->has_end)
			extend_input(row->input, end_ns);
	}
	row->next_of_process = state->rows;
	state->rows = row;
}

static struct row *new_lane_row(void)
{
	struct lane_row *lane = MEM_NEW(struct lane_row);

	lane->row.frames.items = &lane->first;
	lane->row.frames.capacity = 1;
	lane->row.borrows_frames = true;
	lane->row.extra = &lane->extra;
	return &lane->row;
}

struct row *pass_add_row(struct pass *pass, struct track *track)
{
	struct pass_input *input = &pass->inputs[track->input->index];
	struct row *row = track->kind == TRACK_ASYNC ? new_lane_row() : MEM_NEW(struct row);

	row->track = track;
	row->input = input;
	row->selected = selection_has_track(pass->plan.selection, track);
	row->next_of_input = input->rows;
	input->rows = row;
	if (track->process)
		join_process(pass, row, track->process);
	return *ARRAY_AT(pass->rows, track->index) = row;
}

struct row_extra *row_extra(struct row *row)
{
	if (!row->extra)
		row->extra = MEM_NEW(struct row_extra);
	return row->extra;
}

struct held *held_new(const struct event *event)
{
	struct held *held = mem_zero(sizeof(*held) + event->args.len);

	held->event = *event;
	held->event.args.text = (char *)(held + 1);
	pack_bytes((char *)(held + 1), event->args.text, event->args.len);
	if (event->lane.len)
		held->event.lane = STR("held");
	if (!event->site->index)
		held->event.site = held->site = site_copy(event->site);
	if (event->chain) {
		held->chain = *event->chain;
		held->event.chain = &held->chain;
	}
	return held;
}

void held_free(struct held *held)
{
	if (held)
		free(held->site);
	free(held);
}

static void row_free(struct pass *pass, struct row *row)
{
	struct row_extra *extra = row->extra;

	if (extra) {
		pass->plan.replay->repairs[REPAIR_UNMATCHED_FLOW] += extra->waiting.len;
		for (size_t i = 0; i < extra->waiting.len; i++)
			held_free(extra->waiting.items[i]);
		held_free(extra->carried);
		free(extra->waiting.items);
		free(extra->ghosts.items);
		free(extra->reaching.items);
	}
	spans_free(row);
	if (row->track->kind != TRACK_ASYNC)
		free(extra);
	free(row);
}

static void end_process(struct pass *pass, const struct process *process)
{
	for (struct row *row = pass->processes.items[process->index].rows; row;
	     row = row->next_of_process)
		spans_abandon(pass, row);
}

static void end_input(struct pass *pass, const struct pass_input *input)
{
	for (struct row *row = input->rows; row; row = row->next_of_input) {
		if (pass->plan.fills_carry)
			carry_row(pass->plan.carry, row);
		spans_abandon(pass, row);
	}
}

static void fire_timer(struct pass *pass)
{
	struct heap_entry timer = heap_pop(&pass->timers);

	pass->due_ns = pass->timers.len ? pass->timers.items[0].major : TIME_NEVER;
	pass->now_ns = timer.major;
	switch ((enum timer)(timer.minor >> TIMER_SHIFT)) {
	case TIMER_SPAN:
		spans_expire(pass, timer.value);
		break;
	case TIMER_PROCESS:
		end_process(pass, timer.value);
		break;
	case TIMER_INPUT:
		end_input(pass, timer.value);
		break;
	case TIMER_OPEN:
		handover_open(pass, pass->merge.top || pass->plan.from_ns <= pass->end_ns);
		break;
	case TIMER_CLOSE:
		handover_close(pass);
		break;
	}
}

void pass_expire_all(struct pass *pass)
{
	while (pass->due_ns == pass->now_ns &&
	       pass->timers.items[0].minor >> TIMER_SHIFT == TIMER_SPAN)
		fire_timer(pass);
}

static void on_drained(struct merge *merge, const struct cursor *cursor)
{
	struct pass *pass = CONTAINER_OF(merge, struct pass, merge);
	struct pass_input *input = &pass->inputs[cursor->input->index];

	/* Of very many short threads, only the live ones keep a stack. */
	if (cursor->row && !cursor->row->top)
		spans_free(cursor->row);
	if (--input->streams)
		return;
	extend_input(input, pass->now_ns);
	pass->end_ns = MAX(pass->end_ns, input->end_ns);
	set_timer(pass, input->end_ns, TIMER_INPUT, cursor->input->index, input);
}

static void take_other(struct pass *pass, struct row *row, const struct event *event)
{
	switch (event->kind) {
	case EVENT_BEGIN:
		return spans_begin(pass, row, event);
	case EVENT_END:
		return spans_end(pass, row, event);
	case EVENT_COMPLETE:
		return spans_complete(pass, row, event);
	case EVENT_INSTANT:
		if (event->flags & EVENT_ON_LANE)
			return lanes_instant(pass, row, event);
		spans_expire(pass, row);
		return handover_instant(pass, row, event);
	case EVENT_COUNTER:
		return handover_counter(pass, row, event);
	case EVENT_FLOW_OUT:
	case EVENT_FLOW_IN:
	case EVENT_FLOW_STEP:
		return flows_add(pass, row, event);
	case EVENT_SWITCH:
	case EVENT_WAKEUP:
	case EVENT_SAMPLE:
		return handover_kernel(pass, row, event);
	case EVENT_ASYNC_BEGIN:
		return lanes_begin_async(pass, row, event);
	case EVENT_ASYNC_END:
		return lanes_end_async(pass, row, event);
	case EVENT_STEP:
		return lanes_step(pass, row, event);
	}
}

static bool needs_site(enum event_kind kind)
{
	return kind != EVENT_END && kind != EVENT_ASYNC_END && kind != EVENT_SWITCH &&
	       kind != EVENT_WAKEUP && kind != EVENT_SAMPLE;
}

static void take_unnamed(struct pass *pass, struct row *row, const struct event *event)
{
	struct site site = { .level = LEVEL_INFO };
	struct event named = *event;

	if (event->kind == EVENT_COUNTER)
		site.name = row->track->name;
	named.site = trace_site(pass->plan.replay->trace, &site);
	take_other(pass, row, &named);
}

static inline void take(struct pass *pass, struct cursor *cursor)
{
	const struct event *event = &cursor->event;

	while (pass->due_ns < cursor->ts_ns)
		fire_timer(pass);
	pass->now_ns = cursor->ts_ns;

	struct row *row = cursor->row;

	if (UNLIKELY(!row || row->track != event->track)) {
		row = cursor->row = pass_row(pass, event->track);
		if (event->track->kind == TRACK_ASYNC)
			row_prefetch_lane(row);
	}
	if (event->kind == EVENT_END)
		spans_end(pass, row, event);
	else if (UNLIKELY(!event->site) && needs_site(event->kind))
		take_unnamed(pass, row, event);
	else if (event->kind == EVENT_BEGIN)
		spans_begin(pass, row, event);
	else
		take_other(pass, row, event);
}

static int checkpoint(struct pass *pass, double done)
{
	const struct plan *plan = &pass->plan;

	if (plan->foresight && plan->foresight->error)
		return plan->foresight->error;
	if (pass->error || !plan->progress)
		return pass->error;
	return plan->progress->report(plan->progress, plan->done + plan->share * MIN(done, 1));
}

static int take_all(struct pass *pass, uint64_t expected)
{
	int r;

	for (uint64_t taken = 1; (r = merge_next(&pass->merge)) > 0; taken++) {
		take(pass, pass->merge.top);
		if (UNLIKELY(pass->error || taken % PROGRESS_EVENTS == 0)) {
			r = checkpoint(pass, (double)taken / (double)MAX(expected, 1));
			if (r < 0)
				return r;
		}
	}
	if (r < 0)
		return r;
	while (pass->timers.len)
		fire_timer(pass);
	return checkpoint(pass, 1);
}

/* Returns about how many events there are. */
static uint64_t add_inputs(struct pass *pass, const struct trace *trace)
{
	uint64_t events = 0;

	pass->inputs = mem_zero(trace->inputs.len * sizeof(*pass->inputs));
	for (size_t i = 0; i < trace->inputs.len; i++) {
		struct input *input = trace->inputs.items[i];
		const struct source *source = source_of(input);

		pass->inputs[i].streams = source->streams.len;
		if (input->has_end)
			extend_input(&pass->inputs[i],
				     time_add(input->end_ns, pass->plan.offsets_ns[i]));
		pass->end_ns = MAX(pass->end_ns, pass->inputs[i].end_ns);
		for (size_t j = 0; j < source->streams.len; j++)
			events += source->streams.items[j]->events;
	}
	return events;
}

static void pass_free(struct pass *pass)
{
	merge_free(&pass->merge);
	lanes_free(pass);
	flows_forget_early(pass);
	free(pass->early.items);
	pass->plan.replay->repairs[REPAIR_UNMATCHED_FLOW] += pass->plan.origins->unmatched;
	origins_clear(pass->plan.origins);
	for (size_t i = 0; i < pass->rows.len; i++)
		if (pass->rows.items[i])
			row_free(pass, pass->rows.items[i]);
	buf_free(&pass->args);
	free(pass->rows.items);
	free(pass->processes.items);
	free(pass->timers.items);
	buf_free(&pass->step_args);
	free(pass->inputs);
}

int pass_run(const struct plan *plan)
{
	struct replay *replay = plan->replay;
	struct pass pass = {
		.plan = *plan,
		.phase = plan->sink ? PHASE_BEFORE : PHASE_FIRST,
		.due_ns = TIME_NEVER,
		.end_ns = replay->start_ns,
		.begin.kind = EVENT_BEGIN,
		.end.kind = EVENT_END,
	};
	uint64_t expected = add_inputs(&pass, replay->trace);

	if (plan->carry)
		carry_rewind(plan->carry);
	replay->end_ns = MAX(replay->end_ns, pass.end_ns);
	merge_init(&pass.merge, replay->trace, plan->offsets_ns, replay->repairs);
	pass.merge.drained = on_drained;
	if (plan->sink) {
		set_timer(&pass, plan->from_ns - 1, TIMER_OPEN, 0, NULL);
		set_timer(&pass, MAX(plan->to_ns, plan->from_ns - 1), TIMER_CLOSE, 0, NULL);
	}

	int r = take_all(&pass, expected);

	if (plan->carry && plan->sink)
		carry_origins(plan->carry, plan->origins, replay->trace);
	replay->end_ns = pass.end_ns;
	pass_free(&pass);
	return r;
}
