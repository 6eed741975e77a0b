#include <errno.h>
#include <poll.h>
#include <unistd.h>
#include <weft_filter.h>

#include "base/errand.h"
#include "base/finder.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "unit.h"

START_TEST(sizes_and_durations_parse_as_people_type_them)
{
	static const char *const sizes[] = { "64M", "64MB", "64MiB", "64m", " 64 mb", "65536k" };
	int64_t value;

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		ck_assert_int_eq(units_parse_size(sizes[i], &value), 0);
		ck_assert_int_eq(value, 64 * MIB);
	}
	ck_assert_int_eq(units_parse_duration("1.5S", &value), 0);
	ck_assert_int_eq(value, 1500 * NS_PER_MS);
	ck_assert_int_eq(units_parse_duration("5", &value), -EINVAL);
	ck_assert_int_eq(units_parse_duration("-5s", &value), -EINVAL);
	ck_assert_int_eq(units_parse_size("1e3", &value), -EINVAL);
	ck_assert_int_eq(units_parse_size("99999999999T", &value), -ERANGE);
}
END_TEST

START_TEST(a_finder_gives_every_number_of_a_hash_and_no_other)
{
	struct finder finder = { 0 };

	/* The highest hashes make searches wrap around the table's end. */
	for (uint32_t i = 1; i <= 1000; i++)
		finder_add(&finder, ~(i % 10), i);
	for (uint32_t rest = 0; rest <= 10; rest++) {
		int found = 0, wrong = 0;

		finder_for_each (number, &finder, ~rest) {
			found++;
			wrong += number % 10 != rest;
		}
		ck_assert_int_eq(found, rest < 10 ? 100 : 0);
		ck_assert_int_eq(wrong, 0);
	}
	finder_free(&finder);
}
END_TEST

START_TEST(map_agrees_with_an_array)
{
	static char present[512];
	struct map map = { 0 };
	uint64_t seed = 1;
	int wrong = 0;

	for (int i = 0; i < 100000; i++) {
		uint64_t key = unit_random(&seed, sizeof(present));

		wrong += map_get(&map, key, 7) != (present[key] ? &present[key] : NULL);
		present[key] = (char)unit_random(&seed, 2);
		if (present[key])
			map_put(&map, key, 7, &present[key]);
		else
			map_remove(&map, key, 7);
	}
	ck_assert_int_eq(wrong, 0);
	map_free(&map);
}
END_TEST

START_TEST(untrusted_text_stays_text)
{
	struct buf clean = { 0 };

	ck_assert_str_eq(TEXT_SAFE(STR("é\033[2J\xff\xc2\x9b")), "é\\x1b[2J\\xff\\xc2\\x9b");
	text_add_utf8(&clean, STR("a\0é\xc0\x80"));
	ck_assert_str_eq(buf_text(&clean),
			 "a" TEXT_REPLACEMENT "é" TEXT_REPLACEMENT TEXT_REPLACEMENT);
	buf_free(&clean);
}
END_TEST

START_TEST(wide_integers_survive_json)
{
	cJSON *object = cJSON_CreateObject();

	json_add_wide(object, "t", INT64_MAX);
	char *text = cJSON_PrintUnformatted(object);
	cJSON *parsed = cJSON_Parse(text);
	ck_assert_int_eq(json_get_int(parsed, "t", 0), INT64_MAX);
	cJSON_Delete(parsed);
	cJSON_free(text);
	cJSON_Delete(object);
}
END_TEST

static bool allows(const char *filter, const char *category)
{
	return filter_allows(filter, category, strlen(category));
}

START_TEST(the_last_matching_pattern_decides)
{
	ck_assert(allows("", "db"));
	ck_assert(allows("DB, net*,-net.verbose", "db"));
	ck_assert(allows("db, net* ,-net.verbose", "net.io"));
	ck_assert(!allows("db,net*,-net.verbose", "net.verbose"));
	ck_assert(!allows("db,net*", "dbx"));
	ck_assert(allows("-db", "net"));
	ck_assert(!allows("-*", "net"));
}
END_TEST

START_TEST(a_read_that_blocks_is_left_behind_and_later_ones_work)
{
	struct buf text = { 0 };
	int ends[2];

	ck_assert_int_eq(pipe(ends), 0);

	char *path = mem_printf("/proc/self/fd/%d", ends[0]);
	ck_assert_int_eq(errand_load(path, 64, &text, NS_PER_MS), -ETIMEDOUT);
	ck_assert_uint_eq(text.len, 0);
	ck_assert_int_eq(errand_load("/proc/self/comm", 64, &text, 60 * NS_PER_S), 0);
	ck_assert_uint_gt(text.len, 0);

	/* More than its limit ends the first read, which then closes the pipe's last reading end.
	 */
	ck_assert_int_eq(write(ends[1], (char[65]){ 0 }, 65), 65);
	while (poll(&(struct pollfd){ ends[0], POLLIN }, 1, 0))
		usleep(1000);
	close(ends[0]);
	ck_assert_int_eq(poll(&(struct pollfd){ ends[1] }, 1, -1), 1);
	close(ends[1]);
	buf_free(&text);
	free(path);
}
END_TEST

UNIT_SUITE(base, a_read_that_blocks_is_left_behind_and_later_ones_work,
	   sizes_and_durations_parse_as_people_type_them, map_agrees_with_an_array,
	   a_finder_gives_every_number_of_a_hash_and_no_other, untrusted_text_stays_text,
	   wide_integers_survive_json, the_last_matching_pattern_decides)
