/* stats.h - statistics per span name, instant name and counter, from one replay. One thread.
 *
 *	struct stats stats;
 *	int r = stats_collect(&stats, trace, filter);
 *	... stats.spans.items[0]->self_ns, durations_percentile(&...->durations, 99) ...
 *	stats_free(&stats);
 *
 * Memory follows the number of names, not of events. Tracks are borrowed from the trace; all else
 * outlives it. */
#pragma once
#include "analysis/durations.h"
#include "analysis/lexicon.h"
#include "trace/replay/replay.h"

#define STATS_SLOWEST 3

struct span_instance {
	const struct track *track;
	int64_t start_ns, dur_ns;
	bool cut_short;	 /* unfinished or truncated: it lasted at least this long */
	struct buf args; /* long values are cut */
};

/* All that bears one name, in any process and category. */
struct name_stats {
	struct str name;
	struct durations durations;
	int64_t self_ns;      /* the total, less the spans directly inside */
	int64_t recursive_ns; /* of the total: in spans inside another of this name */
	uint64_t cut_short, async, instants;
	struct span_instance slowest[STATS_SLOWEST]; /* slowest first; unused ones have no track */
};

struct name_list {
	struct name_stats **items;
	size_t len, capacity;
};

struct counter_stats {
	const struct track *track;
	uint64_t count;
	long double min, max, last, sum; /* wide enough to hold any 64-bit integer exactly */
};

struct stats {
	struct replay replay;
	/* By total time, largest first. What the kernel drew is kept apart from the programs' own.
	 */
	struct name_list spans, kernel_spans;
	struct name_list instants;		/* most frequent first */
	ARRAY(struct counter_stats *) counters; /* in order of their first value */
	uint64_t span_count;			/* in `spans` */
	uint64_t samples;			/* of call stacks */

	/* Private. */
	struct sink sink;
	struct lexicon names;
	struct name_list by_name, kernel_by_name;
	ARRAY(struct stats_track) tracks;
	int64_t budget;
};

/* `filter` may be NULL. Returns 0 or -errno; either way, free `stats` afterwards. */
int stats_collect(struct stats *stats, struct trace *trace, const struct filter *filter);
void stats_free(struct stats *stats);

/* Whether a BEGIN or END is of an interrupt or of a process's life, which no program wrote. */
static inline bool stats_is_kernel_span(const struct event *event)
{
	const struct track *track = event->track;

	return track->kind == TRACK_CPU ||
	       (track->kind == TRACK_ASYNC && str_equal(track->name, STR("process")) &&
		str_equal(event->site->category, STR("process")));
}

/* NULL if no program's span has this name. */
struct name_stats *stats_find_span(const struct stats *stats, struct str name);

/* Fills `instance` from a span's END, reusing its buffer. */
void stats_keep_instance(struct span_instance *instance, const struct event *end);
