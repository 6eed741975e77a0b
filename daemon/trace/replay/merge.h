/* merge.h - the events of all streams of a trace, in order of time. One thread.
 * A stream is open only from its start to its end, so memory follows the streams that overlap.
 *
 * Open streams meet in a tournament tree. Busy threads interleave at random, so its matches are
 * played without branches, on keys of one word: the time since `base_ns`, above the slot. A stream
 * that keeps winning skips the tree until its rival's time. */
#pragma once
#include "trace/registry.h"

#define MERGE_STREAK 8 /* wins in a row, before a stream skips the tree */

struct cursor {
	struct stream *stream;
	struct input *input;
	int64_t offset_ns;
	int64_t ts_ns;	 /* of `event`, on the merged clock */
	uint32_t slot;	 /* in the tree; it decides ties */
	struct row *row; /* for the merge's user; starts as NULL */
	struct event event;
};

struct merge {
	struct cursor *top; /* holds the current event */
	int64_t rival_ns;   /* `top` stays on top before this */
	int64_t base_ns;
	int64_t far_ns;	      /* keys tell no times apart from here on */
	uint64_t regroup_key; /* at `far_ns`, or where the next stream opens */
	unsigned streak;
	unsigned slot_bits;
	size_t slots;	/* 1 << slot_bits, or 0 */
	uint64_t *tree; /* the winner at 1, and slot i at `slots` + i */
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

static inline uint64_t merge_key(const struct merge *merge, int64_t ts_ns, uint32_t slot)
{
	return (uint64_t)(MIN(ts_ns, merge->far_ns) - merge->base_ns) << merge->slot_bits | slot;
}

/* Enters a new key for one slot, and returns the overall winner. */
static inline uint64_t merge_play(struct merge *merge, uint32_t slot, uint64_t key)
{
	uint64_t *tree = merge->tree;

	for (size_t at = merge->slots + slot; at > 1; at /= 2) {
		tree[at] = key;
		key = MIN(key, tree[at ^ 1]);
	}
	return tree[1] = key;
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

	uint64_t winner = merge_play(merge, top->slot, merge_key(merge, top->ts_ns, top->slot));

	if (UNLIKELY(winner >= merge->regroup_key))
		return merge_regroup(merge, r);
	merge->top = merge->cursors[winner & (merge->slots - 1)];
	merge->rival_ns = INT64_MIN;
	merge->streak = (merge->streak + 1) & -(unsigned)(merge->top == top);
	if (UNLIKELY(merge->streak == MERGE_STREAK))
		merge_find_rival(merge);
	return 1;
}
