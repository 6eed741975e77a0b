/* clock.h - turns clients' ticks into CLOCK_BOOTTIME, from readings of every clock at once.
 * Between two readings it interpolates, so times never run backwards and do not drift. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLOCK_POINTS_MAX 1024
#define CLOCK_SLOPE_BITS 48

struct clock_point {
	uint64_t ticks;
	int64_t monotonic_ns, boot_ns, unix_ns;
	uint32_t era;	/* ticks are comparable only within one */
	uint32_t clock; /* enum wire_clock */
};

struct clock_table {
	uint64_t len;
	struct clock_point points[CLOCK_POINTS_MAX];
};

/* Is the cycle counter what the kernel itself keeps time by? */
bool clock_counter_is_trusted(void);
struct clock_point clock_read(bool counter);
const char *clock_name(uint32_t clock);

/* Adds a reading and returns its era, which is a new one after a suspend or a jump in the ticks.
 * A full table forgets the old reading that says least. */
uint32_t clock_add(struct clock_table *table, struct clock_point point);

/* Can a table that was read from a file be computed with? */
bool clock_is_sound(const struct clock_table *table);

/* What happened between two readings; 0 if too little to tell from noise. */
int64_t clock_suspended_ns(const struct clock_point *before, const struct clock_point *after);
int64_t clock_stepped_ns(const struct clock_point *before, const struct clock_point *after);

/* The straight line through the readings around some ticks. All zeros covers nothing. */
struct clock_line {
	uint64_t from, span; /* the ticks that it covers */
	uint64_t ticks;
	int64_t ns, limit_ns;
	double slope;
	/* For this many ticks after `ticks`, nothing needs clamping and integers will do. */
	uint64_t plain_span, scaled_slope;
};

/* `offset_ns` is that of the client's time namespace. The table must not be empty. */
struct clock_line clock_line(const struct clock_table *table, uint32_t era, int64_t offset_ns,
			     uint64_t ticks);
int64_t clock_from_monotonic(const struct clock_table *table, int64_t monotonic_ns);

static inline bool clock_covers(const struct clock_line *line, uint64_t ticks)
{
	return ticks - line->from < line->span;
}

/* It then covers them too. */
static inline bool clock_is_plain(const struct clock_line *line, uint64_t ticks)
{
	return ticks - line->ticks < line->plain_span;
}

static inline int64_t clock_convert(const struct clock_line *line, uint64_t ticks)
{
#ifdef __SIZEOF_INT128__
	if (__builtin_expect(clock_is_plain(line, ticks), 1))
		return line->ns +
		       (int64_t)((unsigned __int128)(ticks - line->ticks) * line->scaled_slope >>
				 CLOCK_SLOPE_BITS);
#endif
	double since_ns = (double)(int64_t)(ticks - line->ticks) * line->slope;

	if (__builtin_expect(!(since_ns > -0x1p61 && since_ns < 0x1p61), 0))
		return line->ns;

	int64_t ns = line->ns + (int64_t)since_ns;
	return ns < 0 ? 0 : ns > line->limit_ns ? line->limit_ns : ns;
}
