/* plots.h - what a report draws, from one more replay: flame graphs, and how the durations of the
 * heaviest span names changed over the trace. One thread. */
#pragma once
#include "analysis/flame.h"
#include "analysis/stats.h"

#define TIMELINE_COLUMNS 120

/* The spans that ended in each equal slice of the window. */
struct timeline {
	struct timeline_column {
		uint64_t count;
		int64_t total_ns, max_ns;
	} columns[TIMELINE_COLUMNS];
};

struct plots {
	struct flame flame;
	ARRAY(struct timeline) timelines; /* of the first of stats->spans */
};

/* `filter` is the one that `stats` was collected with, and the flame graphs' names join
 * stats->names. Returns 0 or -errno; either way, free `plots` afterwards. */
int plots_collect(struct plots *plots, size_t timelines, struct stats *stats,
		  const struct filter *filter);
void plots_free(struct plots *plots);
