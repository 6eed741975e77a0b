/* rates.h - what `weft top` shows: each span name's figures for the latest interval.
 * A thread that writes more than a sample holds is measured by its newest events, and those are
 * weighted by how many its process is known to have emitted. */
#pragma once
#include "base/json.h"
#include "base/map.h"
#include "trace/replay/replay.h"

/* All zeros, at first. */
struct rates {
	int64_t until_ns;   /* where the last interval ended, on CLOCK_BOOTTIME */
	struct map emitted; /* by then, for each pid */
	uint32_t chunks;    /* of each thread, in a sample */
};

/* Adds "interval_ns", "sampled" and "spans" to `frame`, for the time since the last call. The first
 * call looks back `interval_ns` or, if it finds a flood, waits that long. Of the filter only the
 * pids and categories count. Returns an exit status, having logged any failure. */
int rates_measure(struct rates *rates, int64_t interval_ns, const struct filter *filter,
		  cJSON *frame);
void rates_free(struct rates *rates);
