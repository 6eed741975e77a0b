/* units.h - sizes, durations and counts as people type and read them. Any thread. */
#pragma once
#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Each returns 0, -EINVAL or -ERANGE, and accepts any letter case. */
int units_parse_size(const char *text, int64_t *bytes);	 /* 4096, 64M, 64MB, 64MiB, 1.5g */
int units_parse_duration(const char *text, int64_t *ns); /* 500ms, 1.5s, 2m, 1h; a unit is needed */
int units_parse_count(const char *text, int64_t *count); /* decimal, not negative */

/* Text by value, for use within one expression: printf("%s", units_size(n).text). */
struct units_text {
	char text[32];
};

struct units_text units_size(int64_t bytes);  /* 1.5 MiB */
struct units_text units_duration(int64_t ns); /* 12.3 ms */
struct units_text units_count(uint64_t n);    /* 1,234,567 */

static inline int64_t units_now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}
