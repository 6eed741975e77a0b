/* snapshot.h - copies the part of the store that a caller may see into a file, for snapshot_load.h.
 * One thread. A snapshot holds the past, as it was at the moment when it was begun, and perhaps
 * what is stored from then on. Recording goes on meanwhile, and nothing is evicted uncopied. */
#pragma once
#include "trace/store/store.h"

#define SNAPSHOT_EVERYONE (-1)

struct snapshot;

struct snapshot_request {
	int64_t uid; /* whose processes, or SNAPSHOT_EVERYONE */
	int fd;	     /* an empty file, which the snapshot takes */
	/* The future too. The processes then share `max_bytes`, so that a flood leaves room for the
	 * quiet. It may be begun from a store_watcher's `stored` or `ended`. */
	bool follow;
	int64_t since_ns;  /* of the past: leave out chunks that were sealed before this */
	int64_t max_bytes; /* of the future: count what would pass this as lost */
	/* Of the past, unless 0: a thread with more sealed chunks than this gives only a sample,
	 * its newest. That has a quarter as many, and at least one. Of an open chunk from before
	 * `since_ns` it may give only the spans that are open. */
	uint32_t newest;
	/* Leave out the processes that have ended; and with `newest`, perhaps all but open spans.
	 */
	bool living;
};

/* Returns -EBUSY if 64 snapshots of the past are being copied already. */
int snapshot_begin(struct snapshot **out, struct store *store,
		   const struct snapshot_request *request);
void snapshot_free(struct snapshot *snapshot); /* accepts NULL */

/* Copies about `bytes` more of the past, oldest first. Returns true when nothing is left. */
bool snapshot_step(struct snapshot *snapshot, size_t bytes);

/* With `follow`: how many events have been counted as lost for want of room. */
uint64_t snapshot_left_out(const struct snapshot *snapshot);

/* Completes the file and returns its descriptor, which is now the caller's, or -errno. Spans that
 * are still open run to `end_ns`. */
int snapshot_finish(struct snapshot *snapshot, int64_t end_ns);
