#include <sys/mman.h>

#include "source/kernel/lane.h"
#include "trace/trigger/gauges.h"
#include "unit.h"

static struct sentry sentry;
static struct lane lane;
static struct armed big;

static bool fire(UNUSED struct sentry *self, UNUSED const struct incident *incident)
{
	return true;
}

static void start(void)
{
	sentry = (struct sentry){ .fire = fire };
	ck_assert_int_eq(
		store_open(&sentry.store, memfd_create("store", MFD_CLOEXEC), STORE_SIZE_MIN), 0);
	clock_add(pages_clock(sentry.store->pages), clock_read(false));
	lane = (struct lane){ sentry.store, KERNEL_LANE_COUNTERS };
	big = (struct armed){ rule_defaults, SNAPSHOT_EVERYONE };
	strcpy(big.rule.counter, "mem.rss");
	big.rule.above = 100;
	big.rule.cooldown_ns = 0;
	ck_assert_ptr_null(rule_complete(&big.rule, "big"));
	sentry_init(&sentry);
	ARRAY_PUSH(sentry.rules, &big);
	sentry_rearm(&sentry);
}

static void stop(void)
{
	lane_close(&lane);
	sentry_free(&sentry);
	store_close(sentry.store);
}

static void write_rss(uint64_t pid, uint64_t born_ns, int64_t ts_ns, uint64_t bytes)
{
	struct lane_name name;

	lane_reserve(&lane, 2 * KERNEL_FIELDS_MAX);
	lane_describe(&lane, &name,
		      &(struct kernel_record){ KERNEL_THREAD, ts_ns,
					       .thread = { pid, pid, .born_ns = born_ns } });
	lane_write(&lane,
		   &(struct kernel_record){ KERNEL_COUNTER, ts_ns,
					    .counter = { name.number, COUNTER_RSS, bytes } });
}

static uint64_t fired(void)
{
	lane_flush(&lane);
	return big.fired;
}

START_TEST(a_process_with_a_reused_pid_crosses_anew)
{
	start();
	write_rss(7, 1, 10, 101);
	ck_assert_uint_eq(fired(), 1);
	write_rss(7, 1, 20, 102);
	ck_assert_uint_eq(fired(), 1);
	write_rss(7, 25, 30, 102);
	ck_assert_uint_eq(fired(), 2);
	stop();
}

START_TEST(a_growing_chunk_has_each_value_judged_once)
{
	start();
	for (int64_t i = 0; i < 10000; i++) {
		write_rss(7, 1, i, 100 + i % 2);
		if (i % 101 == 0)
			lane_flush(&lane);
	}
	ck_assert_uint_eq(fired(), 5000);
	stop();
}

START_TEST(past_the_limit_only_forgetting_the_living_counts_as_missed)
{
	const uint64_t most = GAUGES_EXCURSIONS_MAX;
	const int64_t later_ns = 3600 * NS_PER_S;

	start();
	for (uint64_t pid = 1; pid <= 2 * most; pid++)
		write_rss(pid, 1, pid <= most ? 1 : later_ns, 101);
	write_rss(2 * most, 1, later_ns, 102);
	ck_assert_uint_eq(fired(), 2 * most);
	ck_assert_uint_eq(sentry_missed(&sentry, SNAPSHOT_EVERYONE), 0);
	write_rss(1, 1, later_ns, 101);
	ck_assert_uint_eq(fired(), 2 * most + 1);
	ck_assert_uint_eq(sentry_missed(&sentry, SNAPSHOT_EVERYONE), 1);
	ck_assert_uint_eq(sentry_missed(&sentry, 1000), 0);
	stop();
}

UNIT_SUITE(gauges, a_process_with_a_reused_pid_crosses_anew,
	   a_growing_chunk_has_each_value_judged_once,
	   past_the_limit_only_forgetting_the_living_counts_as_missed)
