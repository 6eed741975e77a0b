#include "analysis/calls.h"

enum {
	CALLEES_MAX = 16 /* it only bounds the search for one that outlasts its caller */
};

/* Something sent and not yet received. */
struct message {
	uint64_t position;	/* of its ENTRY_ARROW */
	struct callers callers; /* the sender, then whom it was working for */
	size_t depth;		/* of the sender's span that had those callers ... */
	uint64_t span_position; /* ... and which span that was */
	/* If that span has ended since: when, and the position of its first caller's ENTRY_DONE. */
	int64_t done_ns;
	uint64_t done_position;
};

static struct open_span *innermost(const struct window_track *track)
{
	return &track->spans.items[track->spans.len - 1];
}

static struct message message_from(const struct window_track *track, int64_t ts_ns)
{
	struct message message = { .callers = { 1, { { track->index, false, ts_ns } } },
				   .span_position = WINDOW_UNWRITTEN };

	for (size_t depth = track->spans.len; depth--;) {
		const struct open_span *span = &track->spans.items[depth];
		const struct callers *callers = &span->callers;

		for (size_t i = 0; i < MIN(callers->len, WINDOW_CALLERS_MAX - 1); i++)
			message.callers.items[message.callers.len++] = callers->items[i];
		if (callers->len) {
			message.depth = depth;
			message.span_position = span->position;
			break;
		}
	}
	return message;
}

static void forget_callee(struct window_track *caller, uint32_t track, uint32_t depth)
{
	for (size_t i = 0; i < caller->callees.len; i++) {
		struct callee *callee = &caller->callees.items[i];

		if (callee->track == track && callee->depth == depth) {
			*callee = caller->callees.items[--caller->callees.len];
			return;
		}
	}
}

static void drop_callers(struct window *window, struct window_track *track, size_t depth)
{
	struct callers *callers = &track->spans.items[depth].callers;

	for (size_t i = 0; i < callers->len; i++)
		forget_callee(window_track(window, callers->items[i].track), track->index, depth);
	callers->len = 0;
}

static void set_callers(struct window *window, struct window_track *track, size_t depth,
			const struct caller *items, size_t len)
{
	struct callers *callers = &track->spans.items[depth].callers;

	drop_callers(window, track, depth);
	for (size_t i = 0; i < len; i++) {
		struct window_track *caller = window_track(window, items[i].track);

		if (caller == track)
			continue;
		callers->items[callers->len++] = items[i];
		if (caller->callees.len < CALLEES_MAX)
			ARRAY_PUSH(caller->callees,
				   (struct callee){ track->index, depth, items[i].asked_ns });
	}
}

static void set_cause(struct window *window, struct window_track *track, size_t depth,
		      const struct caller *sender)
{
	struct open_span *span = &track->spans.items[depth];

	span->has_cause = true;
	journal_rewrite(&window->journal, span->position,
			(struct entry){ ENTRY_BEGIN, track->index, sender->track, span->start_ns,
					sender->asked_ns });
}

/* Whether the span may have begun because of something sent at `sent_ns`. */
static bool is_fresh(const struct open_span *span, int64_t sent_ns)
{
	return !span->has_cause && span->start_ns >= sent_ns;
}

/* Gives the message to the innermost span and, as it is often read in a small step of the real
 * work, to the outermost one that began after it was sent. `skip` callers are already served. */
static void serve(struct window *window, struct window_track *track, const struct callers *callers,
		  size_t skip)
{
	const struct caller *sender = &callers->items[0];
	size_t inner = track->spans.len - 1, outer = inner;
	const struct open_span *spans = track->spans.items;

	if (!is_fresh(&spans[inner], sender->asked_ns)) {
		if (!skip && (!spans[inner].callers.len ||
			      spans[inner].callers.items[0].track == sender->track))
			set_callers(window, track, inner, callers->items, callers->len);
		return;
	}
	while (outer && is_fresh(&spans[outer - 1], sender->asked_ns))
		outer--;
	for (size_t depth = outer;; depth = inner) {
		set_cause(window, track, depth, sender);
		set_callers(window, track, depth, callers->items + skip, callers->len - skip);
		if (depth == inner)
			break;
	}
}

/* After its reply, what remains of the sender's spans holds up nobody. */
static void mark_answered(struct window *window, const struct message *message,
			  struct window_track *receiver)
{
	const struct caller *sent = &message->callers.items[0];
	struct window_track *sender = window_track(window, sent->track);

	if (message->done_position && message->callers.items[1].track == receiver->index)
		journal_rewrite(&window->journal, message->done_position,
				(struct entry){ ENTRY_DONE, sender->index, JOURNAL_NONE,
						message->done_ns });
	if (message->depth >= sender->spans.len)
		return;

	struct open_span *span = &sender->spans.items[message->depth];
	/* Many tools put every arrow at the start of its span, whenever it really left. */
	if (span->position != message->span_position || span->start_ns == sent->asked_ns)
		return;
	for (size_t i = 0; i < span->callers.len; i++)
		span->callers.items[i].answered |= span->callers.items[i].track == receiver->index;
	forget_callee(receiver, sender->index, message->depth);
}

void calls_send(struct window *window, struct window_track *track, const struct event *event)
{
	struct message message = message_from(track, event->ts_ns);

	message.position =
		journal_add(&window->journal, (struct entry){ ENTRY_ARROW, track->index,
							      JOURNAL_NONE, event->ts_ns });
	map_put(&window->arrows, event->id, 0, mem_copy(&message, sizeof(message)));
	if (message.callers.len > 1 && track->spans.items[message.depth].start_ns != event->ts_ns)
		track->spans.items[message.depth].arrow = event->id;
	track->active_ns = track->sent_ns = event->ts_ns;
}

/* Returns whether the latest request that `track` read was from `caller`, and had no reply yet. */
static bool close_request(struct window_track *track, const struct window_track *caller)
{
	bool matches = track->request.is_open && track->request.caller.track == caller->index;

	track->request.is_open &= !matches;
	return matches;
}

void calls_wake(struct window *window, struct window_track *track, const struct window_track *woken,
		int64_t ts_ns)
{
	int64_t asked_ns =
		close_request(track, woken) ? track->request.caller.asked_ns : TIME_NEVER;

	journal_add(&window->journal,
		    (struct entry){ ENTRY_WAKES, track->index, woken->index, ts_ns, asked_ns });
}

static void open_request(struct window_track *track, const struct caller *sender, int64_t ts_ns)
{
	track->request.caller = *sender;
	track->request.read_ns = ts_ns;
	track->request.depth = track->spans.len;
	track->request.is_open = true;
}

void calls_receive(struct window *window, struct window_track *track, const struct event *event)
{
	struct message *message = map_remove(&window->arrows, event->id, 0);
	if (!message)
		return;

	const struct callers *callers = &message->callers;
	struct entry arrow = { ENTRY_ARROW,  callers->items[0].track,
			       track->index, callers->items[0].asked_ns,
			       TIME_NEVER,   .arrival_ns = event->ts_ns };
	size_t served = 0;

	for (size_t i = 1; i < callers->len && !served; i++) {
		if (callers->items[i].track == track->index) {
			arrow.since_ns = callers->items[i].asked_ns;
			served = i + 1;
			mark_answered(window, message, track);
		}
	}
	journal_rewrite(&window->journal, message->position, arrow);
	if (!close_request(window_track(window, arrow.track), track) && !served)
		open_request(track, &callers->items[0], event->ts_ns);
	if (track->spans.len)
		serve(window, track, callers, served);
	free(message);
}

/* The table leads from a chain and a span id to that span's track. Span id 0 leads to the track
 * that entered the chain last, for chains that carry no ids. */
static uint32_t chain_holder(const struct window *window, uint64_t chain, uint64_t span)
{
	return (uint32_t)(uintptr_t)map_get(&window->chains, chain, span) - 1;
}

static void set_chain_holder(struct window *window, uint64_t chain, uint64_t span, uint32_t track)
{
	if (track == JOURNAL_NONE)
		map_remove(&window->chains, chain, span);
	else
		map_put(&window->chains, chain, span, (void *)((uintptr_t)track + 1));
}

/* Looks at the outermost `count` spans. */
static bool is_in_chain(const struct window_track *track, size_t count, uint64_t chain)
{
	while (count--) {
		if (track->spans.items[count].has_chain && track->spans.items[count].chain == chain)
			return true;
	}
	return false;
}

static void enter_chain(struct window *window, struct window_track *track,
			const struct chain *chain)
{
	struct open_span *span = innermost(track);
	size_t depth = track->spans.len - 1;

	span->has_chain = true;
	span->chain = map_mix(chain->high) ^ chain->low;
	span->chain_span = chain->span;
	span->chain_holder = chain_holder(window, span->chain, 0);

	uint32_t parent = chain_holder(window, span->chain, chain->parent);
	if (parent == JOURNAL_NONE)
		parent = span->chain_holder;
	if (chain_holder(window, span->chain, chain->span) == JOURNAL_NONE)
		set_chain_holder(window, span->chain, chain->span, track->index);
	else
		span->chain_span = 0; /* the id is that of a span around this one */
	set_chain_holder(window, span->chain, 0, track->index);
	if (parent == JOURNAL_NONE || is_in_chain(track, depth, span->chain))
		return;

	/* No cause is set: an arrow, which knows when the call left, may still follow. */
	struct message call = message_from(window_track(window, parent), span->start_ns);
	set_callers(window, track, depth, call.callers.items, call.callers.len);
}

static void leave_chain(struct window *window, struct window_track *track)
{
	const struct open_span *span = innermost(track);
	uint32_t before = span->chain_holder;

	if (span->chain_span)
		set_chain_holder(window, span->chain, span->chain_span, JOURNAL_NONE);
	if (chain_holder(window, span->chain, 0) != track->index)
		return;
	if (before != JOURNAL_NONE) {
		const struct window_track *holder = window_track(window, before);

		if (!is_in_chain(holder, holder->spans.len - (holder == track), span->chain))
			before = JOURNAL_NONE;
	}
	set_chain_holder(window, span->chain, 0, before);
}

static void write_drives(struct window *window, const struct track *thread,
			 const struct event *event)
{
	journal_add(&window->journal, (struct entry){ ENTRY_DRIVES, thread->index,
						      event->track->index, event->ts_ns });
}

static bool is_async(const struct event *event)
{
	return event->track->kind == TRACK_ASYNC && event->other;
}

void calls_before_begin(struct window *window, struct window_track *track,
			const struct event *event)
{
	if (is_async(event) && track->spans.len > 1)
		write_drives(window, event->other, event);
}

void calls_after_begin(struct window *window, struct window_track *track, const struct event *event)
{
	if (event->chain)
		enter_chain(window, track, event->chain);
}

/* Something that began at `start_ns` ends on `track`: was it waiting for work that goes on? */
static void write_outlasting(struct window *window, const struct window_track *track,
			     int64_t start_ns, int64_t ts_ns)
{
	for (size_t i = 0; i < track->callees.len; i++) {
		const struct callee *callee = &track->callees.items[i];

		if (callee->asked_ns >= start_ns)
			journal_add(&window->journal,
				    (struct entry){ ENTRY_OUTLASTS, callee->track, track->index,
						    ts_ns, callee->asked_ns,
						    .depth = callee->depth });
	}
}

/* The thread that ends an async span was working for it, and the one that began it may wait. */
static void end_async(struct window *window, struct window_track *lane, const struct event *event)
{
	const struct track *ender = event->ender ? event->ender : event->other;
	struct window_track *starter = window_track(window, event->other->index);
	int64_t start_ns = innermost(lane)->start_ns;

	write_outlasting(window, window_track(window, ender->index), start_ns, event->ts_ns);
	write_drives(window, ender, event);
	/* One that never ends was no cause of a span that its thread entered later, and hangs in.
	 */
	if (event->flags & EVENT_UNFINISHED && starter->spans.len &&
	    innermost(starter)->start_ns >= start_ns)
		return;
	/* On one thread, the spans that ran meanwhile say more than the async span does. */
	if (ender == event->other)
		start_ns = MAX(start_ns, starter->active_ns);
	journal_add(&window->journal, (struct entry){ ENTRY_DONE, lane->index, starter->index,
						      event->ts_ns, start_ns });
}

/* A request is often read in one step and served in the next. A caller that has sent something
 * else since is not waiting for those. */
static void write_sequel(struct window *window, const struct window_track *track, int64_t ts_ns)
{
	const struct caller *caller = &track->request.caller;

	if (track->request.is_open && track->spans.len <= track->request.depth + 1 &&
	    innermost(track)->start_ns >= track->request.read_ns &&
	    window_track(window, caller->track)->sent_ns == caller->asked_ns)
		journal_add(&window->journal,
			    (struct entry){ ENTRY_SEQUEL, track->index, caller->track, ts_ns,
					    caller->asked_ns });
}

static void write_done(struct window *window, const struct window_track *track, int64_t ts_ns)
{
	const struct open_span *span = innermost(track);
	struct message *under_way = span->arrow ? map_get(&window->arrows, span->arrow, 0) : NULL;

	for (size_t i = 0; i < span->callers.len; i++) {
		const struct caller *caller = &span->callers.items[i];

		if (caller->answered)
			continue;

		uint64_t position = journal_add(
			&window->journal, (struct entry){ ENTRY_DONE, track->index, caller->track,
							  ts_ns, caller->asked_ns });
		/* That arrow may yet turn out to be the reply. */
		if (under_way && !i) {
			under_way->done_ns = ts_ns;
			under_way->done_position = position;
		}
	}
}

void calls_end(struct window *window, struct window_track *track, const struct event *event)
{
	const struct open_span *span = innermost(track);

	if (is_async(event))
		end_async(window, track, event);
	write_outlasting(window, track, span->start_ns, event->ts_ns);
	if (!span->callers.len)
		write_sequel(window, track, event->ts_ns);
	write_done(window, track, event->ts_ns);
	drop_callers(window, track, track->spans.len - 1);
	if (span->has_chain)
		leave_chain(window, track);
}

void calls_free(struct window *window)
{
	map_for_each (entry, &window->arrows)
		free(entry->value);
	map_free(&window->arrows);
	map_free(&window->chains);
}
