/* merge.h - the events of all streams of a trace, in order of time. One thread.
 * A stream is open only from its start to its end, so memory follows the streams that overlap. */
#pragma once
#include "trace/heap.h"
#include "trace/registry.h"

struct cursor {
	struct stream *stream;
	struct input *input;
	int64_t offset_ns;
	int64_t ts_ns;	/* of `event`, on the merged clock */
	uint64_t order; /* decides between equal times */
	struct event event;
};

struct merge {
	struct cursor *top;	       /* holds the current event */
	int64_t rival_ns;	       /* no other stream has an event before this */
	struct heap open;	       /* the other open streams */
	ARRAY(struct waiting) waiting; /* the unopened ones, latest first */
	const int64_t *offsets_ns;
	uint64_t *repairs;
	/* Optional; called after the last event of each stream. */
	void (*drained)(struct merge *merge, const struct cursor *cursor);
};

/* Borrows `offsets_ns`, which is added to the times of each input, and `repairs`. */
void merge_init(struct merge *merge, struct trace *trace, const int64_t *offsets_ns,
		uint64_t *repairs);
void merge_free(struct merge *merge);

/* The slow part of merge_next(); `r` is what the top stream returned. */
int merge_switch(struct merge *merge, int r);

/* Returns 1 with the next event in merge->top, 0 at the end, or -errno. */
static inline int merge_next(struct merge *merge)
{
	struct cursor *top = merge->top;
	int r = LIKELY(top) ? top->stream->next(top->stream, &top->event) : 0;
	int64_t ts_ns;

	if (r > 0 && !__builtin_add_overflow(top->event.ts_ns, top->offset_ns, &ts_ns) &&
	    ts_ns >= top->ts_ns && ts_ns < merge->rival_ns) {
		top->ts_ns = ts_ns;
		return 1;
	}
	return merge_switch(merge, r);
}
