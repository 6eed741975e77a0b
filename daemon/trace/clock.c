#include "trace/clock.h"

#include <math.h>
#include <weft_wire.h>

#include "base/file.h"
#include "base/units.h"
#include "trace/event.h"

#define NOISE_NS NS_PER_MS
#define RATE_TOLERANCE 0.2 /* a time daemon may slew the clock by a tenth */

bool clock_counter_is_trusted(void)
{
	struct buf name = { 0 };

	file_load("/sys/devices/system/clocksource/clocksource0/current_clocksource", 64, &name);
	bool trusted = str_equal(buf_str(&name), STR(WIRE_COUNTER_SOURCE "\n"));
	buf_free(&name);
	return trusted;
}

struct clock_point clock_read(bool counter)
{
	struct clock_point best = { 0 };
	uint64_t shortest = UINT64_MAX;

	/* The quickest of a few tries is the one that was not interrupted. */
	for (int i = 0; i < 5; i++) {
		struct clock_point point = { .clock = counter ? WIRE_CLOCK_COUNTER
							      : WIRE_CLOCK_MONOTONIC };
		int64_t first_ns = units_now_ns(CLOCK_MONOTONIC);

		point.unix_ns = units_now_ns(CLOCK_REALTIME);
		uint64_t before = counter ? wire_counter_ordered() : 0;
		point.boot_ns = units_now_ns(CLOCK_BOOTTIME);
		uint64_t after = counter ? wire_counter_ordered() : 0;
		point.unix_ns += (units_now_ns(CLOCK_REALTIME) - point.unix_ns) / 2;

		uint64_t took_ns = units_now_ns(CLOCK_MONOTONIC) - first_ns;
		point.monotonic_ns = first_ns + (int64_t)took_ns / 2;
		point.ticks =
			counter ? before + (after - before) / 2 : (uint64_t)point.monotonic_ns;
		if (took_ns < shortest) {
			shortest = took_ns;
			best = point;
		}
	}
	return best;
}

const char *clock_name(uint32_t clock)
{
	return clock == WIRE_CLOCK_COUNTER ? WIRE_COUNTER_SOURCE : "clock_gettime";
}

static int64_t beyond_noise(int64_t ns)
{
	return llabs(ns) > NOISE_NS ? ns : 0;
}

int64_t clock_suspended_ns(const struct clock_point *before, const struct clock_point *after)
{
	return beyond_noise((after->boot_ns - before->boot_ns) -
			    (after->monotonic_ns - before->monotonic_ns));
}

int64_t clock_stepped_ns(const struct clock_point *before, const struct clock_point *after)
{
	return beyond_noise((after->unix_ns - before->unix_ns) -
			    (after->boot_ns - before->boot_ns));
}

static double slope_between(const struct clock_point *a, const struct clock_point *b)
{
	return (double)(b->boot_ns - a->boot_ns) / (double)(b->ticks - a->ticks);
}

/* The index of the first reading whose era and ticks are past these. */
static size_t find(const struct clock_table *table, uint32_t era, uint64_t ticks)
{
	size_t low = 0, high = table->len;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct clock_point *point = &table->points[middle];

		if (point->era < era || (point->era == era && point->ticks <= ticks))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Over the whole of its era, or of the latest one with two readings; 0 if there is none. */
static double usual_slope(const struct clock_table *table, const struct clock_point *point)
{
	const struct clock_point *points = table->points;

	if (point->clock == WIRE_CLOCK_MONOTONIC)
		return 1;
	for (size_t end = find(table, point->era, UINT64_MAX); end;) {
		const struct clock_point *last = &points[end - 1];
		size_t first = last->era ? find(table, last->era - 1, UINT64_MAX) : 0;

		if (last->clock == point->clock && first < end && points[first].ticks < last->ticks)
			return slope_between(&points[first], last);
		end = MIN(first, end - 1);
	}
	return 0;
}

static bool continues(const struct clock_table *table, const struct clock_point *point)
{
	const struct clock_point *last = &table->points[table->len - 1];

	if (point->clock != last->clock || point->ticks <= last->ticks ||
	    clock_suspended_ns(last, point))
		return false;

	double expected_ns = usual_slope(table, last) * (double)(point->ticks - last->ticks);
	double passed_ns = (double)(point->boot_ns - last->boot_ns);
	return expected_ns == 0 ||
	       fabs(expected_ns - passed_ns) < NOISE_NS + RATE_TOLERANCE * passed_ns;
}

/* By how much times would change without this reading. */
static double worth(const struct clock_point *point)
{
	const struct clock_point *before = point - 1, *after = point + 1;

	if (before->era != after->era || clock_stepped_ns(before, after))
		return INFINITY;
	return fabs(slope_between(before, after) * (double)(point->ticks - before->ticks) -
		    (double)(point->boot_ns - before->boot_ns));
}

static void forget_one(struct clock_table *table)
{
	double least = INFINITY;
	size_t victim = 0;

	for (size_t i = 1; i < CLOCK_POINTS_MAX * 3 / 4; i++) {
		double value = worth(&table->points[i]);

		if (value < least) {
			least = value;
			victim = i;
		}
	}
	memmove(&table->points[victim], &table->points[victim + 1],
		(table->len - victim - 1) * sizeof(*table->points));
	table->len--;
}

uint32_t clock_add(struct clock_table *table, struct clock_point point)
{
	/* The first is the time, so a client cannot mistake it for an era of a store now gone. */
	point.era = table->len ? table->points[table->len - 1].era + !continues(table, &point)
			       : 1 + (uint32_t)(point.boot_ns / NS_PER_S);
	if (table->len == CLOCK_POINTS_MAX)
		forget_one(table);
	table->points[table->len] = point;
	atomic_signal_fence(memory_order_seq_cst); /* a crash must not leave a blank reading */
	table->len++;
	return point.era;
}

struct clock_line clock_line(const struct clock_table *table, uint32_t era, int64_t offset_ns,
			     uint64_t ticks)
{
	const struct clock_point *points = table->points;

	/* Ticks from before the table, or from no known era, are read as the nearest era's. */
	const struct clock_point *last = &points[MAX(find(table, era, UINT64_MAX), 1) - 1];
	era = last->era;

	uint64_t shift = last->clock == WIRE_CLOCK_MONOTONIC ? (uint64_t)offset_ns : 0;
	size_t next = find(table, era, ticks - shift);
	const struct clock_point *before =
		next && points[next - 1].era == era ? &points[next - 1] : NULL;
	const struct clock_point *after =
		next < table->len && points[next].era == era ? &points[next] : NULL;
	const struct clock_point *anchor = before ? before : after ? after : last;
	uint64_t from = before ? before->ticks : 0;

	struct clock_line line = {
		.from = from + shift,
		.span = (after ? after->ticks : UINT64_MAX) - from,
		.ticks = anchor->ticks + shift,
		.ns = anchor->boot_ns,
		.limit_ns = next < table->len ? points[next].boot_ns : anchor->boot_ns + NS_PER_S,
		.slope =
			before && after ? slope_between(before, after) : usual_slope(table, anchor),
	};
	if (before && after && line.slope > 0 && line.slope < 1 << (63 - CLOCK_SLOPE_BITS)) {
		line.plain_span = after->ticks - before->ticks;
		line.scaled_slope = (uint64_t)ldexp(line.slope, CLOCK_SLOPE_BITS);
	}
	return line;
}

int64_t clock_from_monotonic(const struct clock_table *table, int64_t monotonic_ns)
{
	size_t low = 0, high = table->len - 1;

	while (low < high) {
		size_t middle = (low + high + 1) / 2;

		if (table->points[middle].monotonic_ns <= monotonic_ns)
			low = middle;
		else
			high = middle - 1;
	}
	/* One offset for a whole era keeps the caller's intervals exact. */
	uint32_t era = table->points[low].era;
	const struct clock_point *first =
		&table->points[MIN(era ? find(table, era - 1, UINT64_MAX) : 0, low)];

	return MAX(-TIME_LIMIT / 2, MIN(monotonic_ns, TIME_LIMIT / 2)) + first->boot_ns -
	       first->monotonic_ns;
}

bool clock_is_sound(const struct clock_table *table)
{
	if (table->len > CLOCK_POINTS_MAX)
		return false;
	for (size_t i = 0; i < table->len; i++) {
		const struct clock_point *point = &table->points[i];

		if (((uint64_t)point->boot_ns | (uint64_t)point->monotonic_ns) >> 60 ||
		    (uint64_t)point->unix_ns >> 62)
			return false;
	}
	return true;
}
