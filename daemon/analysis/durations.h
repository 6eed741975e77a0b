/* durations.h - the distribution of one name's durations, in bounded memory. One thread.
 * It keeps every value while there are few, and answers exactly. After that it counts them in
 * 64 buckets per power of two, and a percentile is within 0.8% of the truth. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/mem.h"

#define DURATIONS_EXACT_MAX 131072	    /* values kept for one name, while the budget lasts */
#define DURATIONS_EXACT_MIN 256		    /* values kept whatever the budget */
#define DURATIONS_BUDGET (INT64_C(8) << 20) /* values kept for all names together */
#define DURATIONS_OCTAVES 64

/* All zeros is an empty distribution. */
struct durations {
	uint64_t count;
	int64_t total_ns, min_ns, max_ns;

	union {
		char *packed;	 /* the values, in as few bytes as each needs */
		int64_t *counts; /* once `bucketed`: of the buckets from `first_bucket` on */
	};
	uint32_t len, capacity, first_bucket;
	bool bucketed;
};

/* A sum of durations stops at the largest value instead of wrapping. */
static inline int64_t durations_sum(int64_t a, int64_t b)
{
	int64_t sum;

	return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

/* For qsort(): the longer one first. */
static inline int durations_compare(int64_t a, int64_t b)
{
	return (a < b) - (a > b);
}

/* `ns` is not negative. `*budget` starts at DURATIONS_BUDGET. */
void durations_add(struct durations *durations, int64_t ns, int64_t *budget);
void durations_free(struct durations *durations);

/* Asks the cache for the place where the next value will go. */
static inline void durations_prefetch(const struct durations *durations)
{
	if (durations->count && !durations->bucketed)
		__builtin_prefetch(durations->packed + durations->len);
}

/* The `rank`th shortest, from 1; a rank out of range gives the nearer end. */
int64_t durations_at_rank(const struct durations *durations, int64_t rank);
/* By nearest rank: the shortest duration that `percent` of them do not exceed. */
int64_t durations_percentile(const struct durations *durations, unsigned percent);

/* The `rank`th least, from 1, of values that are not negative. It shuffles them. */
int64_t durations_select(int64_t *values, size_t count, size_t rank);

/* counts[i] becomes the exact number of durations in [2^i, 2^(i+1)) ns; counts[0] has 0 ns too. */
void durations_histogram(const struct durations *durations, uint64_t counts[DURATIONS_OCTAVES]);

static inline unsigned durations_octave(int64_t ns)
{
	return 63 - __builtin_clzll((uint64_t)ns | 1);
}
