#include "trace/replay/origins.h"
#include "unit.h"

static struct track track;
static struct source source;
static struct origins origins;

static void put(uint64_t id, uint64_t ordinal)
{
	origins_add(&origins, &source.input, &(struct event){ .track = &track, .id = id }, false)
		->ordinal = ordinal;
}

/* Returns the origin's ordinal, or 0. */
static uint64_t join(uint64_t id)
{
	const struct origin *origin = origins_join(&origins, &source.input, 0,
						   &(struct event){ .track = &track, .id = id }, 0);

	return origin ? origin->ordinal : 0;
}

static void finish(void)
{
	origins_free(&origins);
	origins = (struct origins){ 0 };
}

START_TEST(an_answer_joins_the_latest_origin_or_one_long_gone_joins_none)
{
	const uint64_t ids = 4 * (uint64_t)ORIGINS_RING;
	uint64_t *latest = mem_zero(ids * sizeof(*latest));
	uint64_t seed = 1, wrong = 0, forgotten = 0, unmatched = 0;
	bool *answered = mem_zero(ids);

	for (uint64_t ordinal = 1; ordinal < ids; ordinal++) {
		uint64_t id = unit_random(&seed, ordinal % 3 ? ids : 100);

		put(id, latest[id] = ordinal);
		answered[id] = false;
		unmatched++;
		id = ordinal % 2 ? id : unit_random(&seed, ids);

		uint64_t found = join(id);

		wrong += found != latest[id] && (found || ordinal - latest[id] < ORIGINS_RING / 2);
		forgotten += found != latest[id];
		unmatched -= found && !answered[id];
		answered[id] |= found;
	}
	ck_assert_uint_eq(wrong, 0);
	ck_assert_uint_gt(forgotten, 0);
	ck_assert_uint_eq(origins.unmatched, unmatched);
	free(latest);
	free(answered);
	finish();
}
END_TEST

START_TEST(slow_requests_outlast_any_number_of_quick_ones)
{
	const uint64_t slow = ORIGINS_SPARED - 1;
	uint64_t wrong = 0;

	for (uint64_t id = 1; id < 4 * (uint64_t)ORIGINS_RING; id++) {
		put(id, id);
		wrong += id > slow && join(id) != id;
	}
	for (uint64_t id = 1; id <= slow; id++)
		wrong += join(id) != id;
	ck_assert_uint_eq(wrong, 0);
	ck_assert_uint_eq(join(slow + 1), 0);
	ck_assert_uint_eq(origins.unmatched, 0);
	finish();
}
END_TEST

START_TEST(an_id_that_is_used_over_and_over_pushes_no_others_out)
{
	put(1, 1);
	ck_assert_uint_eq(join(1), 1);
	for (uint64_t ordinal = 2; ordinal < 2 * (uint64_t)ORIGINS_RING; ordinal++)
		put(2, ordinal);
	ck_assert_uint_eq(join(1), 1);
	finish();
}
END_TEST

UNIT_SUITE(origins, an_answer_joins_the_latest_origin_or_one_long_gone_joins_none,
	   slow_requests_outlast_any_number_of_quick_ones,
	   an_id_that_is_used_over_and_over_pushes_no_others_out)
