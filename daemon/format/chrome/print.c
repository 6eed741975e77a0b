#include "format/chrome/print.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "format/chrome/dialect.h"

/* clang-format off */
#define GROUP(a, b, c) { '0' + (a), '0' + (b), '0' + (c), !(a) + (!(a) && !(b)) },
#define UNITS(a, b) GROUP(a, b, 0) GROUP(a, b, 1) GROUP(a, b, 2) GROUP(a, b, 3) GROUP(a, b, 4) \
		    GROUP(a, b, 5) GROUP(a, b, 6) GROUP(a, b, 7) GROUP(a, b, 8) GROUP(a, b, 9)
#define TENS(a) UNITS(a, 0) UNITS(a, 1) UNITS(a, 2) UNITS(a, 3) UNITS(a, 4) \
		UNITS(a, 5) UNITS(a, 6) UNITS(a, 7) UNITS(a, 8) UNITS(a, 9)

const char chrome_digits[1000][4] = {
	TENS(0) TENS(1) TENS(2) TENS(3) TENS(4) TENS(5) TENS(6) TENS(7) TENS(8) TENS(9)
};
/* clang-format on */

static const char hex_digits[] = "0123456789abcdef";

char *chrome_put_large(char *at, uint64_t value)
{
	unsigned groups[6], count = 0;

	for (; value >= 1000; value /= 1000)
		groups[count++] = value % 1000;
	at = chrome_put_leading_group(at, value);
	while (count)
		at = chrome_put_group(at, groups[--count]);
	return at;
}

static void add_uint(struct buf *out, uint64_t value)
{
	char *at = buf_reserve(out, CHROME_NUMBER_BYTES);

	out->len += chrome_put_uint(at, value) - at;
}

void chrome_add_int(struct buf *out, int64_t value)
{
	if (value < 0)
		CHROME_ADD(out, "-");
	add_uint(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void chrome_add_time(struct buf *out, uint64_t ns)
{
	char *at = buf_reserve(out, CHROME_NUMBER_BYTES);

	out->len += chrome_put_time(at, ns) - at;
}

void chrome_add_hex(struct buf *out, uint64_t value)
{
	char *at = CHROME_PUT(buf_reserve(out, CHROME_NUMBER_BYTES), "\"0x");

	for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
		*at++ = hex_digits[value >> shift & 0xf];
	*at++ = '"';
	out->len = at - out->data;
}

/* Always with a point or an exponent, so that it reads back as a real. */
static void add_real(struct buf *out, double value)
{
	double size = fabs(value);
	uint64_t millionths = size < 9e9 ? (uint64_t)(size * 1e6 + 0.5) : 0;
	char *start = buf_reserve(out, CHROME_NUMBER_BYTES), *at = start;

	/* Both operands are exact, so the quotient is what a parser makes of the decimal. */
	if ((double)millionths / 1e6 == size) {
		if (signbit(value))
			*at++ = '-';
		at = chrome_put_time(at, millionths / 1000);
		at = chrome_put_group(at, millionths % 1000);
		while (at[-1] == '0' && at[-2] != '.')
			at--;
	} else {
		/* weft never leaves the C locale. */
		at += snprintf(at, CHROME_NUMBER_BYTES, "%.17g", value);
		if (!strpbrk(start, ".e"))
			at = CHROME_PUT(at, ".0");
	}
	out->len += at - start;
}

/* Appends the character that starts `text`, escaped or replaced. Returns its length there. */
static size_t add_special(struct buf *out, struct str text)
{
	uint8_t c = text.text[0];
	size_t len = c ? text_char_len(text) : 0;

	if (!len)
		CHROME_ADD(out, TEXT_REPLACEMENT);
	else if (len > 1)
		buf_add(out, text.text, len);
	else if (c == '"' || c == '\\' || c == '\n')
		buf_add(out, (char[]){ '\\', c == '\n' ? 'n' : (char)c }, 2);
	else
		buf_add(out,
			(char[]){ '\\', 'u', '0', '0', hex_digits[c >> 4], hex_digits[c & 0xf] },
			6);
	return MAX(len, 1);
}

static bool is_plain(uint8_t c)
{
	return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
}

void chrome_add_escaped(struct buf *out, struct str text)
{
	for (size_t done = 0; done < text.len;) {
		char *at = buf_reserve(out, text.len - done);

		while (done < text.len && is_plain(text.text[done]))
			*at++ = text.text[done++];
		out->len = at - out->data;
		if (done < text.len)
			done += add_special(out, (struct str){ text.text + done, text.len - done });
	}
}

void chrome_add_string(struct buf *out, struct str text)
{
	CHROME_ADD(out, "\"");
	chrome_add_escaped(out, text);
	CHROME_ADD(out, "\"");
}

void chrome_add_json(struct buf *out, struct str json)
{
	for (size_t done = 0; done < json.len;) {
		uint8_t c = json.text[done];

		if (c >= 0x7f) {
			done += add_special(out, (struct str){ json.text + done, json.len - done });
			continue;
		}
		/* In valid JSON a raw control code can only be white space. */
		if (c >= ' ')
			buf_add(out, &c, 1);
		done++;
	}
}

static char add_any_real(struct buf *out, double value)
{
	if (isfinite(value)) {
		add_real(out, value);
		return CHROME_AS_WRITTEN;
	}
	chrome_add_string(out, str_from(isnan(value) ? "NaN"
					: value < 0  ? "-Infinity"
						     : "Infinity"));
	return CHROME_QUOTED_REAL;
}

char chrome_add_value(struct buf *out, const struct arg *arg)
{
	switch (arg->type) {
	case ARG_UINT:
		/* Viewers keep integers only as far as int64 goes. */
		if (arg->bits > INT64_MAX) {
			CHROME_ADD(out, "\"");
			add_uint(out, arg->bits);
			CHROME_ADD(out, "\"");
			return CHROME_QUOTED_UINT;
		}
		__attribute__((fallthrough));
	case ARG_INT:
		chrome_add_int(out, arg->integer);
		break;
	case ARG_REAL:
		return add_any_real(out, arg->real);
	case ARG_BOOL:
		buf_add(out, arg->bits ? "true" : "false", arg->bits ? 4 : 5);
		break;
	case ARG_POINTER:
		chrome_add_hex(out, arg->bits);
		return CHROME_QUOTED_POINTER;
	case ARG_TEXT:
		chrome_add_string(out, arg->text);
		break;
	case ARG_JSON:
		chrome_add_json(out, arg->text);
		break;
	}
	return CHROME_AS_WRITTEN;
}

void chrome_add_key(struct buf *out, struct str key)
{
	if (out->len && out->data[out->len - 1] != '{')
		CHROME_ADD(out, ",");
	chrome_add_string(out, key);
	CHROME_ADD(out, ":");
}
