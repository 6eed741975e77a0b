/* pass.h - one walk through a trace, shared by the files that take part in it. One thread.
 *
 *   pass.c      takes the merged events, and keeps the time: whole spans' ends, deaths, the window
 *   spans.c     pairs begins with ends, on one stack for each track
 *   lanes.c     finds tracks for async spans, overlapping spans and steps
 *   flows.c     binds flows to spans, and joins them into arrows
 *   handover.c  gives the sink what lies in the window
 *
 * Pairing depends on neither the sink nor the window, so every pass numbers events alike. */
#pragma once
#include "trace/heap.h"
#include "trace/replay/carry.h"
#include "trace/replay/doubts.h"
#include "trace/replay/foresight.h"
#include "trace/replay/merge.h"
#include "trace/replay/origins.h"
#include "trace/replay/selection.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* An open span. */
struct frame {
	int64_t start_ns;
	int64_t limit_ns; /* the end of the innermost whole span at or around it */
	uint64_t ordinal;
	uint64_t untold; /* for the carry: its number among the EVENT_UNTOLD ones, or 0 */
	uint64_t id;
	const struct site *site; /* a copy of its own, if that has no index */
	struct track *other;
	size_t args_at, args_len; /* in the row's `args` */
	uint32_t arrows_at;	  /* in the row's `reaching` */
	uint16_t flags;
	uint16_t depth;
	bool whole;	  /* it came as an EVENT_COMPLETE */
	bool shown;	  /* it passes the filter, the window apart */
	bool is_left_out; /* for the carry */
	bool has_chain;
	struct chain chain;
};

/* A span that was cut or left out, and whose end is still to come. */
struct ghost {
	uint64_t ordinal;
	uint64_t name_hash;
};

/* An event that outlasts its call, in one block. */
struct held {
	struct event event;
	struct chain chain;
	struct site *site;
	struct origin origin; /* that a waiting IN has joined */
	uint64_t enclosing;   /* the ordinal of the span that was open then, or 0 */
};

/* An IN that found no origin, in case one follows at the same time. */
struct early_flow {
	struct held *in;
	struct row *row;
	uint64_t owner; /* the ordinal of its span; 0 once it is joined */
};

/* What few tracks need. */
struct row_extra {
	ARRAY(struct ghost) ghosts;   /* by ordinal */
	uint64_t nameless_ghosts;     /* inside all of those */
	ARRAY(struct held *) waiting; /* flows, for a span to bind to */
	struct held *carried;	      /* a counter's last value before the window */
	struct arrow_ids reaching;    /* the open spans */
	/* On a track of steps: its process's `spans_begun` when the open iteration began. */
	bool counts_ops;
	uint64_t ops_before;
	/* On a lane. */
	struct lane_pool *pool;
	uint64_t async_key, async_id;
	/* On the track that gave a span to a lane. */
	struct lane_pool *last_pool;
	struct row *last_lane;
	uint64_t last_lane_ordinal;
	bool aims; /* after an EVENT_AIMS, at this async span */
	uint64_t aim_key, aim_id;
};

/* The state of one track. */
struct row {
	struct track *track;
	struct frame *top; /* the last of `frames`, or NULL */
	ARRAY(struct frame) frames;
	struct buf args;
	struct row_extra *extra;
	uint16_t depth; /* of the shown frames */
	bool selected;
	bool seen;	     /* by the sink */
	bool borrows_frames; /* from its lane_row */
	uint64_t instant;    /* the ordinal of the last shown event, if that is an instant */
	int64_t instant_ns;
	struct pass_input *input;
	struct row *next_of_process, *next_of_input;
};

/* There may be very many lanes, used in any order. All that a span on one needs lies together, so
 * that it can be fetched at once. */
struct lane_row {
	struct row row;
	struct frame first; /* `row.frames`, until there is a second */
	struct row_extra extra;
};

struct pass_input {
	struct row *rows;
	size_t streams; /* not yet drained */
	int64_t end_ns;
};

struct pass_process {
	struct row *rows;
	bool seen;
};

enum phase {
	PHASE_OPEN, /* events go to the sink */
	PHASE_BEFORE,
	PHASE_AFTER,
	PHASE_FIRST, /* events go to the foresight, if anywhere */
};

/* What a replay asks of a pass. */
struct plan {
	struct replay *replay;
	struct selection *selection;
	const int64_t *offsets_ns; /* by input */
	struct sink *sink;	   /* NULL in a first pass */
	const struct doubts *doubts;
	struct origins *origins; /* empty between passes */
	struct foresight *foresight;
	struct carry *carry;
	bool fills_carry;	     /* instead of leaving out what is in it */
	bool with_ends, with_arrows; /* in the foresight */
	int64_t from_ns, to_ns;	     /* the window, both included */
	struct progress *progress;
	double done, share; /* of the replay: before this pass, and this pass's */
};

struct pass {
	struct plan plan;
	struct merge merge;
	enum phase phase;
	int error;
	int64_t now_ns;
	int64_t due_ns; /* of the first timer */
	int64_t end_ns; /* of the inputs that have ended */
	uint64_t ordinal;
	struct buf step_args;
	struct heap timers;
	ARRAY(struct row *) rows; /* by track */
	ARRAY(struct pass_process) processes;
	struct pass_input *inputs;
	struct map lane_pools;
	struct finder async_rows; /* the lanes in use: their tracks' indexes plus 1 */
	struct event stand_in;	  /* the instant of a flow outside any span */
	struct origin no_origin;
	ARRAY(struct early_flow) early;
	int64_t early_ns;
	uint64_t arrows;
	/* Kept between calls, since most of their fields never change. */
	struct event begin, end, point;
	struct buf args;
};

/* pass.c. Leaves the trace's end in replay->end_ns. Returns 0 or -errno. */
int pass_run(const struct plan *plan);
struct row *pass_add_row(struct pass *pass, struct track *track);
/* Has spans_expire() called for `row` once all events at `end_ns` are through. */
void pass_expire_at(struct pass *pass, struct row *row, int64_t end_ns);
/* Ends the whole spans of every track that end now. */
void pass_expire_all(struct pass *pass);
struct row_extra *row_extra(struct row *row);
struct held *held_new(const struct event *event);
void held_free(struct held *held); /* accepts NULL */

static inline void row_prefetch_lane(const struct row *row)
{
	for (size_t at = 0; at < sizeof(struct lane_row); at += 64)
		__builtin_prefetch((const char *)row + at);
}

static inline struct row *pass_row(struct pass *pass, struct track *track)
{
	if (LIKELY(track->index < pass->rows.len && pass->rows.items[track->index]))
		return pass->rows.items[track->index];
	return pass_add_row(pass, track);
}

static inline void pass_repair(struct pass *pass, enum repair repair)
{
	pass->plan.replay->repairs[repair]++;
}

static inline bool pass_is_in_period(const struct pass *pass, const struct process *process)
{
	const struct filter *filter = pass->plan.selection->filter;
	const struct period *period = process ? &process->period : &filter->period;

	return !filter->by_period ||
	       (pass->now_ns >= period->from_ns && pass->now_ns < period->until_ns);
}

static inline bool pass_shows(struct pass *pass, const struct row *row, const struct site *site,
			      const struct chain *chain)
{
	struct selection *selection = pass->plan.selection;

	if (LIKELY(!selection->by_event) || !row->selected)
		return row->selected;
	return pass_is_in_period(pass, site ? row->track->process : NULL) &&
	       selection_has_event(selection, row->track->kind == TRACK_CPU ? NULL : site, chain);
}

/* spans.c. All act at pass->now_ns. */
void spans_begin(struct pass *pass, struct row *row, const struct event *event);
void spans_complete(struct pass *pass, struct row *row, const struct event *event);
void spans_end(struct pass *pass, struct row *row, const struct event *event);
/* Ends the whole spans whose time has come, and cuts what is open inside them. */
void spans_expire(struct pass *pass, struct row *row);
/* Ends, as unfinished, the spans that wait for an end. */
void spans_abandon(struct pass *pass, struct row *row);
void spans_free(struct row *row);

/* lanes.c. `row` is the source's track. */
void lanes_begin_async(struct pass *pass, struct row *row, const struct event *event);
void lanes_end_async(struct pass *pass, struct row *row, const struct event *event);
void lanes_instant(struct pass *pass, struct row *row, const struct event *event);
void lanes_step(struct pass *pass, struct row *row, const struct event *event);
/* The lane of an open async span, or NULL. `key` is scoped. */
struct row *lanes_find(const struct pass *pass, uint64_t key, uint64_t id);
/* Takes a lane for the span that is about to begin, and does not nest on `row`. */
struct row *lanes_overflow(struct pass *pass, struct row *row);
/* Frees a lane whose last span has ended. */
void lanes_release(struct pass *pass, struct row *lane);
void lanes_free(struct pass *pass);

/* flows.c */
enum binding {
	BINDING_BEGIN,	   /* a span has begun */
	BINDING_END,	   /* a span is about to end */
	BINDING_ASYNC_END, /* an async span is */
};

void flows_add(struct pass *pass, struct row *row, const struct event *event);
void flows_forget_early(struct pass *pass);
/* Binds those flows that wait on `row` for this occasion to the innermost span of `target`. */
void flows_bind_waiting(struct pass *pass, struct row *row, struct row *target,
			enum binding occasion);
