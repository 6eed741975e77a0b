#include <assert.h>

#include "trace/replay/handover.h"

#define GHOSTS_MAX 256
#define SPAN_FLAGS (EVENT_UNFINISHED | EVENT_TRUNCATED)

static uint64_t name_hash(const struct site *site)
{
	return str_hash(site->name, 0);
}

static void remove_ghost(struct row_extra *extra, size_t at)
{
	struct ghost *ghosts = extra->ghosts.items;

	memmove(ghosts + at, ghosts + at + 1, (--extra->ghosts.len - at) * sizeof(*ghosts));
}

static void add_ghost(struct row *row, uint64_t ordinal, const struct site *site)
{
	struct row_extra *extra = row_extra(row);

	if (extra->ghosts.len == GHOSTS_MAX)
		remove_ghost(extra, 0);
	ARRAY_RESERVE(extra->ghosts, extra->ghosts.len + 1);

	struct ghost *ghosts = extra->ghosts.items;
	size_t at = extra->ghosts.len++;

	for (; at && ghosts[at - 1].ordinal > ordinal; at--)
		ghosts[at] = ghosts[at - 1];
	ghosts[at] = (struct ghost){ ordinal, name_hash(site) };
}

/* The argument of an iteration's end. */
static struct str count_ops(struct pass *pass, const struct row *row)
{
	pass->step_args.len = 0;
	args_add_int(&pass->step_args, STR(STEP_OPS_KEY),
		     (int64_t)(row->track->process->spans_begun - row->extra->ops_before));
	return buf_str(&pass->step_args);
}

static ALWAYS_INLINE void pop(struct pass *pass, struct row *row, unsigned flags, struct str args)
{
	struct frame *frame = row->top;

	assert(frame);
	if (UNLIKELY(row->extra) && row->extra->waiting.len)
		flows_bind_waiting(pass, row, row, BINDING_END);
	if (UNLIKELY(row->extra) && row->extra->counts_ops)
		args = count_ops(pass, row);
	if (LIKELY(frame->shown))
		handover_end(pass, row, frame, frame->flags | flags, args);
	else if (!frame->is_left_out)
		pass->plan.replay->filtered += 2;
	if (UNLIKELY(!frame->site->index))
		free((void *)frame->site);
	row->depth = frame->depth;
	row->args.len = frame->args_at;
	row->top = --row->frames.len ? frame - 1 : NULL;
	if (UNLIKELY(row->extra) && !row->top && row->extra->pool)
		lanes_release(pass, row);
}

/* Ends the innermost span because one around it ends. */
static void cut(struct pass *pass, struct row *row)
{
	const struct frame *frame = row->top;

	if (!frame->whole)
		add_ghost(row, frame->ordinal, frame->site);
	pass_repair(pass, REPAIR_CROSSED_SPAN);
	pop(pass, row, EVENT_TRUNCATED, (struct str){ 0 });
}

static bool is_due(const struct pass *pass, const struct frame *frame)
{
	return frame && frame->limit_ns <= pass->now_ns;
}

/* Ends the innermost span, as planned if it is a whole one whose time has come. */
static void pop_or_cut(struct pass *pass, struct row *row)
{
	const struct frame *frame = row->top;

	if (frame->whole && is_due(pass, frame))
		pop(pass, row, 0, (struct str){ 0 });
	else
		cut(pass, row);
}

void spans_expire(struct pass *pass, struct row *row)
{
	while (is_due(pass, row->top))
		pop_or_cut(pass, row);
}

void spans_abandon(struct pass *pass, struct row *row)
{
	size_t whole = 0;

	while (whole < row->frames.len && row->frames.items[whole].whole)
		whole++;
	while (row->frames.len > whole)
		pop(pass, row, EVENT_UNFINISHED, (struct str){ 0 });
}

static void grow_frames(struct row *row)
{
	if (row->borrows_frames)
		row->frames.items = mem_copy(row->frames.items, sizeof(*row->frames.items));
	row->borrows_frames = false;
	ARRAY_RESERVE(row->frames, row->frames.len + 1);
}

static ALWAYS_INLINE void push(struct pass *pass, struct row *row, const struct event *event,
			       int64_t limit_ns)
{
	if (UNLIKELY(row->frames.len == row->frames.capacity))
		grow_frames(row);

	struct frame *frame = &row->frames.items[row->frames.len++];

	row->top = frame;
	frame->start_ns = pass->now_ns;
	frame->limit_ns = limit_ns;
	frame->ordinal = ++pass->ordinal;
	frame->id = event->id;
	frame->site = LIKELY(event->site->index) ? event->site : site_copy(event->site);
	frame->other = event->other;
	frame->args_at = row->args.len;
	frame->args_len = event->args.len;
	frame->arrows_at = row->extra ? row->extra->reaching.len : 0;
	frame->flags = event->flags & SPAN_FLAGS;
	frame->depth = row->depth;
	frame->whole = event->kind == EVENT_COMPLETE;
	frame->has_chain = event->chain;
	if (event->chain)
		frame->chain = *event->chain;
	buf_add(&row->args, event->args.text, event->args.len);
	if (LIKELY(row->track->kind == TRACK_THREAD && row->track->process))
		row->track->process->spans_begun++;
	frame->untold = 0;
	frame->is_left_out = UNLIKELY(event->flags & (EVENT_UNTOLD | EVENT_OUTLASTS_INPUT)) &&
			     pass->plan.carry && carry_leaves_out(pass->plan.carry, row, event);
	frame->shown = !frame->is_left_out && pass_shows(pass, row, event->site, event->chain);
	if (LIKELY(frame->shown)) {
		row->depth++;
		row->instant = 0;
		handover_begin(pass, row, frame);
	}
}

static void leave_out(struct pass *pass, struct row *row, const struct event *event)
{
	struct row_extra *extra = row_extra(row);

	pass_repair(pass, REPAIR_TOO_DEEP);
	if (extra->nameless_ghosts || extra->ghosts.len == GHOSTS_MAX)
		extra->nameless_ghosts++;
	else
		add_ghost(row, ++pass->ordinal, event->site);
}

static inline int64_t limit_of(const struct row *row)
{
	return row->top ? row->top->limit_ns : TIME_NEVER;
}

void spans_begin(struct pass *pass, struct row *row, const struct event *event)
{
	if (UNLIKELY(limit_of(row) <= pass->now_ns))
		spans_expire(pass, row);
	if (UNLIKELY(row->frames.len == EVENT_DEPTH_MAX ||
		     (row->extra && row->extra->nameless_ghosts)))
		return leave_out(pass, row, event);
	push(pass, row, event, limit_of(row));
	if (UNLIKELY(row->extra) && row->extra->waiting.len)
		flows_bind_waiting(pass, row, row, BINDING_BEGIN);
}

void spans_complete(struct pass *pass, struct row *row, const struct event *event)
{
	int64_t end_ns = time_add(pass->now_ns, MAX(event->dur_ns, 0));
	struct row *target = row;

	spans_expire(pass, row);
	if (UNLIKELY(end_ns > limit_of(row))) {
		pass_repair(pass, REPAIR_CROSSED_SPAN);
		target = lanes_overflow(pass, row);
	} else if (UNLIKELY(row->frames.len == EVENT_DEPTH_MAX)) {
		return pass_repair(pass, REPAIR_TOO_DEEP);
	}
	if (end_ns < limit_of(target))
		pass_expire_at(pass, target, end_ns);
	push(pass, target, event, end_ns);
	if (UNLIKELY(row->extra) && row->extra->waiting.len)
		flows_bind_waiting(pass, row, target, BINDING_BEGIN);
}

/* `site` is NULL for an end that takes any span. */
static const struct frame *find_frame(const struct row *row, const struct site *site)
{
	for (size_t i = row->frames.len; i--;) {
		const struct frame *frame = &row->frames.items[i];

		if (!frame->whole && (!site || str_equal(site->name, frame->site->name)))
			return frame;
	}
	return NULL;
}

/* Lets a ghost that began after `ordinal` have this end. */
static bool swallow(struct row_extra *extra, const struct site *site, uint64_t ordinal)
{
	if (extra->nameless_ghosts) {
		extra->nameless_ghosts--;
		return true;
	}

	uint64_t hash = site && extra->ghosts.len ? name_hash(site) : 0;

	for (size_t i = extra->ghosts.len; i-- && extra->ghosts.items[i].ordinal > ordinal;) {
		if (!site || extra->ghosts.items[i].name_hash == hash) {
			remove_ghost(extra, i);
			return true;
		}
	}
	return false;
}

/* Makes the span that `event` ends the innermost. Returns false if there is none. */
static bool uncover(struct pass *pass, struct row *row, const struct event *event)
{
	const struct site *site = event->site && event->site->name.len ? event->site : NULL;
	const struct frame *frame = find_frame(row, site);

	if (row->extra && swallow(row->extra, site, frame ? frame->ordinal : 0))
		return false;
	if (!frame) {
		pass_repair(pass, REPAIR_STRAY_END);
		return false;
	}
	while (row->top && row->top != frame)
		pop_or_cut(pass, row);
	return true;
}

static __attribute__((noinline)) void end_by_thread(struct pass *pass, struct row *row,
						    const struct event *event)
{
	if (!uncover(pass, row, event))
		return;
	assert(row->top);
	if (row->track->kind == TRACK_ASYNC && event->other != row->top->other)
		pass->end.ender = event->other;
	pop(pass, row, event->flags & SPAN_FLAGS, event->args);
	pass->end.ender = NULL;
}

void spans_end(struct pass *pass, struct row *row, const struct event *event)
{
	const struct frame *top = row->top;

	if (UNLIKELY(event->other))
		return end_by_thread(pass, row, event);
	if (LIKELY(top && !top->whole && !row->extra &&
		   (!event->site || event->site == top->site)) ||
	    uncover(pass, row, event))
		pop(pass, row, event->flags & SPAN_FLAGS, event->args);
}

void spans_free(struct row *row)
{
	for (size_t i = 0; i < row->frames.len; i++)
		if (!row->frames.items[i].site->index)
			free((void *)row->frames.items[i].site);
	if (!row->borrows_frames)
		free(row->frames.items);
	row->borrows_frames = false;
	memset(&row->frames, 0, sizeof(row->frames));
	buf_free(&row->args);
}
