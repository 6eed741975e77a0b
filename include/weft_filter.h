/* weft_filter.h - category filters, as the library and the daemon both read them.
 *
 * A filter is a list of patterns, separated by commas: "db,net*,-net.verbose". '*' matches any
 * run of characters, and letter case and blanks around a pattern do not matter. The last pattern
 * that matches decides: on, or off if it starts with '-'. Where none matches, a category is on
 * only if the list does not start by turning something on. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define FILTER_SCOPED 0x40
#define FILTER_OWN_UID (-1)

static inline int filter_fold(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static inline bool filter_glob(const char *pattern, size_t pattern_len, const char *text,
			       size_t text_len)
{
	size_t p = 0, t = 0, after_star = 0, star_text = 0;

	while (t < text_len) {
		if (p < pattern_len && pattern[p] == '*') {
			after_star = ++p;
			star_text = t;
		} else if (p < pattern_len && filter_fold(pattern[p]) == filter_fold(text[t])) {
			p++;
			t++;
		} else if (after_star) {
			p = after_star;
			t = ++star_text;
		} else {
			return false;
		}
	}
	while (p < pattern_len && pattern[p] == '*')
		p++;
	return p == pattern_len;
}

/* Takes the next pattern off the NUL-terminated *filter. Returns its length, or 0 at the end. */
static inline size_t filter_next(const char **filter, const char **pattern)
{
	const char *at = *filter;

	while (*at == ',' || *at == ' ' || *at == '\t')
		at++;
	*pattern = at;
	while (*at && *at != ',')
		at++;
	*filter = at;
	while (at > *pattern && (at[-1] == ' ' || at[-1] == '\t'))
		at--;
	return (size_t)(at - *pattern);
}

static inline bool filter_allows(const char *filter, const char *category, size_t category_len)
{
	bool on = true, first = true;
	const char *pattern;

	for (size_t len; (len = filter_next(&filter, &pattern)); first = false) {
		bool excludes = *pattern == '-';

		if (first)
			on = excludes;
		if (filter_glob(pattern + excludes, len - excludes, category, category_len))
			on = !excludes;
	}
	return on;
}

/* Takes the next consumer that concerns `uid` off the list in a wire_config. Returns its filter and
 * its lowest level, or NULL at the end. */
static inline const char *filter_next_consumer(const char **list, int64_t uid, int *level)
{
	for (char head; (head = **list);) {
		const char *filter = *list + 1;
		uint32_t only = 0;

		*list += strlen(*list) + 1;
		*level = (head & ~FILTER_SCOPED) - 1;
		if (!(head & FILTER_SCOPED))
			return filter;
		for (; *filter >= '0' && *filter <= '9'; filter++)
			only = only * 10 + (uint32_t)(*filter - '0');
		if (only == (uid == FILTER_OWN_UID ? geteuid() : uid))
			return filter;
	}
	return NULL;
}

static inline bool filter_has_consumer(const char *list, int64_t uid)
{
	int level;

	return filter_next_consumer(&list, uid, &level) != NULL;
}

static inline bool filter_is_wanted(const char *list, int64_t uid, int level, const char *category,
				    size_t category_len)
{
	int lowest;

	for (const char *filter; (filter = filter_next_consumer(&list, uid, &lowest));)
		if (level >= lowest && filter_allows(filter, category, category_len))
			return true;
	return false;
}
