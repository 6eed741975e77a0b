#include "format/systrace/line.h"

#include "base/text.h"
#include "base/units.h"
#include "format/scan.h"
#include "trace/event.h"

enum {
	FLAGS_MAX = 8,
	STATE_DEAD = 0x10,
	STATE_PREEMPTED = 0x100,
};

static const char state_letters[] = "SDTtXZPI"; /* one a bit, from the lowest */

/* Takes the digits that end `s`. */
static bool take_last_id(struct str *s, int32_t *id)
{
	size_t end = s->len;

	while (s->len && scan_is_digit(s->text[s->len - 1]))
		s->len--;
	return scan_id(&(struct str){ s->text + s->len, end - s->len }, id);
}

static size_t take_last_run(struct str *s, char c)
{
	size_t end = s->len;

	while (s->len && s->text[s->len - 1] == c)
		s->len--;
	return end - s->len;
}

/* "comm-tid (tgid) ", read backwards because the comm may hold anything. */
static bool parse_task(struct str s, struct line *line)
{
	line->tgid = 0;
	take_last_run(&s, ' ');
	if (take_last_run(&s, ')')) {
		if (!take_last_run(&s, '-') && !take_last_id(&s, &line->tgid))
			return false;
		take_last_run(&s, ' ');
		if (!take_last_run(&s, '('))
			return false;
		take_last_run(&s, ' ');
	}
	if (!take_last_id(&s, &line->tid) || !s.len || s.text[--s.len] != '-')
		return false;
	scan_run(&s, ' ');
	line->comm = s;
	return true;
}

/* "12.000100:" */
static bool take_time(struct str *text, int64_t *ts_ns)
{
	struct str s = *text;
	uint64_t seconds;
	int64_t fraction = 0, unit = NS_PER_S;

	if (!scan_unsigned(&s, TIME_LIMIT / NS_PER_S - 1, &seconds) || !scan_word(&s, STR(".")))
		return false;
	for (; s.len && scan_is_digit(s.text[0]); scan_take(&s, 1)) {
		if (unit > 1) {
			fraction = fraction * 10 + s.text[0] - '0';
			unit /= 10;
		}
	}
	if (!scan_word(&s, STR(":")))
		return false;
	*ts_ns = (int64_t)seconds * NS_PER_S + fraction * unit;
	*text = s;
	return true;
}

/* "cpu] flags seconds: event: payload" */
static bool parse_rest(struct str s, struct line *line)
{
	if (!scan_id(&s, &line->cpu) || !scan_word(&s, STR("]")))
		return false;
	scan_run(&s, ' ');
	if (!take_time(&s, &line->ts_ns)) {
		struct str flags = { s.text, MIN(s.len, FLAGS_MAX) };

		scan_take(&s, scan_until(&flags, ' ').len);
		if (!scan_run(&s, ' ') || !take_time(&s, &line->ts_ns))
			return false;
	}
	scan_run(&s, ' ');

	size_t len = 0;
	while (len < s.len && s.text[len] != ':' && s.text[len] != ' ' && s.text[len] != '(')
		len++;
	line->event = scan_take(&s, len);
	scan_word(&s, STR(":"));
	scan_run(&s, ' ');
	line->payload = s;
	return len;
}

bool line_parse(struct str text, struct line *line)
{
	for (struct str rest = text; scan_until(&rest, '['), rest.len;) {
		struct str task = { text.text, rest.text - text.text };

		scan_take(&rest, 1);
		if (parse_task(task, line) && parse_rest(rest, line))
			return true;
	}
	return false;
}

bool line_marker(const struct line *line, struct str *payload)
{
	*payload = line->payload;
	if (str_equal(line->event, STR("tracing_mark_write")) || str_equal(line->event, STR("0")))
		return true;
	if (!str_equal(line->event, STR("print")))
		return false;
	scan_word(payload, STR("tracing_mark_write: "));
	return true;
}

struct str line_field(struct str payload, const char *key)
{
	struct str name = str_from(key);

	for (struct str rest = payload; scan_past(&rest, name);) {
		const char *start = rest.text - name.len;

		if (start == payload.text || start[-1] == ' ')
			return scan_until(&rest, ' ');
	}
	return (struct str){ 0 };
}

bool line_number(struct str payload, const char *key, int64_t *value)
{
	struct str field = line_field(payload, key);

	return scan_signed(&field, value);
}

uint64_t line_parse_state(struct str letters)
{
	uint64_t state = 0;

	for (size_t i = 0; i < letters.len; i++) {
		const char *found =
			memchr(state_letters, letters.text[i], sizeof(state_letters) - 1);

		if (found)
			state |= 1U << (found - state_letters);
		else if (letters.text[i] == 'x') /* dead, on older kernels */
			state |= STATE_DEAD;
		else if (letters.text[i] == '+')
			state |= STATE_PREEMPTED;
	}
	return state;
}

void line_add_state(struct buf *out, uint64_t state)
{
	size_t start = out->len;

	for (size_t bit = 0; state_letters[bit]; bit++) {
		if (!(state >> bit & 1))
			continue;
		buf_add(out, "|", out->len > start);
		buf_add(out, &state_letters[bit], 1);
	}
	buf_add(out, "R", out->len == start);
	buf_add(out, "+", !!(state & STATE_PREEMPTED));
}

static bool is_syntax(struct str text, size_t at, enum line_place place, bool after_comma)
{
	struct str rest = { text.text + at, text.len - at };

	switch (text.text[at]) {
	case '|':
	case 0x7f:
		return true;
	case '\\':
		return str_starts(rest, STR("\\x"));
	case '<': /* Perfetto stops reading at "</script>", even in a plain file */
		return str_starts(rest, STR("</")) || (place == LINE_COMM && !at);
	case ' ':
		return !at || rest.len == 1;
	case '[':
		return place == LINE_COMM;
	case '=':
		return place == LINE_VALUE ? after_comma : place != LINE_NAME;
	case ',':
		return place == LINE_KEY;
	case '@':
		return place == LINE_KEY && !at;
	default:
		return (uint8_t)text.text[at] < ' ';
	}
}

void line_escape_byte(struct buf *out, char byte)
{
	static const char hex[] = "0123456789abcdef";

	buf_add(out, (char[]){ '\\', 'x', hex[(uint8_t)byte >> 4], hex[byte & 15] }, 4);
}

void line_escape(struct buf *out, struct str text, enum line_place place)
{
	bool after_comma = false;
	size_t clean = 0;

	for (size_t at = 0; at < text.len;) {
		size_t len = (uint8_t)text.text[at] < 0x80
				     ? !is_syntax(text, at, place, after_comma)
				     : text_char_len((struct str){ text.text + at, text.len - at });

		after_comma |= text.text[at] == ',';
		if (!len) {
			buf_add(out, text.text + clean, at - clean);
			line_escape_byte(out, text.text[at]);
			clean = ++at;
		}
		at += len;
	}
	if (text.len)
		buf_add(out, text.text + clean, text.len - clean);
}

struct str line_unescape(struct buf *scratch, struct str text)
{
	if (!text.len || !memchr(text.text, '\\', text.len))
		return text;
	for (scratch->len = 0; text.len;) {
		bool escaped = text.len >= 4 && str_starts(text, STR("\\x")) &&
			       scan_hex_digit(text.text[2]) >= 0 &&
			       scan_hex_digit(text.text[3]) >= 0;
		char byte = escaped ? (char)(scan_hex_digit(text.text[2]) * 16 +
					     scan_hex_digit(text.text[3]))
				    : text.text[0];

		buf_add(scratch, &byte, 1);
		scan_take(&text, escaped ? 4 : 1);
	}
	return buf_str(scratch);
}
