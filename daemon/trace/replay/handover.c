#include <math.h>

#include "trace/replay/handover.h"

void handover_mark_seen(struct pass *pass, struct row *row)
{
	const struct process *process = row->track->process;
	struct replay *replay = pass->plan.replay;

	row->seen = true;
	if (!process || process->is_device)
		return;
	replay->threads += row->track->kind == TRACK_THREAD;
	replay->processes += !pass->processes.items[process->index].seen;
	pass->processes.items[process->index].seen = true;
}

/* Whether an event that `passes` the filter is in the window too. Counts it if not. */
static bool admit(struct pass *pass, bool passes)
{
	if (passes && pass->phase == PHASE_OPEN)
		return true;
	pass->plan.replay->filtered++;
	return false;
}

static void append_args(struct pass *pass, struct event *event, struct str more)
{
	pass->args.len = 0;
	buf_add(&pass->args, event->args.text, event->args.len);
	buf_add(&pass->args, more.text, more.len);
	event->args = buf_str(&pass->args);
}

void handover_foresee(struct pass *pass, struct event *begin, const struct frame *frame)
{
	const struct plan *plan = &pass->plan;
	const struct fate *fate = foresight_get(plan->foresight, frame->ordinal, plan->with_ends);

	begin->flows_out = fate->leaving.items;
	begin->flows_out_len = fate->leaving.len;
	if (!plan->with_ends)
		return;
	if (UNLIKELY(fate->dur_ns > plan->to_ns - frame->start_ns)) {
		begin->dur_ns = plan->to_ns - frame->start_ns;
		begin->flags = EVENT_UNFINISHED;
		return;
	}
	begin->dur_ns = fate->dur_ns;
	begin->flags = fate->flags;
	if (fate->end_args.len)
		append_args(pass, begin, buf_str(&fate->end_args));
}

void handover_extend_end(struct pass *pass, struct row *row, const struct frame *frame,
			 struct str args)
{
	struct event *end = &pass->end;

	if (args.len)
		append_args(pass, end, args);
	if (row->extra && row->extra->reaching.len > frame->arrows_at) {
		end->flows_in = row->extra->reaching.items + frame->arrows_at;
		end->flows_in_len = row->extra->reaching.len - frame->arrows_at;
		row->extra->reaching.len = frame->arrows_at;
	}
}

/* What all events without a duration have in common. */
static inline struct event *point(struct pass *pass, const struct row *row, enum event_kind kind,
				  const struct event *source)
{
	struct event *event = &pass->point;

	event->kind = kind;
	event->flags = kind == EVENT_COUNTER ? source->flags & EVENT_REAL : 0;
	event->depth = row->depth;
	event->ts_ns = pass->now_ns;
	event->track = row->track;
	event->site = source->site;
	event->args = source->args;
	event->chain = source->chain;
	event->id = source->id;
	event->other = NULL;
	event->cpu = event->priority = 0;
	event->flows_out_len = event->flows_in_len = 0;
	return event;
}

void handover_instant(struct pass *pass, struct row *row, const struct event *event)
{
	bool shown = pass_shows(pass, row, event->site, event->chain);

	if (shown) {
		row->instant = ++pass->ordinal;
		row->instant_ns = pass->now_ns;
	}
	if (!admit(pass, shown))
		return;

	struct event *instant = point(pass, row, EVENT_INSTANT, event);

	if (pass->plan.with_arrows) {
		const struct fate *fate = foresight_get(pass->plan.foresight, row->instant, false);

		instant->flows_out = fate->leaving.items;
		instant->flows_out_len = fate->leaving.len;
		instant->flows_in = fate->reaching.items;
		instant->flows_in_len = fate->reaching.len;
	}
	if (LIKELY(!(event->flags & EVENT_CARRIED)) || instant->flows_out_len)
		handover_deliver(pass, row, instant);
}

void handover_counter(struct pass *pass, struct row *row, const struct event *event)
{
	if (event->flags & EVENT_REAL && !isfinite(event->real))
		return pass_repair(pass, REPAIR_NONFINITE_COUNTER);

	bool shown = pass_shows(pass, row, event->site, event->chain);

	if (shown && pass->phase == PHASE_BEFORE) {
		held_free(row_extra(row)->carried);
		row->extra->carried = held_new(event);
	}
	if (!admit(pass, shown))
		return;
	handover_deliver(pass, row, point(pass, row, EVENT_COUNTER, event));
}

void handover_kernel(struct pass *pass, struct row *row, const struct event *event)
{
	struct row *other = event->other ? pass_row(pass, event->other) : row;

	row->instant = 0;
	if (!admit(pass, pass_shows(pass, row, NULL, event->chain) ||
				 pass_shows(pass, other, NULL, event->chain)))
		return;

	/* A CPU's switches must follow on from each other, so those left out count as idle. */
	if (event->kind == EVENT_SWITCH && row->selected != other->selected) {
		struct row *idle = pass_row(pass, input_idle_thread(row->track->input));

		*(row->selected ? &other : &row) = idle;
	}

	struct event *kernel = point(pass, row, event->kind, event);

	kernel->other = event->other ? other->track : NULL;
	kernel->cpu = event->cpu;
	kernel->priority = event->priority;
	if (!other->seen)
		handover_mark_seen(pass, other);
	handover_deliver(pass, row, kernel);
}

void handover_flow_out(struct pass *pass, struct row *row, const struct event *event,
		       uint64_t ordinal)
{
	if (!admit(pass, true) || !pass->plan.with_arrows)
		return;

	const struct fate *fate = foresight_get(pass->plan.foresight, ordinal, false);
	struct event *out = point(pass, row, EVENT_FLOW_OUT, event);

	for (size_t i = 0; i < fate->leaving.len && !pass->error; i++) {
		out->id = fate->leaving.items[i];
		handover_deliver(pass, row, out);
	}
}

void handover_flow_in(struct pass *pass, struct row *row, const struct event *event,
		      const struct origin *origin, uint64_t owner)
{
	const struct plan *plan = &pass->plan;
	struct arrow arrow = { ++pass->arrows, origin->ts_ns, pass->now_ns };

	if (pass->phase == PHASE_FIRST && plan->with_arrows) {
		foresight_put_arrow(plan->foresight, origin->owner, true, &arrow);
		foresight_put_arrow(plan->foresight, origin->ordinal, true, &arrow);
		if (!row->depth)
			foresight_put_arrow(plan->foresight, owner, false, &arrow);
	}
	if (!admit(pass, arrow.out_ns >= plan->from_ns))
		return;
	if (!plan->with_arrows) {
		plan->replay->events += 2; /* so that the count does not depend on the sink */
		return;
	}

	struct event *in = point(pass, row, EVENT_FLOW_IN, event);

	in->id = arrow.id;
	if (row->depth) {
		struct row_extra *extra = row_extra(row);

		ARRAY_PUSH(extra->reaching, arrow.id);
	}
	handover_deliver(pass, row, in);
}

/* Queues the shown spans that are open, by their ordinal, or by its negative. */
static struct heap open_spans(const struct pass *pass, int sign)
{
	struct heap spans = { 0 };

	for (size_t i = 0; i < pass->rows.len; i++) {
		struct row *row = pass->rows.items[i];

		for (size_t j = 0; row && j < row->frames.len; j++) {
			const struct frame *frame = &row->frames.items[j];

			if (frame->shown)
				heap_push(&spans, (struct heap_entry){
							  sign * (int64_t)frame->ordinal, j, row });
		}
	}
	return spans;
}

static const struct frame *frame_of(struct heap_entry span)
{
	return &((struct row *)span.value)->frames.items[span.minor];
}

static void carry_counter(struct pass *pass, struct row *row)
{
	const struct process *process = row->track->process;

	if (process &&
	    time_add(process->end_ns, pass->plan.offsets_ns[process->input->index]) <
		    pass->now_ns &&
	    process->end_ns != TIME_NEVER)
		return;
	pass->plan.replay->filtered--;
	handover_counter(pass, row, &row->extra->carried->event);
}

void handover_open(struct pass *pass, bool carry)
{
	const struct plan *plan = &pass->plan;
	struct replay *replay = plan->replay;
	bool is_empty = plan->to_ns < plan->from_ns;
	struct heap spans = is_empty ? (struct heap){ 0 } : open_spans(pass, 1);

	replay->start_ns = spans.len ? frame_of(spans.items[0])->start_ns : plan->from_ns;
	replay->end_ns = MAX(plan->from_ns, MIN(replay->end_ns, plan->to_ns));
	if (plan->sink->start)
		pass->error = plan->sink->start(plan->sink, replay);
	if (pass->error || is_empty) {
		free(spans.items);
		return;
	}
	pass->phase = PHASE_OPEN;
	while (spans.len) {
		struct heap_entry span = heap_pop(&spans);

		handover_begin(pass, span.value, frame_of(span));
	}
	free(spans.items);
	pass->now_ns = plan->from_ns;
	for (size_t i = 0; carry && i < pass->rows.len; i++) {
		struct row *row = pass->rows.items[i];

		if (row && row->extra && row->extra->carried)
			carry_counter(pass, row);
	}
}

void handover_close(struct pass *pass)
{
	if (pass->phase != PHASE_OPEN)
		return;

	struct heap spans = open_spans(pass, -1);

	while (spans.len) {
		struct heap_entry span = heap_pop(&spans);

		handover_end(pass, span.value, frame_of(span), EVENT_UNFINISHED, (struct str){ 0 });
	}
	free(spans.items);
	pass->phase = PHASE_AFTER;
}
