/* merge.h - the events of all streams of a trace, in order of time. One thread.
 * A stream is open only from its start to its end, so memory follows the streams that overlap.
 *
 * Open streams meet in a tournament tree. Busy threads interleave at random, so its matches are
 * played without branches. A stream that keeps winning skips the tree until its rival's time. */
#pragma once
#include "trace/registry.h"

#define MERGE_STREAK 8 /* wins in a row, before a stream skips the tree */

struct cursor {
	struct stream *stream;
	struct input *input;
	int64_t offset_ns;
	int64_t ts_ns; /* of `event`, on the merged clock */
	uint64_t tag;  /* the stream's number, which decides ties, above its slot in the tree */
	struct event event;
};

struct contender {
	int64_t ts_ns;
	uint64_t tag;
};

struct merge {
	struct cursor *top; /* holds the current event */
	int64_t rival_ns;   /* `top` stays on top before this */
	int64_t start_ns;   /* of the next stream to open */
	unsigned streak;
	size_t slots;		/* a power of two */
	struct contender *tree; /* the winner at 1, and slot i at `slots` + i */
	struct cursor **cursors;
	ARRAY(uint32_t) free_slots;
	ARRAY(struct waiting) waiting; /* the unopened streams, latest first */
	const int64_t *offsets_ns;
	uint64_t *repairs;
	/* Optional; called after the last event of each stream. */
	void (*drained)(struct merge *merge, const struct cursor *cursor);
};

/* Borrows `offsets_ns`, which is added to the times of each input, and `repairs`. */
void merge_init(struct merge *merge, struct trace *trace, const int64_t *offsets_ns,
		uint64_t *repairs);
void merge_free(struct merge *merge);

/* The rare parts of merge_next(). `r` is what the top stream returned. */
int merge_regroup(struct merge *merge, int r);
void merge_find_rival(struct merge *merge);

/* Enters a new time for one slot, and returns the overall winner. */
static inline struct contender merge_play(struct merge *merge, struct contender best)
{
	struct contender *tree = merge->tree;
	size_t at = merge->slots + (uint32_t)best.tag;

	for (; at > 1; at /= 2) {
		struct contender other = tree[at ^ 1];
		uint64_t loses = -(uint64_t)(other.ts_ns < best.ts_ns + (other.tag < best.tag));

		tree[at] = best;
		best.ts_ns ^= (best.ts_ns ^ other.ts_ns) & (int64_t)loses;
		best.tag ^= (best.tag ^ other.tag) & loses;
	}
	return tree[1] = best;
}

/* Returns 1 with the next event in merge->top, 0 at the end, or -errno. */
static inline int merge_next(struct merge *merge)
{
	struct cursor *top = merge->top;
	int r = LIKELY(top) ? top->stream->next(top->stream, &top->event) : 0;
	int64_t ts_ns;

	if (UNLIKELY(r <= 0 || __builtin_add_overflow(top->event.ts_ns, top->offset_ns, &ts_ns) ||
		     ts_ns < top->ts_ns))
		return merge_regroup(merge, r);
	if (ts_ns < merge->rival_ns) {
		top->ts_ns = ts_ns;
		return 1;
	}
	top->ts_ns = MIN(ts_ns, TIME_LIMIT);

	struct contender winner = merge_play(merge, (struct contender){ top->ts_ns, top->tag });

	if (UNLIKELY(winner.ts_ns >= merge->start_ns))
		return merge_regroup(merge, r);
	merge->top = merge->cursors[(uint32_t)winner.tag];
	merge->rival_ns = INT64_MIN;
	merge->streak = (merge->streak + 1) & -(unsigned)(winner.tag == top->tag);
	if (UNLIKELY(merge->streak == MERGE_STREAK))
		merge_find_rival(merge);
	return 1;
}
