/* timeline.h - how the durations of the heaviest span names changed over a trace. One thread. */
#pragma once
#include "analysis/stats.h"

#define TIMELINE_COLUMNS 120

/* The spans that ended in each equal slice of the trace. */
struct timeline {
	struct timeline_column {
		uint64_t count;
		int64_t total_ns, max_ns;
	} columns[TIMELINE_COLUMNS];
};

/* Fills one zeroed timeline for each of the first `count` of stats->spans. `filter` is the one
 * that `stats` was collected with. Returns 0 or -errno. */
int timeline_collect(struct timeline *timelines, size_t count, const struct stats *stats,
		     const struct filter *filter);
