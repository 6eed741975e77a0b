/* stats.h - statistics per span name, instant name and counter, from one replay. One thread.
 *
 *	struct stats stats;
 *	int r = stats_collect(&stats, trace, filter, (struct stats_rows){ .sorted = 1 });
 *	... stats.spans.items[0]->self_ns, durations_percentile(&...->durations, 99) ...
 *	stats_free(&stats);
 *
 * Memory follows the number of names, not of events. Tracks are borrowed from the trace; all else
 * outlives it. */
#pragma once
#include "analysis/durations.h"
#include "analysis/lexicon.h"
#include "analysis/slowest.h"
#include "trace/replay/replay.h"

/* All that bears one name, in any process and category. */
struct name_stats {
	struct str name;
	struct durations durations;
	int64_t self_ns;      /* the total within the window, less the spans directly inside */
	int64_t recursive_ns; /* of the total: in spans inside another of this name */
	uint64_t cut_short, async, instants;
};

struct name_list {
	struct name_stats **items;
	size_t len, capacity;
};

struct name_table {
	struct name_stats *items;
	size_t len, capacity;
};

struct counter_stats {
	const struct track *track;
	uint64_t count;
	long double min, max, last, sum; /* wide enough to hold any 64-bit integer exactly */
};

/* How much of its lists the caller will look at. */
struct stats_rows {
	size_t sorted; /* the names after these come in any order */
	size_t slowest;
};

struct stats {
	struct replay replay;
	/* Largest total first. What the kernel drew is kept apart from the programs' own. */
	struct name_list spans, kernel_spans;
	struct name_list instants;		/* most frequent first */
	ARRAY(struct counter_stats *) counters; /* in order of their first value */
	uint64_t span_count;			/* in `spans` */
	uint64_t samples;			/* of call stacks */
	struct slowest slowest;			/* of `spans` */
	struct lexicon names;

	/* Private. */
	struct sink sink;
	struct name_table by_name, kernel_by_name;
	ARRAY(struct stats_track) tracks;
	ARRAY(struct stats_ended) ended;
	int64_t budget;
};

/* `filter` may be NULL. Returns 0 or -errno; either way, free `stats` afterwards. */
int stats_collect(struct stats *stats, struct trace *trace, const struct filter *filter,
		  struct stats_rows rows);
void stats_free(struct stats *stats);

/* Whether a BEGIN or END is of an interrupt or of a process's life, which no program wrote. */
static inline bool stats_is_kernel_span(const struct event *event)
{
	const struct track *track = event->track;

	return track->kind == TRACK_CPU ||
	       (track->kind == TRACK_ASYNC && str_equal(track->name, STR("process")) &&
		str_equal(event->site->category, STR("process")));
}

/* How much of the span that ends lies in the window. Its children before that were not seen. */
static inline int64_t stats_seen_ns(const struct stats *stats, const struct event *end)
{
	return MIN(end->dur_ns, end->ts_ns - stats->replay.from_ns);
}

static inline int64_t stats_window_ns(const struct stats *stats)
{
	return MAX(0, stats->replay.end_ns - stats->replay.from_ns);
}

/* NULL if no program's span has this name. */
struct name_stats *stats_find_span(const struct stats *stats, struct str name);
