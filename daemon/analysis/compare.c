#include "analysis/compare.h"

#include <math.h>

#define Z_99 2.576

/* One end of a percentile's confidence interval: `side` is -1 or 1. */
static int64_t bound(struct durations *durations, unsigned percentile, int side)
{
	double share = percentile / 100.0, count = (double)durations->count;
	double spread = Z_99 * sqrt(count * share * (1 - share));

	return durations_at_rank(durations, (int64_t)ceil(count * share + side * spread));
}

static bool grew(struct durations *from, struct durations *to, unsigned percentile,
		 struct tolerance tolerance)
{
	int64_t from_ns = durations_percentile(from, percentile);
	int64_t growth_ns = durations_percentile(to, percentile) - from_ns;

	if (percentile > 50 && MIN(from->count, to->count) < COMPARE_TAIL_COUNT_MIN)
		return false;
	return growth_ns > tolerance.ns &&
	       (double)growth_ns > (double)from_ns * tolerance.percent / 100 &&
	       bound(to, percentile, -1) > bound(from, percentile, 1);
}

/* The first percentile that grew, or 0. */
static unsigned find_growth(struct name_stats *from, struct name_stats *to,
			    struct tolerance tolerance)
{
	if (grew(&from->durations, &to->durations, 50, tolerance))
		return 50;
	return grew(&from->durations, &to->durations, 99, tolerance) ? 99 : 0;
}

static struct change judge(struct name_stats *before, struct name_stats *after,
			   struct tolerance tolerance)
{
	if (!after)
		return (struct change){ before->name, before, NULL, VERDICT_REMOVED, 50 };

	unsigned percentile = find_growth(before, after, tolerance);
	if (percentile)
		return (struct change){ before->name, before, after, VERDICT_SLOWER, percentile };
	percentile = find_growth(after, before, tolerance);
	if (percentile)
		return (struct change){ before->name, before, after, VERDICT_FASTER, percentile };
	return (struct change){ before->name, before, after, VERDICT_SAME, 50 };
}

static int64_t weight(const struct change *change)
{
	return llabs((change->after ? change->after->durations.total_ns : 0) -
		     (change->before ? change->before->durations.total_ns : 0));
}

static int by_importance(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->verdict != b->verdict)
		return (int)a->verdict - (int)b->verdict;

	int order = durations_compare(weight(a), weight(b));
	return order ? order : lexicon_compare(a->name, b->name);
}

struct comparison compare_stats(const struct stats *before, const struct stats *after,
				struct tolerance tolerance)
{
	struct comparison result = { 0 };

	for (size_t i = 0; i < before->spans.len; i++) {
		struct name_stats *span = before->spans.items[i];

		ARRAY_PUSH(result.changes,
			   judge(span, stats_find_span(after, span->name), tolerance));
	}
	for (size_t i = 0; i < after->spans.len; i++) {
		struct name_stats *span = after->spans.items[i];

		if (!stats_find_span(before, span->name))
			ARRAY_PUSH(result.changes,
				   (struct change){ span->name, NULL, span, VERDICT_ADDED, 50 });
	}
	for (size_t i = 0; i < result.changes.len; i++)
		result.counts[result.changes.items[i].verdict]++;
	if (result.changes.len)
		qsort(result.changes.items, result.changes.len, sizeof(struct change),
		      by_importance);
	return result;
}
