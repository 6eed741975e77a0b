#include "analysis/compare.h"

#include <math.h>

#define Z_99 2.576

/* One end of a percentile's confidence interval: `side` is -1 or 1. */
static int64_t bound(const struct durations *durations, unsigned percentile, int side)
{
	double share = percentile / 100.0, count = (double)durations->count;
	double spread = Z_99 * sqrt(count * share * (1 - share));

	return durations_at_rank(durations, (int64_t)ceil(count * share + side * spread));
}

static bool grew(const struct durations *from, int64_t from_ns, const struct durations *to,
		 int64_t to_ns, unsigned percentile, struct tolerance tolerance)
{
	return to_ns - from_ns > tolerance.ns &&
	       (double)(to_ns - from_ns) > (double)from_ns * tolerance.percent / 100 &&
	       bound(to, percentile, -1) > bound(from, percentile, 1);
}

static enum verdict judge_at(const struct durations *before, const struct durations *after,
			     unsigned percentile, struct tolerance tolerance)
{
	if (percentile > 50 && MIN(before->count, after->count) < COMPARE_TAIL_COUNT_MIN)
		return VERDICT_SAME;

	int64_t before_ns = durations_percentile(before, percentile);
	int64_t after_ns = durations_percentile(after, percentile);

	if (grew(before, before_ns, after, after_ns, percentile, tolerance))
		return VERDICT_SLOWER;
	return grew(after, after_ns, before, before_ns, percentile, tolerance) ? VERDICT_FASTER
									       : VERDICT_SAME;
}

static struct change judge(struct name_stats *before, struct name_stats *after,
			   struct tolerance tolerance)
{
	if (!after)
		return (struct change){ before->name, before, NULL, VERDICT_REMOVED, 50 };

	enum verdict median = judge_at(&before->durations, &after->durations, 50, tolerance);
	enum verdict tail = judge_at(&before->durations, &after->durations, 99, tolerance);

	return (struct change){ before->name, before, after, MIN(median, tail),
				tail < median ? 99 : 50 };
}

static int by_importance(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->verdict != b->verdict)
		return (int)a->verdict - (int)b->verdict;

	int order = durations_compare(a->weight_ns, b->weight_ns);
	return order ? order : lexicon_compare(a->name, b->name);
}

static void add_change(struct comparison *result, struct change change, bool lists_same)
{
	result->counts[change.verdict]++;
	change.weight_ns = llabs((change.after ? change.after->durations.total_ns : 0) -
				 (change.before ? change.before->durations.total_ns : 0));
	if (lists_same || change.verdict != VERDICT_SAME)
		ARRAY_PUSH(result->changes, change);
}

struct comparison compare_stats(const struct stats *before, const struct stats *after,
				struct tolerance tolerance, bool lists_same)
{
	struct comparison result = { 0 };

	for (size_t i = 0; i < before->spans.len; i++) {
		struct name_stats *span = before->spans.items[i];

		add_change(&result, judge(span, stats_find_span(after, span->name), tolerance),
			   lists_same);
	}
	for (size_t i = 0; i < after->spans.len; i++) {
		struct name_stats *span = after->spans.items[i];

		if (!stats_find_span(before, span->name))
			add_change(&result,
				   (struct change){ span->name, NULL, span, VERDICT_ADDED, 50 },
				   lists_same);
	}
	if (result.changes.len)
		qsort(result.changes.items, result.changes.len, sizeof(struct change),
		      by_importance);
	return result;
}
