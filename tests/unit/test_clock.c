/* A simulated machine, whose true times are known, against the table of its readings. */
#include <stdlib.h>
#include <weft_wire.h>

#include "base/units.h"
#include "trace/clock.h"
#include "unit.h"

#define TOLERANCE_NS (10 * NS_PER_US)
#define JITTER_NS 40

struct machine {
	struct clock_table table;
	struct clock_point now;
	double ticks_per_ns;
	uint64_t seed;
};

struct moment {
	uint64_t ticks;
	uint32_t era;
	int64_t boot_ns;
};

static void pass(struct machine *machine, int64_t ns)
{
	machine->now.ticks += (uint64_t)((double)ns * machine->ticks_per_ns);
	machine->now.monotonic_ns += ns;
	machine->now.boot_ns += ns;
	machine->now.unix_ns += ns;
}

static uint32_t take_reading(struct machine *machine)
{
	struct clock_point point = machine->now;

	point.ticks += unit_random(&machine->seed, JITTER_NS);
	return machine->now.era = clock_add(&machine->table, point);
}

/* It has been up for a year. */
static struct machine *machine_new(uint64_t seed)
{
	struct machine *machine = MEM_NEW(struct machine);

	machine->seed = seed << 32;
	machine->ticks_per_ns = 0.025 * (double)(1 + unit_random(&machine->seed, 200));
	machine->now = (struct clock_point){ .unix_ns = 1700000000 * NS_PER_S,
					     .clock = WIRE_CLOCK_COUNTER };
	pass(machine, NS_PER_S * 365 * 86400);
	take_reading(machine);
	return machine;
}

/* A second goes by, with an event somewhere in it. */
static struct moment live_a_second(struct machine *machine)
{
	int64_t first_ns = (int64_t)unit_random(&machine->seed, NS_PER_S);

	pass(machine, first_ns);

	struct moment moment = { machine->now.ticks, machine->now.era, machine->now.boot_ns };
	pass(machine, NS_PER_S - first_ns);
	ck_assert_uint_eq(take_reading(machine), moment.era);
	return moment;
}

static int64_t convert(const struct machine *machine, uint32_t era, uint64_t ticks)
{
	struct clock_line line = clock_line(&machine->table, era, 0, ticks);

	ck_assert(clock_covers(&line, ticks));
	return clock_convert(&line, ticks);
}

static void check_moments(const struct machine *machine, const struct moment *moments, size_t count)
{
	int64_t before_ns = 0;

	ck_assert(clock_is_sound(&machine->table));
	for (size_t i = 0; i < count; i++) {
		int64_t ns = convert(machine, moments[i].era, moments[i].ticks);

		ck_assert_int_lt(llabs(ns - moments[i].boot_ns), TOLERANCE_NS);
		ck_assert_int_ge(ns, before_ns);
		before_ns = ns;
	}
}

START_TEST(an_hour_of_drift_stays_within_ten_microseconds)
{
	static struct moment moments[3600];
	struct machine *machine = machine_new(1);

	for (size_t i = 0; i < COUNT_OF(moments); i++) {
		/* A time daemon changes the rate by up to 50 ppm, about once a minute. */
		if (!unit_random(&machine->seed, 64))
			machine->ticks_per_ns *=
				1 + ((double)unit_random(&machine->seed, 101) - 50) * 1e-6;
		moments[i] = live_a_second(machine);
	}
	ck_assert_uint_eq(machine->table.len, CLOCK_POINTS_MAX);
	check_moments(machine, moments, COUNT_OF(moments));
	free(machine);
}
END_TEST

static void suspend(struct machine *machine)
{
	struct clock_point before = machine->now;
	int64_t asleep_ns = NS_PER_S * (int64_t)(1 + unit_random(&machine->seed, 100000));

	pass(machine, asleep_ns);
	machine->now.monotonic_ns = before.monotonic_ns;
	/* The counter runs on, stands still, or starts again. */
	machine->now.ticks = (uint64_t[]){ machine->now.ticks, before.ticks,
					   1000 }[unit_random(&machine->seed, 3)];
	ck_assert_uint_ne(take_reading(machine), before.era);
	ck_assert_int_eq(clock_suspended_ns(&before, &machine->now), asleep_ns);
	ck_assert_int_eq(clock_stepped_ns(&before, &machine->now), 0);
}

START_TEST(times_hold_on_both_sides_of_suspends_and_steps)
{
	static struct moment moments[1200];

	for (uint64_t seed = 1; seed <= 5; seed++) {
		struct machine *machine = machine_new(seed);
		int steps = 0;

		for (size_t i = 0; i < COUNT_OF(moments); i++) {
			if (!unit_random(&machine->seed, 40)) {
				machine->now.unix_ns -= NS_PER_S;
				steps++;
			}
			moments[i] = live_a_second(machine);
			if (!unit_random(&machine->seed, 40))
				suspend(machine);
		}
		check_moments(machine, moments, COUNT_OF(moments));
		for (const struct clock_point *point = machine->table.points + 1;
		     point < machine->table.points + machine->table.len; point++)
			steps += (int)(clock_stepped_ns(point - 1, point) / NS_PER_S);
		ck_assert_int_eq(steps, 0);
		free(machine);
	}
}
END_TEST

START_TEST(later_ticks_never_give_an_earlier_time)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		struct machine *machine = machine_new(seed);
		int64_t before_ns = 0;

		for (int i = 0; i < 20; i++) {
			machine->ticks_per_ns *=
				1 + ((double)unit_random(&machine->seed, 21) - 10) * 1e-3;
			live_a_second(machine);
		}
		/* Where two lines meet, and beyond both ends. */
		for (size_t i = 0; i < machine->table.len; i++) {
			for (int near = -3; near <= 3; near++) {
				int64_t ns = convert(machine, machine->now.era,
						     machine->table.points[i].ticks + near);

				ck_assert_int_ge(ns, before_ns);
				before_ns = ns;
			}
		}
		free(machine);
	}
}
END_TEST

UNIT_SUITE(clock, an_hour_of_drift_stays_within_ten_microseconds,
	   times_hold_on_both_sides_of_suspends_and_steps, later_ticks_never_give_an_earlier_time)
