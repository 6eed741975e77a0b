#include "format/chrome/number.h"

#include <errno.h>
#include <math.h>

#include "trace/event.h"

enum {
	SAFE_DIGITS = 18,  /* any number of this many digits fits an int64_t */
	EXACT_DIGITS = 15, /* and of this many, a double */
	TEXT_MAX = 400,	   /* the largest double, written out in full, is shorter */
};

static const int64_t powers[] = {
	1,
	10,
	100,
	1000,
	10000,
	100000,
	1000000,
	10000000,
	100000000,
	1000000000,
	10000000000,
	100000000000,
	1000000000000,
	10000000000000,
	100000000000000,
	1000000000000000,
};

/* The common case: a sign, digits, and perhaps a point and more digits. */
struct decimal {
	bool negative;
	unsigned whole_digits, fraction_digits;
	uint64_t whole, fraction; /* meaningless past SAFE_DIGITS */
};

static inline const char *take_digits(const char *at, const char *end, uint64_t *value,
				      unsigned *count)
{
	const char *start = at;
	uint64_t sum = 0;

	for (; at < end && (uint8_t)(*at - '0') < 10; at++)
		sum = sum * 10 + (*at - '0');
	*value = sum;
	*count = at - start;
	return at;
}

static inline bool split(struct str text, struct decimal *decimal)
{
	if (!text.len)
		return false;

	const char *at = text.text, *end = at + text.len;
	*decimal = (struct decimal){ .negative = *at == '-' };
	at = take_digits(at + decimal->negative, end, &decimal->whole, &decimal->whole_digits);
	if (at + 1 < end && *at == '.')
		at = take_digits(at + 1, end, &decimal->fraction, &decimal->fraction_digits);
	return at == end && decimal->whole_digits;
}

static bool terminate(char copy[TEXT_MAX], struct str text)
{
	if (!text.len || text.len >= TEXT_MAX)
		return false;
	*(char *)mempcpy(copy, text.text, text.len) = '\0';
	return true;
}

static bool parse_unusual(struct str text, struct arg *arg)
{
	char copy[TEXT_MAX], *end;

	if (!terminate(copy, text))
		return false;

	errno = 0;
	uint64_t bits = *copy == '-' ? (uint64_t)strtoll(copy, &end, 10) : strtoull(copy, &end, 10);
	if (!errno && end == copy + text.len) {
		arg->type = *copy != '-' && bits > INT64_MAX ? ARG_UINT : ARG_INT;
		arg->bits = bits;
		return true;
	}

	double real = strtod(copy, &end);
	if (end != copy + text.len)
		return false;
	arg->type = ARG_REAL;
	arg->real = real;
	return true;
}

bool chrome_parse_number(struct str text, struct arg *arg)
{
	struct decimal d;

	if (!split(text, &d) ||
	    d.whole_digits + d.fraction_digits > (d.fraction_digits ? EXACT_DIGITS : SAFE_DIGITS))
		return parse_unusual(text, arg);
	if (!d.fraction_digits) {
		arg->type = ARG_INT;
		arg->integer = d.negative ? -(int64_t)d.whole : (int64_t)d.whole;
		return true;
	}

	/* Both operands are exact, so the quotient is rounded as strtod() would round it. */
	int64_t scale = powers[d.fraction_digits];
	double size = (double)(d.whole * scale + d.fraction) / (double)scale;
	arg->type = ARG_REAL;
	arg->real = d.negative ? -size : size;
	return true;
}

static bool parse_unusual_time(struct str text, int64_t *ns)
{
	char copy[TEXT_MAX], *end;

	if (!terminate(copy, text))
		return false;

	long double exact = strtold(copy, &end) * 1000;
	if (end != copy + text.len || !(fabsl(exact) <= TIME_LIMIT))
		return false;
	*ns = llroundl(exact);
	return true;
}

bool chrome_parse_time(struct str text, int64_t *ns)
{
	struct decimal d;

	if (UNLIKELY(!split(text, &d) || d.whole_digits > SAFE_DIGITS ||
		     d.fraction_digits >= COUNT_OF(powers)))
		return parse_unusual_time(text, ns);
	if (d.whole >= TIME_LIMIT / 1000)
		return false;

	uint64_t size = d.whole * 1000;
	if (LIKELY(d.fraction_digits <= 3))
		size += d.fraction * powers[3 - d.fraction_digits];
	else
		size += (d.fraction / powers[d.fraction_digits - 4] + 5) / 10;
	*ns = d.negative ? -(int64_t)size : (int64_t)size;
	return true;
}

uint64_t chrome_id_bits(struct str id)
{
	char copy[TEXT_MAX], *end;
	struct arg number;

	if (str_starts(id, STR("0x")) && id.len <= 2 + 16 && terminate(copy, id)) {
		uint64_t bits = strtoull(copy, &end, 16);

		if (end == copy + id.len)
			return bits;
	}
	return chrome_parse_number(id, &number) && number.type != ARG_REAL ? number.bits
									   : str_hash(id, 0);
}
