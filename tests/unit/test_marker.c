#include "format/marker.h"
#include "format/systrace/line.h"
#include "unit.h"

#define assert_str(actual, expected)                                               \
	ck_assert_msg(str_equal(actual, str_from(expected)), "'%.*s' is not '%s'", \
		      STR_FORMAT(actual), expected)

static struct marker parsed(const char *payload)
{
	struct marker marker;

	ck_assert_msg(marker_parse(str_from(payload), &marker), "refused %s", payload);
	return marker;
}

START_TEST(each_dialect_gives_the_same_fields)
{
	static const struct {
		const char *payload;
		enum event_kind kind;
		const char *name, *category, *track;
		int64_t number;
	} cases[] = {
		{ "B|7|load a|b", EVENT_BEGIN, "load a|b", "", "" },
		{ "B|7|H:load a|b \r\n", EVENT_BEGIN, "load a|b", "", "" },
		{ "B|7|H:load a|b|I38|k=v", EVENT_BEGIN, "load a|b", "graphic", "" },
		{ "B|7|H:load|I62|@cat=db,k=v", EVENT_BEGIN, "load", "db", "" },
		{ "E|7", EVENT_END, "", "", "" },
		{ "E|7|", EVENT_END, "", "", "" },
		{ "E|7|I62", EVENT_END, "", "", "" },
		{ "S|7|up load|-3", EVENT_ASYNC_BEGIN, "up load", "", "", -3 },
		{ "S|7|H:up|5|load 3", EVENT_ASYNC_BEGIN, "up|5|load", "", "", 3 },
		{ "S|7|H:up 2|3|M0562||size=9", EVENT_ASYNC_BEGIN, "up 2", "app", "", 3 },
		{ "S|7|H:up|3|I62|io|@track=t", EVENT_ASYNC_BEGIN, "up", "io", "t", 3 },
		{ "F|7|H:up|3|I62", EVENT_ASYNC_END, "up", "app", "", 3 },
		{ "C|7|depth|4|queues", EVENT_COUNTER, "depth", "queues", "", 4 },
		{ "C|7|H:queue depth 4", EVENT_COUNTER, "queue depth", "", "", 4 },
		{ "C|7|H:d|-9223372036854775808|D23", EVENT_COUNTER, "d", "net", "", INT64_MIN },
		{ "G|7|gpu|draw|3", EVENT_ASYNC_BEGIN, "draw", "", "gpu", 3 },
		{ "H|7|gpu|draw|3", EVENT_ASYNC_END, "draw", "", "gpu", 3 },
		{ "H|7|gpu|3", EVENT_ASYNC_END, "", "", "gpu", 3 },
		{ "I|7|tick", EVENT_INSTANT, "tick", "", "" },
		{ "N|7|gpu|tick", EVENT_INSTANT, "tick", "", "gpu" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct marker marker = parsed(cases[i].payload);

		ck_assert_int_eq(marker.kind, cases[i].kind);
		ck_assert_int_eq(marker.pid, 7);
		assert_str(marker.name, cases[i].name);
		assert_str(marker.category, cases[i].category);
		assert_str(marker.track, cases[i].track);
		ck_assert_int_eq(marker.integer, cases[i].number);
	}
	ck_assert_int_eq(parsed("E").pid, 0);
	ck_assert_int_eq(parsed("B|7|H:a|D62").level, LEVEL_DEBUG);
	ck_assert_int_eq(parsed("B|7|H:a|M62").level, LEVEL_COMMERCIAL);
	ck_assert(parsed("C|7|load|0.25").is_real);
	ck_assert_double_eq(parsed("C|7|load|0.25").real, 0.25);
}
END_TEST

START_TEST(other_text_is_no_marker)
{
	static const char *const texts[] = {
		"",	      "hello",	      "B",
		"B|",	      "B|x|name",     "B|7",
		"Ex",	      "E|7x",	      "S|7|name",
		"S|7|name|x", "S|7|name|1.5", "C|7|name|nan",
		"C|7|name|",  "X|7|name|1",   "B|9999999999|name",
	};
	struct marker marker;

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		ck_assert_msg(!marker_parse(str_from(texts[i]), &marker), "took %s", texts[i]);
}
END_TEST

START_TEST(both_ends_of_a_chain_call_share_a_flow)
{
	struct marker client = parsed("B|1|H:[a1b2c,3f,0]#C##call|I62");
	struct marker server = parsed("B|2|H:[a1b2c,3f,0]#S##serve ");
	struct marker other = parsed("B|2|H:[10000000000000002,40,3f]#inner");

	assert_str(client.name, "call");
	assert_str(server.name, "serve");
	ck_assert_int_eq(client.role, MARKER_ROLE_CLIENT);
	ck_assert_int_eq(server.role, MARKER_ROLE_SERVER);
	ck_assert_int_eq(other.role, MARKER_ROLE_NONE);
	ck_assert_mem_eq(&other.chain, (&(struct chain){ 1, 2, 0x40, 0x3f }), sizeof(other.chain));
	ck_assert_uint_eq(marker_flow_id(&client.chain), marker_flow_id(&server.chain));
	ck_assert_uint_ne(marker_flow_id(&client.chain), marker_flow_id(&other.chain));
	ck_assert(!parsed("B|1|H:[a,b]#name").has_chain);
}
END_TEST

START_TEST(arguments_are_typed_only_where_nothing_is_lost)
{
	static const struct {
		const char *key, *text;
		enum arg_type type;
	} expected[] = {
		{ "args", "free text", ARG_TEXT }, { "n", "-12", ARG_INT },
		{ "list", "a,b", ARG_TEXT },	   { "big", "18446744073709551615", ARG_UINT },
		{ "zip", "007", ARG_TEXT },	   { "version", "1.10", ARG_TEXT },
		{ "r", "0.5", ARG_REAL },	   { "ok", "true", ARG_BOOL },
		{ "url", "x?y=1|2", ARG_TEXT },	   { "trace_tag", "3062", ARG_TEXT },
	};
	struct marker marker =
		parsed("B|1|H:a|I3062|free text,n=-12,list=a,b, big=18446744073709551615,"
		       "zip=007,version=1.10,r=0.5,ok=true,url=x?y=1|2");
	struct arg arg;

	for (size_t i = 0; i < COUNT_OF(expected); i++) {
		ck_assert(marker_next_arg(&marker, &arg));
		assert_str(arg.key, expected[i].key);
		assert_str(arg.text, expected[i].text);
		ck_assert_int_eq(arg.type, expected[i].type);
	}
	ck_assert(!marker_next_arg(&marker, &arg));
}
END_TEST

START_TEST(a_line_may_lack_its_optional_columns)
{
	static const char *const texts[] = {
		"  a-b [2]-12  (   10) [003] d..2.  5.25: ev: x",
		"a-b [2]-12 (-----) [003] .... 5.250000000: ev: x",
		"a-b [2]-12    [003]  5.2500000009: ev: x",
	};
	struct line line;

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		ck_assert(line_parse(str_from(texts[i]), &line));
		assert_str(line.comm, "a-b [2]");
		assert_str(line.event, "ev");
		assert_str(line.payload, "x");
		ck_assert_int_eq(line.tid, 12);
		ck_assert_int_eq(line.tgid, i ? 0 : 10);
		ck_assert_int_eq(line.cpu, 3);
		ck_assert_int_eq(line.ts_ns, 5250000000);
	}
}
END_TEST

/* Appends random, escaped text to `line`, and leaves the original in `text`. */
static void add_random(struct buf *line, struct buf *text, enum line_place place, uint64_t *seed)
{
	static const char *const pieces[] = {
		"|",	"I62",		 ",", "=", " ", "\n", "\\", "x7c", "a", "\xff", "é",
		"@cat", "-1 [0] 1.0: e:"
	};

	text->len = 0;
	for (uint64_t n = 1 + unit_random(seed, 6); n; n--)
		buf_printf(text, "%s", pieces[unit_random(seed, COUNT_OF(pieces))]);
	line_escape(line, buf_str(text), place);
}

START_TEST(escaped_text_stays_in_its_field)
{
	struct buf text = { 0 }, scratch = { 0 }, fields[4] = { 0 };
	struct marker marker;
	struct line line;
	struct arg arg;

	for (uint64_t seed = 0; seed < 100000;) {
		text.len = 0;
		add_random(&text, &fields[0], LINE_COMM, &seed);
		buf_printf(&text, "-5 (5) [000] .... 2.0: tracing_mark_write: B|5|H:");
		add_random(&text, &fields[1], LINE_NAME, &seed);
		buf_printf(&text, "|I62|");
		add_random(&text, &fields[2], LINE_KEY, &seed);
		buf_printf(&text, "=");
		add_random(&text, &fields[3], LINE_VALUE, &seed);

		bool same = !strchr(buf_text(&text), '\n') && line_parse(buf_str(&text), &line) &&
			    marker_parse(line.payload, &marker) && marker_next_arg(&marker, &arg);
		for (size_t i = 0; same && i < COUNT_OF(fields); i++) {
			struct str found[] = { line.comm, marker.name, arg.key, arg.text };

			same = str_equal(line_unescape(&scratch, found[i]), buf_str(&fields[i]));
		}
		ck_assert_msg(same, "%s", buf_text(&text));
	}
	for (size_t i = 0; i < COUNT_OF(fields); i++)
		buf_free(&fields[i]);
	buf_free(&text);
	buf_free(&scratch);
}
END_TEST

UNIT_SUITE(marker, each_dialect_gives_the_same_fields, other_text_is_no_marker,
	   both_ends_of_a_chain_call_share_a_flow, arguments_are_typed_only_where_nothing_is_lost,
	   a_line_may_lack_its_optional_columns, escaped_text_stays_in_its_field)
