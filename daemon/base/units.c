#include "base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"

struct unit {
	const char *name;
	int64_t factor;
};

static int parse(const char *text, const struct unit *units, size_t count, int64_t *out)
{
	text += strspn(text, " \t");

	char *end;
	long double number = strtold(text, &end);
	if (end == text || end != text + strspn(text, "0123456789."))
		return -EINVAL;
	end += strspn(end, " \t");

	for (size_t i = 0; i < count; i++) {
		if (strcasecmp(end, units[i].name) != 0 && (*end || number != 0))
			continue;
		number *= units[i].factor;
		if (number > INT64_MAX / 2)
			return -ERANGE;
		*out = (int64_t)(number + 0.5L);
		return 0;
	}
	return -EINVAL;
}

int units_parse_size(const char *text, int64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	     { "b", 1 },	   { "k", KIB },   { "kb", KIB },
		{ "kib", KIB },	     { "m", MIB },	   { "mb", MIB },  { "mib", MIB },
		{ "g", GIB },	     { "gb", GIB },	   { "gib", GIB }, { "t", KIB * GIB },
		{ "tb", KIB * GIB }, { "tib", KIB * GIB },
	};

	return parse(text, units, COUNT_OF(units), bytes);
}

int units_parse_duration(const char *text, int64_t *ns)
{
	static const struct unit units[] = {
		{ "ns", 1 },
		{ "us", NS_PER_US },
		{ "µs", NS_PER_US },
		{ "ms", NS_PER_MS },
		{ "s", NS_PER_S },
		{ "sec", NS_PER_S },
		{ "m", 60 * NS_PER_S },
		{ "min", 60 * NS_PER_S },
		{ "h", 3600 * NS_PER_S },
		{ "d", 86400 * NS_PER_S },
	};

	return parse(text, units, COUNT_OF(units), ns);
}

int units_parse_count(const char *text, int64_t *count)
{
	return strchr(text, '.') ? -EINVAL : parse(text, &(struct unit){ "", 1 }, 1, count);
}

/* Three significant digits in the largest unit that keeps the number at 1 or more. */
static struct units_text scaled(int64_t value, const struct unit *units, size_t count)
{
	struct units_text out;
	size_t i = 0;

	while (i + 1 < count && fabs((double)value) >= (double)units[i + 1].factor)
		i++;

	double number = (double)value / (double)units[i].factor;
	int decimals = !i || fabs(number) >= 100 ? 0 : fabs(number) >= 10 ? 1 : 2;
	snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, number, units[i].name);
	return out;
}

struct units_text units_size(int64_t bytes)
{
	static const struct unit units[] = {
		{ "B", 1 }, { "KiB", KIB }, { "MiB", MIB }, { "GiB", GIB }
	};

	return scaled(bytes, units, COUNT_OF(units));
}

struct units_text units_duration(int64_t ns)
{
	static const struct unit units[] = {
		{ "ns", 1 },	   { "us", NS_PER_US },	     { "ms", NS_PER_MS },
		{ "s", NS_PER_S }, { "min", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S },
	};

	return scaled(ns, units, COUNT_OF(units));
}

struct units_text units_count(uint64_t n)
{
	struct units_text out;
	char digits[24];
	int len = snprintf(digits, sizeof(digits), "%" PRIu64, n);
	char *at = out.text;

	for (int i = 0; i < len; i++) {
		if (i && (len - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	*at = '\0';
	return out;
}
