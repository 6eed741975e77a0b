/* handover.h - the last step of a pass: gives the sink what lies in the window. One thread.
 * Spans are most of any trace, so their path is inline. */
#pragma once
#include "trace/replay/pass.h"

/* Starts the sink, and hands over the open spans and, if `carry`, the counters' last values. */
void handover_open(struct pass *pass, bool carry);
void handover_close(struct pass *pass);
void handover_instant(struct pass *pass, struct row *row, const struct event *event);
void handover_counter(struct pass *pass, struct row *row, const struct event *event);
void handover_kernel(struct pass *pass, struct row *row, const struct event *event);
void handover_flow_out(struct pass *pass, struct row *row, const struct event *event,
		       uint64_t ordinal);
/* `owner` is the ordinal of the span or instant that the arrow reaches. */
void handover_flow_in(struct pass *pass, struct row *row, const struct event *event,
		      const struct origin *origin, uint64_t owner);

/* The rare parts of what follows. */
void handover_mark_seen(struct pass *pass, struct row *row);
void handover_foresee(struct pass *pass, struct event *begin, const struct frame *frame);
void handover_extend_end(struct pass *pass, struct row *row, const struct frame *frame,
			 struct str args);

static inline void handover_deliver(struct pass *pass, struct row *row, const struct event *event)
{
	struct sink *sink = pass->plan.sink;

	if (UNLIKELY(!row->seen))
		handover_mark_seen(pass, row);
	pass->plan.replay->events++;

	int r = sink->event(sink, event);

	if (UNLIKELY(r < 0)) {
		pass->error = r;
		pass->phase = PHASE_AFTER;
	}
}

static inline void handover_describe(struct event *event, const struct row *row,
				     const struct frame *frame)
{
	event->depth = frame->depth;
	event->track = row->track;
	event->site = frame->site;
	event->args = (struct str){ frame->args_len ? row->args.data + frame->args_at : NULL,
				    frame->args_len };
	event->chain = frame->has_chain ? &frame->chain : NULL;
	event->id = frame->id;
	event->other = frame->other;
}

static ALWAYS_INLINE void handover_begin(struct pass *pass, struct row *row,
					 const struct frame *frame)
{
	struct event *begin = &pass->begin;

	if (pass->phase != PHASE_OPEN)
		return;
	handover_describe(begin, row, frame);
	begin->ts_ns = frame->start_ns;
	if (pass->plan.foresight)
		handover_foresee(pass, begin, frame);
	pass->plan.replay->spans++;
	handover_deliver(pass, row, begin);
}

static inline void handover_skip_end(struct pass *pass, const struct frame *frame, unsigned flags,
				     struct str args)
{
	const struct plan *plan = &pass->plan;

	if (pass->phase == PHASE_FIRST && plan->with_ends)
		foresight_put_end(plan->foresight, frame->ordinal, pass->now_ns - frame->start_ns,
				  flags, args);
	else if (pass->phase == PHASE_BEFORE || frame->start_ns > plan->to_ns)
		plan->replay->filtered += 2;
}

/* `args` are the end's own. */
static ALWAYS_INLINE void handover_end(struct pass *pass, struct row *row,
				       const struct frame *frame, unsigned flags, struct str args)
{
	struct event *end = &pass->end;

	if (pass->phase != PHASE_OPEN)
		return handover_skip_end(pass, frame, flags, args);
	handover_describe(end, row, frame);
	end->flags = flags;
	end->ts_ns = pass->now_ns;
	end->dur_ns = pass->now_ns - frame->start_ns;
	end->begin_args_len = frame->args_len;
	end->flows_in_len = 0;
	if (UNLIKELY(args.len || row->extra))
		handover_extend_end(pass, row, frame, args);
	handover_deliver(pass, row, end);
}
