/* print.h - JSON values, exact and fast, whatever the locale. Any thread.
 * chrome_put_*() write into room that the caller reserved, and return the new end. */
#pragma once
#include "trace/args.h"

#define CHROME_NUMBER_BYTES ((size_t)32) /* the room that any number needs */

#define CHROME_ADD(out, literal) buf_add(out, "" literal, sizeof(literal) - 1)
#define CHROME_PUT(at, literal) ((char *)mempcpy(at, "" literal, sizeof(literal) - 1))

/* The three digits of each number below 1000, then how many of them are leading zeros. */
extern const char chrome_digits[1000][4];

static inline char *chrome_put_group(char *at, unsigned group)
{
	memcpy(at, chrome_digits[group], 4);
	return at + 3;
}

static inline char *chrome_put_leading_group(char *at, unsigned group)
{
	unsigned zeros = (uint8_t)chrome_digits[group][3];

	memcpy(at, (const char *)&chrome_digits + (size_t)4 * group + zeros, 3);
	return at + 3 - zeros;
}

char *chrome_put_large(char *at, uint64_t value);

static inline char *chrome_put_uint(char *at, uint64_t value)
{
	if (value < 1000)
		return chrome_put_leading_group(at, value);
	if (value >= 1000000)
		return chrome_put_large(at, value);
	return chrome_put_group(chrome_put_leading_group(at, (unsigned)value / 1000),
				(unsigned)value % 1000);
}

/* Microseconds with three decimals. */
static inline char *chrome_put_time(char *at, uint64_t ns)
{
	at = chrome_put_uint(at, ns / 1000);
	*at++ = '.';
	return chrome_put_group(at, ns % 1000);
}

void chrome_add_int(struct buf *out, int64_t value);
void chrome_add_time(struct buf *out, uint64_t ns);
void chrome_add_hex(struct buf *out, uint64_t value); /* quoted, with 0x */
/* Any bytes, as a string of valid UTF-8; and the same without the quotes. */
void chrome_add_string(struct buf *out, struct str text);
void chrome_add_escaped(struct buf *out, struct str text);
/* JSON text from elsewhere, on one line and without the bytes that viewers refuse. */
void chrome_add_json(struct buf *out, struct str json);
/* Returns an enum chrome_quoted. */
char chrome_add_value(struct buf *out, const struct arg *arg);
/* Appends `"key":`, after a comma unless it is the first of its object. */
void chrome_add_key(struct buf *out, struct str key);
