#include "analysis/durations.h"

#include <string.h>

#include "base/map.h"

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
	durations->capacity =
		(bucket_of(durations->max_ns) / STEPS + 1) * STEPS - durations->first_bucket;
	durations->slots = mem_zero(durations->capacity * sizeof(int64_t));
	durations->bucketed = true;
}

static void count_in_bucket(struct durations *durations, int64_t ns)
{
	uint32_t bucket = bucket_of(ns);

	if (UNLIKELY(bucket - durations->first_bucket >= durations->capacity)) {
		struct durations old = *durations;

		allocate_buckets(durations);
		memcpy(durations->slots + (old.first_bucket - durations->first_bucket), old.slots,
		       old.capacity * sizeof(int64_t));
		free(old.slots);
	}
	durations->slots[bucket - durations->first_bucket]++;
}

static void make_room(struct durations *durations, int64_t *budget)
{
	struct durations old = *durations;

	if (old.capacity < DURATIONS_EXACT_MIN ||
	    (old.capacity < DURATIONS_EXACT_MAX && *budget >= old.capacity)) {
		durations->capacity = MAX(2 * old.capacity, 2);
		durations->slots = mem_resize(old.slots, durations->capacity * sizeof(int64_t));
		*budget -= durations->capacity - old.capacity;
		return;
	}
	allocate_buckets(durations);
	for (uint64_t i = 0; i < old.count; i++)
		count_in_bucket(durations, old.slots[i]);
	free(old.slots);
	*budget += old.capacity;
}

void durations_add(struct durations *durations, int64_t ns, int64_t *budget)
{
	durations->min_ns = durations->count ? MIN(durations->min_ns, ns) : ns;
	durations->max_ns = MAX(durations->max_ns, ns);
	durations->total_ns = durations_sum(durations->total_ns, ns);
	if (!durations->bucketed && durations->count == durations->capacity)
		make_room(durations, budget);
	if (durations->bucketed)
		count_in_bucket(durations, ns);
	else
		durations->slots[durations->count] = ns;
	durations->count++;
}

void durations_free(struct durations *durations)
{
	free(durations->slots);
	*durations = (struct durations){ 0 };
}

/* Quickselect: sorting millions of values for three percentiles would outlast the replay. */
static int64_t select_value(int64_t *values, int64_t count, int64_t wanted)
{
	uint64_t seed = (uintptr_t)values;

	for (int64_t low = 0, high = count - 1; low < high;) {
		int64_t pivot = values[low + map_mix(++seed) % (high - low + 1)];
		int64_t i = low, j = high;

		while (i <= j) {
			while (values[i] < pivot)
				i++;
			while (values[j] > pivot)
				j--;
			if (i <= j) {
				int64_t value = values[i];

				values[i++] = values[j];
				values[j--] = value;
			}
		}
		if (j < wanted)
			low = i;
		if (wanted < i)
			high = j;
	}
	return values[wanted];
}

int64_t durations_at_rank(struct durations *durations, int64_t rank)
{
	if (rank <= 1)
		return durations->min_ns;
	if ((uint64_t)rank >= durations->count)
		return durations->max_ns;
	if (!durations->bucketed)
		return select_value(durations->slots, durations->count, rank - 1);

	uint32_t i = 0;
	while (rank > durations->slots[i])
		rank -= durations->slots[i++];

	int64_t ns = middle_of(durations->first_bucket + i);
	return MIN(MAX(ns, durations->min_ns), durations->max_ns);
}

int64_t durations_percentile(struct durations *durations, unsigned percent)
{
	return durations_at_rank(durations, (durations->count * percent + 99) / 100);
}

void durations_histogram(const struct durations *durations, uint64_t counts[DURATIONS_OCTAVES])
{
	memset(counts, 0, DURATIONS_OCTAVES * sizeof(*counts));
	if (durations->bucketed) {
		for (uint32_t i = 0; i < durations->capacity; i++)
			counts[durations_octave(middle_of(durations->first_bucket + i))] +=
				durations->slots[i];
	} else {
		for (uint64_t i = 0; i < durations->count; i++)
			counts[durations_octave(durations->slots[i])]++;
	}
}
