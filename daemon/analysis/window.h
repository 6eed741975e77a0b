/* window.h - turns the events around one span into a journal of who depended on whom.
 * One thread. It notes every possible dependency; path.c decides which of them were waits.
 * window.c follows spans and the scheduler, and calls.c follows arrows, chains and async spans. */
#pragma once
#include "analysis/instances.h"
#include "analysis/journal.h"
#include "analysis/path.h"
#include "analysis/stash.h"
#include "base/units.h"

#define WINDOW_CALLERS_MAX 4
#define WINDOW_UNWRITTEN UINT64_MAX /* the position of what came before the window */

/* How long after a wait of `waited_ns` something may happen and still count as its consequence. */
static inline int64_t window_slack_ns(int64_t waited_ns)
{
	return waited_ns / 8 + 100 * NS_PER_US;
}

/* Whom a span works for: its caller first, then that one's caller, and so on. */
struct callers {
	uint32_t len;
	struct caller {
		uint32_t track;
		bool answered;
		int64_t asked_ns;
	} items[WINDOW_CALLERS_MAX];
};

struct open_span {
	int64_t start_ns;
	uint64_t position; /* of its ENTRY_BEGIN */
	size_t args_at;	   /* in its track's `args` */
	uint32_t name;
	bool has_cause, has_chain;
	struct callers callers;
	uint64_t arrow; /* the latest that left while it served those, or 0 */
	uint64_t chain, chain_span;
	uint32_t chain_holder; /* the track that had the chain before this span, or JOURNAL_NONE */
};

/* An open span elsewhere that works for this track. */
struct callee {
	uint32_t track, depth;
	int64_t asked_ns;
};

struct window_track {
	uint32_t index;
	ARRAY(struct open_span) spans;
	struct buf args; /* that those began with, in case they outlast the window */
	ARRAY(struct callee) callees;
	int64_t active_ns; /* its latest span event or arrow */
	int64_t sent_ns;   /* its latest arrow */
	/* The latest request that it read, with `depth` spans open. */
	struct {
		struct caller caller;
		int64_t read_ns;
		size_t depth;
		bool is_open;
	} request;
	enum path_state state;
	uint32_t cpu;
};

struct window_cpu {
	uint32_t holder; /* a track's index plus 1, or 0 */
	uint32_t interrupts;
};

struct window {
	struct instance wanted;
	struct str name;
	struct lexicon *names;
	int64_t limit_ns; /* nothing later matters */

	struct journal journal;
	struct stash stash;
	struct span_instance found;
	uint64_t found_position; /* of its ENTRY_END */
	bool has_scheduler, has_wakeups;

	ARRAY(struct window_track *) tracks;
	ARRAY(struct window_cpu) cpus;
	struct map arrows, chains;
};

/* It borrows `name` and `names`. */
void window_init(struct window *window, struct instance wanted, struct str name,
		 struct lexicon *names);
void window_add(struct window *window, const struct event *event);
/* Ends the journal with the state of every track, which is where a backward reader starts. */
void window_close(struct window *window);
void window_free(struct window *window);

struct window_track *window_track(struct window *window, uint32_t index);
