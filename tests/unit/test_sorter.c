#include <errno.h>

#include "trace/sorter.h"
#include "unit.h"

struct sample {
	int64_t key;
	uint64_t rank;
	size_t len;
};

enum shape {
	SHAPE_SORTED,
	SHAPE_NEARLY,
	SHAPE_REVERSED,
	SHAPE_TIES,
	SHAPE_WIDE,
	SHAPE_COUNT
};

static struct sample sample_of(enum shape shape, uint64_t n)
{
	uint64_t noise = map_mix(n + 1);
	const uint64_t keys[] = { n / 3, n + noise % 50, -n, noise % 7, noise };
	size_t len = sizeof(n) + (n % 100000 == 7 ? 300000 : noise % 5);

	return (struct sample){ (int64_t)keys[shape], shape ? (noise >> 40) % 3 - 1 : 0, len };
}

static int fill(struct sorter *sorter, enum shape shape, uint64_t count)
{
	static char bytes[400000];
	int r = 0;

	sorter_init(sorter);
	for (uint64_t n = 0; n < count && !r; n++) {
		struct sample sample = sample_of(shape, n);

		memcpy(bytes, &n, sizeof(n));
		r = sorter_add(sorter, sample.key, sample.rank, (struct str){ bytes, sample.len });
	}
	return r;
}

static void check_order(struct sorter *sorter, enum shape shape, uint64_t count)
{
	struct sample last = { INT64_MIN };
	const struct sorter_record *record;
	uint64_t seen = 0, last_n = 0, n;

	ck_assert_int_eq(sorter_open(sorter), 0);
	for (; sorter_next(sorter, &record) > 0; seen++, last_n = n) {
		memcpy(&n, record->bytes.text, sizeof(n));

		struct sample own = sample_of(shape, n);
		bool later = own.key != last.key     ? own.key > last.key
			     : own.rank != last.rank ? own.rank > last.rank
						     : n > last_n;

		if (!later || own.key != record->key || own.rank != record->rank ||
		    own.len != record->bytes.len)
			ck_abort_msg("shape %d, record %zu", shape, (size_t)seen);
		last = own;
	}
	ck_assert_uint_eq(seen, count);
}

START_TEST(the_sort_is_stable_in_memory_and_on_disk)
{
	const uint64_t counts[] = { 0, 1, 1000, 2 * SORTER_BUFFER_RECORDS + 5 };

	for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
		for (size_t i = 0; i < COUNT_OF(counts); i++) {
			struct sorter sorter;

			ck_assert_int_eq(fill(&sorter, shape, counts[i]), 0);
			check_order(&sorter, shape, counts[i]);
			check_order(&sorter, shape, counts[i]);
			if (shape == SHAPE_SORTED)
				ck_assert_uint_le(sorter.runs.len, 1);
			sorter_free(&sorter);
		}
	}
}
END_TEST

START_TEST(a_scratch_file_that_fails_is_an_error_and_stays_one)
{
	struct sorter sorter;

	setenv("TMPDIR", "/nonexistent", 1);
	ck_assert_int_eq(fill(&sorter, SHAPE_SORTED, SORTER_BUFFER_RECORDS), -ENOENT);
	unsetenv("TMPDIR");
	ck_assert_int_eq(sorter_open(&sorter), -ENOENT);
	sorter_free(&sorter);
}
END_TEST

UNIT_SUITE(sorter, the_sort_is_stable_in_memory_and_on_disk,
	   a_scratch_file_that_fails_is_an_error_and_stays_one)
