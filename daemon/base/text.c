#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

size_t text_char_len(struct str s)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	uint8_t lead = s.text[0];

	if (lead < 0x80)
		return 1;

	size_t len = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
	if (!len || len > s.len)
		return 0;

	uint32_t code = lead & (0x7f >> len);
	for (size_t i = 1; i < len; i++) {
		if ((s.text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (s.text[i] & 0x3f);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[len] || code > 0x10ffff || surrogate ? 0 : len;
}

void text_add_utf8(struct buf *buf, struct str s)
{
	size_t clean = 0;

	for (size_t at = 0; at < s.len;) {
		size_t len =
			s.text[at] ? text_char_len((struct str){ s.text + at, s.len - at }) : 0;

		if (!len) {
			buf_add(buf, s.text + clean, at - clean);
			buf_add(buf, TEXT_REPLACEMENT, sizeof(TEXT_REPLACEMENT) - 1);
			clean = ++at;
		}
		at += len;
	}
	if (s.len)
		buf_add(buf, s.text + clean, s.len - clean);
}

static bool is_control(const uint8_t *c)
{
	return c[0] < 0x20 || c[0] == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0);
}

char *text_escape(char *out, size_t size, struct str s)
{
	size_t used = 0;

	while (s.len) {
		size_t len = text_char_len(s);
		bool escaped = !len || is_control((const uint8_t *)s.text);

		if (used + (escaped ? TEXT_ESCAPE_GROWTH : len) >= size)
			break;
		if (escaped) {
			used += sprintf(out + used, "\\x%02x", (uint8_t)s.text[0]);
			len = 1;
		} else {
			memcpy(out + used, s.text, len);
			used += len;
		}
		s = (struct str){ s.text + len, s.len - len };
	}
	out[used] = '\0';
	return out;
}

enum {
	WORD_MAX = 64
};

/* Edits from one word to the other; swapping two neighbours counts as one. */
static size_t distance(struct str a, struct str b)
{
	uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a.len; i++) {
		for (size_t j = 0; j <= b.len; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			bool same =
				tolower((uint8_t)a.text[i - 1]) == tolower((uint8_t)b.text[j - 1]);
			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + !same);
			if (i > 1 && j > 1 && a.text[i - 1] == b.text[j - 2] &&
			    a.text[i - 2] == b.text[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a.len][b.len];
}

void text_suggest(struct suggestion *suggestion, const char *candidate)
{
	struct str typed = str_from(suggestion->typed);
	struct str other = str_from(candidate);

	if (typed.len > WORD_MAX || other.len > WORD_MAX)
		return;

	size_t edits = distance(typed, other);
	if (edits <= 1 + typed.len / 4 && (!suggestion->best || edits < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = edits;
	}
}
