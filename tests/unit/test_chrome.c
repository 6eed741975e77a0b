#include <math.h>

#include "format/chrome/parse.h"
#include "format/chrome/print.h"
#include "unit.h"

START_TEST(times_survive_printing_and_parsing)
{
	struct buf text = { 0 }, expected = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 2000; i++) {
		uint64_t ns = unit_random(&seed, UINT64_C(1) << (1 + i % 61));
		int64_t back;

		text.len = expected.len = 0;
		chrome_add_time(&text, ns);
		buf_printf(&expected, "%llu.%03u", (unsigned long long)ns / 1000,
			   (unsigned)(ns % 1000));
		ck_assert_str_eq(buf_text(&text), buf_text(&expected));
		ck_assert(chrome_parse_time(buf_str(&text), &back) && back == (int64_t)ns);
	}
	buf_free(&text);
	buf_free(&expected);
}
END_TEST

START_TEST(reals_survive_printing_and_parsing)
{
	struct buf text = { 0 };
	uint64_t seed = 2;

	for (int i = 0; i < 6000; i++) {
		struct arg arg = { .type = ARG_REAL, .bits = unit_random(&seed, UINT64_MAX) }, back;

		if (i % 2)
			arg.real = (double)(arg.integer >> i % 64) / pow(10, i % 9);
		if (isnan(arg.real))
			continue;
		text.len = 0;
		chrome_add_value(&text, &arg);
		ck_assert(chrome_parse_number(buf_str(&text), &back) && back.type == ARG_REAL);
		ck_assert(back.bits == arg.bits && strtod(buf_text(&text), NULL) == arg.real);
	}
	buf_free(&text);
}
END_TEST

START_TEST(a_line_gives_its_fields)
{
	struct chrome_parser *parser = chrome_parser_new();
	const struct chrome_fields *fields = chrome_parse_line(
		parser,
		STR("{\"ph\":\"X\",\"name\":\"a\\tb\",\"tid\":\"io\",\"pid\":\"12\",\"ts\":1.0015,"
		    "\"odd\":{\"ts\":9},\"args\":{\"o\":{\"l\": [1, \"x\"]}}},\r\n"));
	struct arg arg;

	ck_assert(fields && fields->phase == 'X' && str_equal(fields->name, STR("a\tb")));
	ck_assert(fields->pid.number == 12 && str_equal(fields->tid.text, STR("io")));
	ck_assert(fields->ts_ns == 1002 && !fields->has_dur);
	ck_assert(args_find(fields->args, STR("o"), &arg) && arg.type == ARG_JSON);
	ck_assert(str_equal(arg.text, STR("{\"l\":[1,\"x\"]}")));
	chrome_parser_free(parser);
}
END_TEST

START_TEST(a_bad_line_does_not_spoil_the_next)
{
	static const char *const lines[] = { "",	 "{",	      "{\"a\":\"}",
					     "{}{}",	 "[{}]",      "{} \"open}",
					     "{\"a\":}", "{\"a\":{}", "{\"a\"}" };
	struct chrome_parser *parser = chrome_parser_new();

	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		ck_assert_msg(!chrome_parse_line(parser, str_from(lines[i])), "%s", lines[i]);

		const struct chrome_fields *next =
			chrome_parse_line(parser, STR("{\"ph\":\"i\",\"ts\":2}"));
		ck_assert(next && next->phase == 'i' && next->ts_ns == 2000);
	}
	chrome_parser_free(parser);
}
END_TEST

UNIT_SUITE(chrome, times_survive_printing_and_parsing, reals_survive_printing_and_parsing,
	   a_line_gives_its_fields, a_bad_line_does_not_spoil_the_next)
