#include <errno.h>

#include "base/units.h"
#include "base/when.h"
#include "unit.h"

#define NOW_S INT64_C(1700049600) /* 2023-11-15 12:00 UTC, 14:00 in the test's zone */
#define HOUR_MS INT64_C(3600000)

static int parse(const char *text, int64_t near_s, int64_t *after_now_ms)
{
	int64_t unix_ns = 0;

	setenv("TZ", "EAST-2", 1);
	tzset();

	int r = when_parse(text, NOW_S * NS_PER_S, near_s * NS_PER_S, &unix_ns);
	*after_now_ms = (unix_ns - NOW_S * NS_PER_S) / NS_PER_MS;
	return r;
}

START_TEST(times_are_taken_as_people_type_them)
{
	static const struct {
		const char *text;
		int64_t after_now_ms;
	} cases[] = {
		{ "now", 0 },
		{ " 5m ago ", -300000 },
		{ "5 Minutes Ago", -300000 },
		{ "-500ms", -500 },
		{ "2h", -2 * HOUR_MS },
		{ "+30s", 30000 },
		{ "14:01", 60000 },
		{ "14:00:01.25", 1250 },
		{ "3pm", HOUR_MS },
		{ "1:30 PM", -HOUR_MS / 2 },
		{ "12:00 utc", 0 },
		{ "today", -14 * HOUR_MS },
		{ "Yesterday 23:00", -15 * HOUR_MS },
		{ "2023-11-15", -14 * HOUR_MS },
		{ "2023/11/16 14:00", 24 * HOUR_MS },
		{ "2023-11-15T13:00:00,5+01:00", 500 },
		{ "2023-11-15t12:00:02z", 2000 },
		{ "@1700049601.5", 1500 },
		{ "1700049599", -1000 },
	};
	int64_t ms;

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		ck_assert_msg(!parse(cases[i].text, NOW_S, &ms) && ms == cases[i].after_now_ms,
			      "%s", cases[i].text);
}
END_TEST

START_TEST(a_time_with_no_date_falls_on_the_nearest_day)
{
	int64_t ms;

	/* Seen from 00:10 a week earlier, 23:50 is the evening before. */
	ck_assert_int_eq(parse("23:50", NOW_S - INT64_C(7) * 86400 - 49800, &ms), 0);
	ck_assert_int_eq(ms, -(7 * 24 + 14) * HOUR_MS - 600000);
}
END_TEST

START_TEST(what_is_no_time_is_refused)
{
	static const char *const cases[] = { "",	   "soon",	"25:00",
					     "14",	   "0 ago x",	"2023-02-30",
					     "01/02/2023", "14:00 CET", "9999-01-01" };
	int64_t ms;

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		ck_assert_msg(parse(cases[i], NOW_S, &ms) == -EINVAL, "%s", cases[i]);
}
END_TEST

UNIT_SUITE(when, times_are_taken_as_people_type_them, a_time_with_no_date_falls_on_the_nearest_day,
	   what_is_no_time_is_refused)
