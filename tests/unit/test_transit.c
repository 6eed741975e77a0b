#include <inttypes.h>
#include <stdio.h>
#include <weft.h>

#include "unit.h"

#define IDS "0123456789abcdef00000000000000ff-fedcba9876543210"

static const char *passed_on(const char *traceparent)
{
	static char text[WEFT_TRACEPARENT_SIZE];

	weft_chain_to_traceparent(weft_chain_from_traceparent(traceparent), text);
	return text;
}

START_TEST(a_traceparent_goes_on_with_its_ids_and_its_sampling_decision)
{
	char text[WEFT_TRACEPARENT_SIZE];
	uint64_t seed = 1;

	for (unsigned i = 0; i < 1000; i++) {
		uint64_t high = map_mix(++seed), low = map_mix(++seed), span = map_mix(++seed);

		snprintf(text, sizeof(text), "00-%016" PRIx64 "%016" PRIx64 "-%016" PRIx64 "-0%u",
			 high, low, span, i % 2);
		ck_assert_str_eq(passed_on(text), text);
	}
}
END_TEST

START_TEST(a_traceparent_is_read_as_people_paste_it_and_as_later_versions_write_it)
{
	ck_assert_str_eq(passed_on(" 00-0123456789ABCDEF00000000000000FF-FEDCBA9876543210-01\r\n"),
			 "00-" IDS "-01");
	ck_assert_str_eq(passed_on("01-" IDS "-0a-more"), "00-" IDS "-00");
}
END_TEST

START_TEST(a_malformed_traceparent_is_none)
{
	static const char *const texts[] = {
		NULL,
		"",
		"00-" IDS,
		"00-" IDS "-01-more",
		"ff-" IDS "-01",
		"00-00000000000000000000000000000000-fedcba9876543210-01",
		"00-0123456789abcdef00000000000000ff-0000000000000000-01",
	};

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		ck_assert_str_eq(passed_on(texts[i]), "");
}
END_TEST

UNIT_SUITE(transit, a_traceparent_goes_on_with_its_ids_and_its_sampling_decision,
	   a_traceparent_is_read_as_people_paste_it_and_as_later_versions_write_it,
	   a_malformed_traceparent_is_none)
