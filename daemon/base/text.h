/* text.h - makes untrusted bytes safe to show and to store as text. Any thread. */
#pragma once
#include "base/str.h"

#define TEXT_REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */
#define TEXT_ESCAPE_GROWTH 4

/* The length of the valid UTF-8 character that starts a non-empty `s`, or 0. */
size_t text_char_len(struct str s);

/* Appends `s` as valid UTF-8: a NUL or a byte outside any character becomes U+FFFD. */
void text_add_utf8(struct buf *buf, struct str s);

/* Writes `s` for a terminal, with control codes and invalid bytes as \xNN. Cuts between
 * characters to fit `size`, NUL included, and returns `out`. */
char *text_escape(char *out, size_t size, struct str s);
/* The same, in a buffer that lasts until the end of the enclosing block. */
#define TEXT_SAFE(s) text_escape((char[512]){ 0 }, 512, (s))

/* Picks the candidate that a mistyped word most likely meant. Start with { .typed = word }. */
struct suggestion {
	const char *typed;
	const char *best; /* NULL while nothing is close */
	size_t distance;
};

void text_suggest(struct suggestion *suggestion, const char *candidate);
