#include "analysis/durations.h"

#include "base/map.h"
#include "trace/packing.h"

enum {
	STEP_BITS = 6,
	STEPS = 1 << STEP_BITS /* buckets per power of two */
};

static uint32_t bucket_of(int64_t ns)
{
	unsigned shift = MAX(durations_octave(ns), STEP_BITS) - STEP_BITS;

	return shift * STEPS + (uint32_t)(ns >> shift);
}

static int64_t middle_of(uint32_t bucket)
{
	unsigned shift = MAX(bucket / STEPS, 1) - 1;

	return ((int64_t)(bucket - shift * STEPS) << shift) + (INT64_C(1) << shift) / 2;
}

/* New counts for the whole powers of two that span the minimum and the maximum. */
static void allocate_buckets(struct durations *durations)
{
	durations->first_bucket = bucket_of(durations->min_ns) / STEPS * STEPS;
	durations->len =
		(bucket_of(durations->max_ns) / STEPS + 1) * STEPS - durations->first_bucket;
	durations->counts = mem_zero(durations->len * sizeof(*durations->counts));
	durations->bucketed = true;
}

static __attribute__((noinline)) void widen_buckets(struct durations *durations)
{
	struct durations old = *durations;

	allocate_buckets(durations);
	memcpy(durations->counts + (old.first_bucket - durations->first_bucket), old.counts,
	       old.len * sizeof(*old.counts));
	free(old.counts);
}

static __attribute__((noinline)) void start_buckets(struct durations *durations, int64_t *budget)
{
	char *packed = durations->packed;
	const char *at = packed;

	allocate_buckets(durations);
	for (uint64_t i = 0; i < durations->count; i++)
		durations->counts[bucket_of((int64_t)unpack_number(&at)) -
				  durations->first_bucket]++;
	free(packed);
	*budget += (int64_t)durations->count;
}

static void keep_value(struct durations *durations, int64_t ns)
{
	if (UNLIKELY(durations->len + PACKED_MAX > durations->capacity)) {
		/* With malloc's own word, these come to powers of two. */
		durations->capacity = MAX(2 * durations->capacity + 8, 24);
		durations->packed = mem_resize(durations->packed, durations->capacity);
	}
	durations->len = pack_number(durations->packed + durations->len, ns) - durations->packed;
}

void durations_add(struct durations *durations, int64_t ns, int64_t *budget)
{
	durations->min_ns = durations->count ? MIN(durations->min_ns, ns) : ns;
	durations->max_ns = MAX(durations->max_ns, ns);
	durations->total_ns = durations_sum(durations->total_ns, ns);
	if (!durations->bucketed &&
	    durations->count >= (*budget > 0 ? DURATIONS_EXACT_MAX : DURATIONS_EXACT_MIN))
		start_buckets(durations, budget);
	durations->count++;
	if (!durations->bucketed) {
		--*budget;
		keep_value(durations, ns);
		return;
	}

	uint32_t bucket = bucket_of(ns);

	if (UNLIKELY(bucket - durations->first_bucket >= durations->len))
		widen_buckets(durations);
	durations->counts[bucket - durations->first_bucket]++;
}

void durations_free(struct durations *durations)
{
	free(durations->packed);
	*durations = (struct durations){ 0 };
}

/* Moves the values below `limit` to the front, with no branch to mispredict, and counts them. */
static size_t partition(int64_t *values, size_t count, uint64_t limit)
{
	size_t below = 0;

	for (size_t i = 0; i < count; i++) {
		int64_t value = values[i];

		values[i] = values[below];
		values[below] = value;
		below += (uint64_t)value < limit;
	}
	return below;
}

/* Quickselect: sorting millions of values for three percentiles would outlast the replay. */
int64_t durations_select(int64_t *values, size_t count, size_t rank)
{
	for (uint64_t seed = (uintptr_t)values;;) {
		uint64_t pivot = values[(map_mix(++seed) >> 32) * count >> 32];
		size_t below = partition(values, count, pivot);

		if (rank <= below) {
			count = below;
			continue;
		}
		below += partition(values + below, count - below, pivot + 1);
		if (rank <= below)
			return (int64_t)pivot;
		values += below;
		count -= below;
		rank -= below;
	}
}

static int64_t kept_at_rank(const struct durations *durations, size_t rank)
{
	int64_t few[DURATIONS_EXACT_MIN], *values = few;
	const char *at = durations->packed;

	if (durations->count > COUNT_OF(few))
		values = mem_resize(NULL, durations->count * sizeof(*values));
	for (uint64_t i = 0; i < durations->count; i++)
		values[i] = (int64_t)unpack_number(&at);

	int64_t ns = durations_select(values, durations->count, rank);

	if (values != few)
		free(values);
	return ns;
}

int64_t durations_at_rank(const struct durations *durations, int64_t rank)
{
	if (rank <= 1)
		return durations->min_ns;
	if ((uint64_t)rank >= durations->count)
		return durations->max_ns;
	if (!durations->bucketed)
		return kept_at_rank(durations, rank);

	uint32_t i = 0;
	while (rank > durations->counts[i])
		rank -= durations->counts[i++];

	int64_t ns = middle_of(durations->first_bucket + i);
	return MIN(MAX(ns, durations->min_ns), durations->max_ns);
}

int64_t durations_percentile(const struct durations *durations, unsigned percent)
{
	return durations_at_rank(durations, (durations->count * percent + 99) / 100);
}

void durations_histogram(const struct durations *durations, uint64_t counts[DURATIONS_OCTAVES])
{
	const char *at = durations->packed;

	memset(counts, 0, DURATIONS_OCTAVES * sizeof(*counts));
	if (durations->bucketed) {
		for (uint32_t i = 0; i < durations->len; i++)
			counts[durations_octave(middle_of(durations->first_bucket + i))] +=
				durations->counts[i];
	} else {
		for (uint64_t i = 0; i < durations->count; i++)
			counts[durations_octave((int64_t)unpack_number(&at))]++;
	}
}
