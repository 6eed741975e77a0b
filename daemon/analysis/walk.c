#include "analysis/walk.h"

enum {
	LEGS_MAX = 1024
};

struct span {
	uint32_t name;
	int64_t start_ns, end_ns;
	uint64_t number, ticket;
	int64_t spent_ns[PATH_WAITING]; /* on the path so far, by state */
};

/* A track as it was at the time that the walk has reached. */
struct place {
	const struct track *track;
	ARRAY(struct span) spans;
	struct span outside; /* stands for its time in no span */
	struct span queued;  /* for its leg */
	enum path_state state;
	uint32_t cpu;
	struct place *waker; /* the thread that will end its sleep, or NULL */
	uint32_t process;    /* its name, once needed */
	size_t leg;	     /* its position among the legs plus 1, or 0 */
};

/* A track that the leg below is waiting for. */
struct leg {
	struct place *place;
	int64_t entered_ns;
	int64_t asked_ns; /* when the wait began; if TIME_NEVER, at the waiter's previous entry */
	bool drives_lane; /* the leg below is an async span, and this thread may do other work too
			   */
	/* If set, the place's `queued` span had not begun, and this sent for it at `sent_ns`. */
	struct place *sender;
	int64_t sent_ns;
};

struct walk {
	struct path *path;
	struct lexicon *names;
	struct place *places;
	ARRAY(struct place *) holders; /* by CPU */
	struct leg legs[LEGS_MAX];
	size_t len;
	int64_t now_ns, start_ns, end_ns;
	uint64_t spans; /* numbered so far */
};

static struct span *innermost(const struct place *place)
{
	return place->spans.len ? &place->spans.items[place->spans.len - 1] : NULL;
}

static struct leg *top(struct walk *walk)
{
	return &walk->legs[walk->len - 1];
}

static void return_to(struct walk *walk, size_t len)
{
	for (; walk->len > len; walk->len--)
		top(walk)->place->leg = 0;
}

static void follow(struct walk *walk, struct place *place, int64_t asked_ns, bool drives_lane)
{
	if (place->leg || walk->len == LEGS_MAX)
		return;
	walk->legs[walk->len++] = (struct leg){ place, walk->now_ns, asked_ns, drives_lane };
	place->leg = walk->len;
}

/* The span that a leg is in, unless that is only scenery, such as a thread's main loop. */
static const struct span *span_of(const struct walk *walk, const struct leg *leg)
{
	const struct span *span = innermost(leg->place);

	if (span && (leg->drives_lane || leg->sender) && span->start_ns < walk->start_ns &&
	    span->end_ns - walk->end_ns > window_slack_ns(walk->end_ns - walk->start_ns))
		return NULL;
	return span;
}

/* A thread that is outside any span, and not known to be busy, explains nothing. */
static bool is_blank(const struct walk *walk, const struct leg *leg)
{
	enum path_state state = leg->place->state;

	return !span_of(walk, leg) && !leg->sender &&
	       (state == PATH_WORKING || (leg->drives_lane && state == PATH_SLEEPING));
}

static struct span *current(struct place *place)
{
	return place->spans.len ? innermost(place) : &place->outside;
}

static struct path_hop hop_of(struct place *place)
{
	return (struct path_hop){ place->track, current(place)->name };
}

/* Keeps the first hops and the last. */
static void set_route(const struct walk *walk, struct path_part *part, size_t legs,
		      struct path_hop last)
{
	part->route_len = part->hops_omitted = 0;
	for (size_t i = 0; i < legs; i++) {
		if (walk->legs[i].place->track == last.track)
			continue;
		if (part->route_len < PATH_ROUTE_MAX - 1)
			part->route[part->route_len++] = hop_of(walk->legs[i].place);
		else
			part->hops_omitted++;
	}
	part->route[part->route_len++] = last;
}

/* What the explained span's thread does, while the time goes to the last of `legs`. */
static enum path_state own_state(const struct walk *walk, size_t legs)
{
	size_t own = legs > 1 && walk->legs[1].drives_lane;
	enum path_state state = walk->legs[own].place->state;

	return own + 1 == legs || state == PATH_RUNNING || state == PATH_RUNNABLE ? state
										  : PATH_WAITING;
}

/* Returns whether `span` has now given `part` the most time. */
static bool charge(struct path_part *part, struct span *span, int64_t ns)
{
	int64_t spent_ns = span->spent_ns[part->state] += ns;

	part->ns += ns;
	if (spent_ns <= part->largest_ns)
		return false;
	if (part->largest != span->number)
		part->longest_ns = 0;
	part->largest_ns = spent_ns;
	part->largest = span->number;
	part->ticket = span->ticket;
	return true;
}

static void add_time(struct walk *walk, int64_t ns)
{
	size_t legs = walk->len;

	while (legs > 1 && is_blank(walk, &walk->legs[legs - 1]))
		legs--;

	const struct leg *leg = &walk->legs[legs - 1];
	struct place *place = leg->place;
	struct place *holder = *ARRAY_AT(walk->holders, place->cpu);
	struct span *span = current(place);
	enum path_state state = place->state;

	walk->path->own_ns[own_state(walk, legs)] += ns;
	if (state == PATH_RUNNABLE && holder && holder != place) {
		place = holder;
		span = current(holder);
		state = PATH_HOLDS_CPU;
	} else if (leg->sender && !span_of(walk, leg)) {
		span = &place->queued;
		state = state == PATH_RUNNABLE ? state : PATH_QUEUED;
	} else if (leg->sender) {
		state = PATH_AHEAD;
	}
	if (!place->process)
		place->process = lexicon_add_process(walk->names, place->track->process);

	struct path_part *part = path_part(walk->path, place->process, span->name, state);
	if (charge(part, span, ns) && ns > part->longest_ns) {
		part->longest_ns = ns;
		set_route(walk, part, legs, (struct path_hop){ place->track, span->name });
	}
}

static void move_to(struct walk *walk, int64_t ts_ns)
{
	if (ts_ns < walk->now_ns) {
		add_time(walk, walk->now_ns - ts_ns);
		walk->now_ns = ts_ns;
	}
}

/* The top leg has been followed back to the moment when its work was sent for. */
static void go_to_sender(struct walk *walk)
{
	struct leg leg = *top(walk);

	if (leg.sender->leg && leg.sender != leg.place) {
		return_to(walk, leg.sender->leg);
		return;
	}
	return_to(walk, walk->len - 1);
	follow(walk, leg.sender, leg.asked_ns, leg.drives_lane);
}

static void advance(struct walk *walk, int64_t ts_ns)
{
	for (;;) {
		const struct leg *leg = top(walk);

		if (leg->sender && leg->sent_ns >= ts_ns) {
			move_to(walk, leg->sent_ns);
			go_to_sender(walk);
		} else if (leg->asked_ns != TIME_NEVER && leg->asked_ns > ts_ns) {
			move_to(walk, leg->asked_ns);
			return_to(walk, walk->len - 1);
		} else {
			break;
		}
	}
	move_to(walk, ts_ns);
}

/* A waiter that does something is not waiting. */
static void note_activity(struct walk *walk, const struct place *place)
{
	if (place->leg && place->leg < walk->len && walk->now_ns <= walk->legs[place->leg].asked_ns)
		return_to(walk, place->leg);
}

static void undo_begin(struct walk *walk, struct place *place, const struct entry *entry)
{
	const struct span *span = &place->spans.items[--place->spans.len];

	if (walk->len < 2 || top(walk)->place != place || entry->other == JOURNAL_NONE)
		return;

	struct leg *leg = top(walk);
	if (span->end_ns >= leg->entered_ns) {
		leg->sender = &walk->places[entry->other];
		place->queued = *span;
		leg->sent_ns = entry->since_ns;
	}
}

static bool ends_promptly(const struct walk *walk, const struct span *span, int64_t since_ns)
{
	return span->end_ns - walk->now_ns <= window_slack_ns(walk->now_ns - since_ns);
}

/* Whether `waiter` was held up by what finishes now, as far as its spans tell. */
static bool was_waiting(struct walk *walk, const struct place *waiter, const struct entry *entry)
{
	const struct span *span = innermost(waiter);

	if (entry->kind == ENTRY_ARROW)
		return !span || span->end_ns >= entry->arrival_ns ||
		       ends_promptly(walk, span, span->start_ns);

	/* With no arrow back, the work must lie within a span of the waiter. */
	bool has_lane = walk->legs[waiter->leg - 1].drives_lane;
	if (entry->since_ns < walk->start_ns ||
	    (!has_lane && (!span || waiter->spans.items[0].start_ns > entry->since_ns)))
		return false;
	if (entry->kind == ENTRY_SEQUEL && !(span && ends_promptly(walk, span, entry->since_ns)))
		return false;
	if (entry->kind == ENTRY_OUTLASTS &&
	    !ends_promptly(walk, &walk->places[entry->track].spans.items[entry->depth],
			   entry->since_ns))
		return false;
	return !span || span->start_ns <= entry->since_ns ||
	       ends_promptly(walk, span, span->start_ns);
}

static void consider_wait(struct walk *walk, struct place *place, const struct entry *entry)
{
	if (entry->other == JOURNAL_NONE)
		return;

	struct place *waiter = &walk->places[entry->other];
	bool is_driven = top(walk)->drives_lane && waiter->leg == walk->len - 1;

	if (waiter == place || !(waiter->leg == walk->len || is_driven) ||
	    waiter->state == PATH_RUNNING || waiter->state == PATH_RUNNABLE ||
	    !was_waiting(walk, waiter, entry))
		return;
	if (place->leg) {
		/* This is the request that the top leg was serving. */
		if (entry->kind == ENTRY_ARROW)
			return_to(walk, place->leg);
		return;
	}
	return_to(walk, waiter->leg);

	/* With no reply to show that the work was needed, only a sleep is a wait for it. */
	bool from_request = entry->kind == ENTRY_ARROW || waiter->state == PATH_WORKING;
	follow(walk, place, from_request ? entry->since_ns : TIME_NEVER, false);
}

static void undo(struct walk *walk, const struct entry *entry)
{
	if (entry->kind == ENTRY_CPU) {
		*ARRAY_AT(walk->holders, entry->track) =
			entry->other == JOURNAL_NONE ? NULL : &walk->places[entry->other];
		return;
	}

	struct place *place = &walk->places[entry->track];
	if (entry->kind == ENTRY_END) {
		ARRAY_PUSH(place->spans, (struct span){ entry->other, entry->since_ns, entry->ts_ns,
							++walk->spans, entry->args });
	} else if (entry->kind == ENTRY_BEGIN) {
		undo_begin(walk, place, entry);
	} else if (entry->kind == ENTRY_STATE) {
		place->state = entry->other;
		place->cpu = entry->cpu;
		place->waker = NULL;
	} else if (entry->kind == ENTRY_WAKES) {
		walk->places[entry->other].waker = place;
	}
}

static void steer(struct walk *walk, const struct entry *entry)
{
	if (entry->kind == ENTRY_CPU)
		return;

	struct place *place = &walk->places[entry->track];
	switch (entry->kind) {
	case ENTRY_ARROW:
		note_activity(walk, place);
		consider_wait(walk, place, entry);
		break;
	case ENTRY_DONE:
	case ENTRY_SEQUEL:
	case ENTRY_OUTLASTS:
		consider_wait(walk, place, entry);
		break;
	case ENTRY_DRIVES:
		if (top(walk)->place == &walk->places[entry->other])
			follow(walk, place, TIME_NEVER, true);
		break;
	case ENTRY_WAKES:
		if (top(walk)->place != &walk->places[entry->other])
			break;
		if (place->leg)
			return_to(walk, place->leg);
		else
			follow(walk, place, entry->since_ns, false);
		break;
	default:
		note_activity(walk, place);
	}
}

static void run(struct walk *walk, struct window *window)
{
	struct place *root = &walk->places[walk->path->span.track->index];
	struct entry entry;

	while (journal_len(&window->journal) > window->found_position &&
	       journal_pop(&window->journal, &entry))
		undo(walk, &entry);

	size_t depth = root->spans.len;
	follow(walk, root, TIME_NEVER, false);
	/* `weft span` ends a span from another process, perhaps while its thread sleeps. */
	for (struct place *next = root->waker; next && !next->leg && walk->len < LEGS_MAX;
	     next = next->waker)
		follow(walk, next, TIME_NEVER, false);
	while (root->spans.len >= depth && journal_pop(&window->journal, &entry)) {
		advance(walk, entry.ts_ns);
		undo(walk, &entry);
		steer(walk, &entry);
	}
}

int walk_window(struct path *path, struct window *window, const struct trace *trace)
{
	int64_t end_ns = path->span.start_ns + path->span.dur_ns;
	struct walk walk = {
		.path = path,
		.names = window->names,
		.places = mem_zero(trace->tracks.len * sizeof(struct place)),
		.now_ns = end_ns,
		.start_ns = path->span.start_ns,
		.end_ns = end_ns,
	};
	uint32_t no_span = lexicon_add(window->names, STR("(no span)"));

	for (size_t i = 0; i < trace->tracks.len; i++) {
		walk.places[i].track = trace->tracks.items[i];
		walk.places[i].outside = (struct span){ no_span, .number = ++walk.spans };
	}
	run(&walk, window);
	for (size_t i = 0; i < trace->tracks.len; i++)
		free(walk.places[i].spans.items);
	free(walk.places);
	free(walk.holders.items);
	return window->journal.error;
}
