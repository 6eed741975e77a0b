/* scan.h - takes words and numbers off the front of untrusted text. Any thread.
 * A call that returns false leaves the text as it was. */
#pragma once
#include "base/str.h"

static inline bool scan_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline struct str scan_take(struct str *s, size_t len)
{
	struct str taken = { s->text, len };

	if (len)
		*s = (struct str){ s->text + len, s->len - len };
	return taken;
}

static inline bool scan_word(struct str *s, struct str word)
{
	if (!str_starts(*s, word))
		return false;
	scan_take(s, word.len);
	return true;
}

/* Takes every leading `c`, and says how many there were. */
static inline size_t scan_run(struct str *s, char c)
{
	size_t len = 0;

	while (len < s->len && s->text[len] == c)
		len++;
	return scan_take(s, len).len;
}

/* Takes all before the first `c`, or all that is left. */
static inline struct str scan_until(struct str *s, char c)
{
	const char *found = s->len ? memchr(s->text, c, s->len) : NULL;

	return scan_take(s, found ? (size_t)(found - s->text) : s->len);
}

/* The same, and drops the `c`. */
static inline struct str scan_field(struct str *s, char c)
{
	struct str field = scan_until(s, c);

	scan_take(s, s->len > 0);
	return field;
}

/* Drops all up to the end of the first `word`. */
static inline bool scan_past(struct str *s, struct str word)
{
	const char *found = s->len ? memmem(s->text, s->len, word.text, word.len) : NULL;

	if (found)
		scan_take(s, found - s->text + word.len);
	return found;
}

static inline bool scan_unsigned(struct str *s, uint64_t limit, uint64_t *out)
{
	uint64_t value = 0;
	size_t len = 0;

	for (; len < s->len && scan_is_digit(s->text[len]); len++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, s->text[len] - '0', &value))
			return false;
	if (!len || value > limit)
		return false;
	scan_take(s, len);
	*out = value;
	return true;
}

static inline bool scan_signed(struct str *s, int64_t *out)
{
	struct str rest = *s;
	bool negative = scan_word(&rest, STR("-"));
	uint64_t value;

	if (!scan_unsigned(&rest, (uint64_t)INT64_MAX + negative, &value))
		return false;
	*out = (int64_t)(negative ? -value : value);
	*s = rest;
	return true;
}

/* A pid, tid or CPU. */
static inline bool scan_id(struct str *s, int32_t *out)
{
	uint64_t value;

	if (!scan_unsigned(s, INT32_MAX, &value))
		return false;
	*out = (int32_t)value;
	return true;
}

/* The value of a hexadecimal digit, or -1. */
static inline int scan_hex_digit(char c)
{
	if (scan_is_digit(c))
		return c - '0';
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* `s` without the blanks, line ends and NULs at its end. */
static inline struct str scan_trim_end(struct str s)
{
	for (; s.len; s.len--) {
		char c = s.text[s.len - 1];

		if (c != ' ' && c != '\t' && c != '\r' && c != '\n' && c != '\0')
			break;
	}
	return s;
}
