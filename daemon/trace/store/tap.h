/* tap.h - one capture's events, written as they are drained and handed over in snapshots.
 * One thread. Every event that it wants is in exactly one snapshot, or counted there as lost. */
#pragma once
#include "trace/store/gate.h"

struct tap;

struct tap_request {
	int64_t uid;		  /* whose processes, or GATE_EVERYONE */
	struct interest interest; /* its text is borrowed */
	int64_t max_bytes;	  /* of one snapshot, or 0 */
	/* The tap_position() of one that was cut off, or 0. All since then is counted as lost. */
	uint64_t resumes_at;
	/* Asked about a process until it says yes. */
	bool (*chooses)(void *context, const struct source *source);
	void *context;
};

/* Its files are made in file_scratch_dir(). Returns 0 or -errno. */
int tap_new(struct tap **out, struct store *store, const struct tap_request *request);
void tap_free(struct tap *tap); /* accepts NULL */

/* Grows by one for each event that it may see, wanted or not, also across restarts. Never 0. */
uint64_t tap_position(const struct tap *tap);

/* Has the next drain give it the open spans of every thread, even of those that do nothing. */
void tap_look_again(struct tap *tap);

/* Returns the descriptor of a snapshot of all since the last cut, or -errno. *overflow is why some
 * of it was counted as lost, as -errno; or 0. A warm-up is to be thrown away, so the next snapshot
 * has the spans that it leaves open. */
int tap_cut(struct tap *tap, int64_t end_ns, bool is_warm_up, int *overflow);
