/* weft_filter.h - category filters, as the library and the daemon both read them.
 *
 * A filter is a list of patterns, separated by commas: "db,net*,-net.verbose". '*' matches any
 * run of characters, and letter case and blanks around a pattern do not matter. The last pattern
 * that matches decides: on, or off if it starts with '-'. Where none matches, a category is on
 * only if the list does not start by turning something on. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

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
