/* when.h - moments as people type them. Any thread.
 *   14:03   14:03:20.5   2:03pm   yesterday 23:00   2027-01-02   2027-01-02T14:03:20+01:00
 *   now   5m ago   -5m   +30s   @1798898600
 * A moment with no zone is in the local one. */
#pragma once
#include <stdint.h>

/* Gives a Unix time. A time with no date falls on the day that brings it closest to `near_ns`.
 * Returns 0 or -EINVAL. */
int when_parse(const char *text, int64_t now_ns, int64_t near_ns, int64_t *unix_ns);
