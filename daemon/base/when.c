#include "base/when.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/str.h"
#include "base/units.h"

enum {
	TEXT_MAX = 80,
	UNIX_DIGITS_MIN = 9, /* a shorter number is more likely a mistake than a date in 1970 */
};

#define SECONDS_MAX (INT64_MAX / 2 / NS_PER_S)

struct moment {
	struct tm tm;
	int64_t fraction_ns;
	bool has_zone;
};

static bool take_word(const char **at, const char *word)
{
	*at += strspn(*at, " \t");
	if (strncasecmp(*at, word, strlen(word)) != 0)
		return false;
	*at += strlen(word);
	return true;
}

static bool take_format(const char **at, const char *format, struct tm *tm)
{
	struct tm parsed = *tm;
	const char *end = strptime(*at, format, &parsed);

	if (end) {
		*tm = parsed;
		*at = end;
	}
	return end;
}

static int64_t take_fraction(const char **at)
{
	int64_t ns = 0, weight = NS_PER_S;

	if (**at != '.' && **at != ',')
		return 0;
	while (isdigit((uint8_t) * ++*at))
		ns += (**at - '0') * (weight /= 10);
	return ns;
}

static bool take_date(const char **at, int64_t now_ns, struct tm *tm)
{
	bool yesterday = take_word(at, "yesterday"), tomorrow = take_word(at, "tomorrow");

	if (yesterday || tomorrow || take_word(at, "today")) {
		localtime_r(&(time_t){ now_ns / NS_PER_S }, tm);
		tm->tm_mday += tomorrow - yesterday;
		return true;
	}

	struct tm date = { 0 };
	const char *end = *at;
	if (!take_format(&end, "%Y-%m-%d", &date) && !take_format(&end, "%Y/%m/%d", &date))
		return false;

	/* timegm() turns 30 February into a day in March. */
	int day = date.tm_mday;
	timegm(&date);
	if (date.tm_mday != day)
		return false;
	*tm = date;
	*at = end;
	take_word(at, "T");
	return true;
}

static bool take_clock(const char **at, struct moment *moment)
{
	struct tm *tm = &moment->tm;

	if (take_format(at, "%I:%M:%S %p", tm) || take_format(at, "%I:%M %p", tm) ||
	    take_format(at, "%I %p", tm))
		return true;
	if (!take_format(at, "%H:%M:%S", tm))
		return take_format(at, "%H:%M", tm);
	moment->fraction_ns = take_fraction(at);
	return true;
}

static bool take_zone(const char **at, struct tm *tm)
{
	tm->tm_gmtoff = 0;
	return take_word(at, "UTC") || take_word(at, "GMT") || take_word(at, "Z") ||
	       take_format(at, "%z", tm);
}

static int64_t seconds_of(const struct moment *moment, int days_later)
{
	struct tm tm = moment->tm;

	tm.tm_mday += days_later;
	tm.tm_isdst = -1;
	return moment->has_zone ? timegm(&tm) - moment->tm.tm_gmtoff : mktime(&tm);
}

static int parse_calendar(const char *at, int64_t now_ns, int64_t near_ns, int64_t *unix_ns)
{
	struct moment moment = { 0 };
	time_t near = near_ns / NS_PER_S;

	localtime_r(&near, &moment.tm);
	bool has_date = take_date(&at, now_ns, &moment.tm);
	moment.tm.tm_hour = moment.tm.tm_min = moment.tm.tm_sec = 0;
	bool has_clock = take_clock(&at, &moment);
	moment.has_zone = take_zone(&at, &moment.tm);
	if (*at || !(has_date || has_clock))
		return -EINVAL;

	int64_t seconds = seconds_of(&moment, 0);
	for (int days = -2; !has_date && days <= 2; days++) {
		if (llabs(seconds_of(&moment, days) - near) < llabs(seconds - near))
			seconds = seconds_of(&moment, days);
	}
	if (seconds <= 0 || seconds > SECONDS_MAX)
		return -EINVAL;
	*unix_ns = seconds * NS_PER_S + moment.fraction_ns;
	return 0;
}

static int parse_unix(const char *text, int64_t *unix_ns)
{
	const char *digits = text + (*text == '@');
	size_t len = strspn(digits, "0123456789");
	const char *end = digits + len;
	int64_t fraction_ns = take_fraction(&end), seconds = strtoll(digits, NULL, 10);

	if (*end || len < (*text == '@' ? 1 : UNIX_DIGITS_MIN) || seconds > SECONDS_MAX)
		return -EINVAL;
	*unix_ns = seconds * NS_PER_S + fraction_ns;
	return 0;
}

/* Takes "5 minutes" to "5 m", which the duration parser knows. */
static void shorten_unit(char *text)
{
	static const char *const words[] = {
		"seconds", "secs", "minutes", "mins", "hours", "days"
	};
	char *unit = text + strspn(text, "+-0123456789. \t");

	for (size_t i = 0; *unit && i < COUNT_OF(words); i++) {
		if (!strncasecmp(words[i], unit, strlen(unit)))
			unit[1] = '\0';
	}
}

static void trim_end(char *text, size_t len)
{
	while (len && isspace((uint8_t)text[len - 1]))
		len--;
	text[len] = '\0';
}

static int parse_relative(char *text, int64_t now_ns, int64_t *unix_ns)
{
	size_t len = strlen(text), ago = strlen("ago");
	int64_t ns = 0;

	if (len > ago && !strcasecmp(text + len - ago, "ago"))
		trim_end(text, len - ago);
	shorten_unit(text);
	if (strcasecmp(text, "now") != 0 &&
	    units_parse_duration(text + (*text == '-' || *text == '+'), &ns) < 0)
		return -EINVAL;
	*unix_ns = *text == '+' ? now_ns + ns : now_ns - MIN(ns, now_ns - 1);
	return 0;
}

int when_parse(const char *text, int64_t now_ns, int64_t near_ns, int64_t *unix_ns)
{
	char clean[TEXT_MAX];

	if (snprintf(clean, sizeof(clean), "%s", text + strspn(text, " \t")) >= TEXT_MAX)
		return -EINVAL;
	trim_end(clean, strlen(clean));
	if (!parse_unix(clean, unix_ns) || !parse_calendar(clean, now_ns, near_ns, unix_ns))
		return 0;
	return parse_relative(clean, now_ns, unix_ns);
}
