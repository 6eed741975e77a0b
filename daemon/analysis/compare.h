/* compare.h - decides which span names got slower or faster between two traces. One thread.
 * A change counts only if it is large enough to matter and too large to be chance: the 99%
 * confidence intervals of the two percentiles, taken from their order statistics, must not meet. */
#pragma once
#include "analysis/stats.h"

#define COMPARE_TAIL_COUNT_MIN 100 /* fewer spans have no 99th percentile to speak of */

/* The gravest first. */
enum verdict {
	VERDICT_SLOWER,
	VERDICT_FASTER,
	VERDICT_ADDED,
	VERDICT_REMOVED,
	VERDICT_SAME,
	VERDICT_COUNT
};

/* The least change that matters: both must be passed. */
struct tolerance {
	double percent;
	int64_t ns;
};

struct change {
	struct str name;
	struct name_stats *before, *after; /* borrowed; one may be NULL */
	enum verdict verdict;
	unsigned percentile; /* 50 or 99: the one that the verdict rests on */
	int64_t weight_ns;   /* how much the total changed */
};

struct comparison {
	ARRAY(struct change) changes; /* by verdict, then by the change in total time; free it */
	size_t counts[VERDICT_COUNT];
};

/* Names that stayed the same are counted, but listed only with `lists_same`. */
struct comparison compare_stats(const struct stats *before, const struct stats *after,
				struct tolerance tolerance, bool lists_same);
