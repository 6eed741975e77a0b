#include "server/recorder.h"

#include <errno.h>
#include <stdio.h>
#include <weft_filter.h>

#include "base/log.h"
#include "source/state_page.h"
#include "trace/store/gate.h"

static int64_t add_reading(struct recorder *recorder)
{
	struct clock_point point =
		clock_read(recorder->may_use_counter && clock_counter_is_trusted());

	atomic_store(&recorder->page->ticked_unix_s, (uint32_t)(point.unix_ns / NS_PER_S));
	recorder->config.clock = point.clock;
	recorder->config.clock_era = clock_add(pages_clock(recorder->store->pages), point);
	return point.boot_ns;
}

/* If the last daemon died during a capture, programs have gone on writing for that. */
static void take_over(struct recorder *recorder)
{
	const struct wire_state *page = recorder->page;
	struct wire_config last = page->configs[atomic_load(&page->generation) & 1];

	if (!last.has_captures)
		return;
	last.filters[sizeof(last.filters) - 1] = '\0';
	store_set_interest(recorder->store,
			   &(struct interest){ last.has_recorder, (enum level)(last.filters[0] - 1),
					       last.filters + 1 });
	gate_echo(recorder->store->gate, GATE_EVERYONE);
}

void recorder_init(struct recorder *recorder, bool writers_wait)
{
	take_over(recorder);
	list_init(&recorder->consumers);
	list_init(&recorder->flight.link);
	recorder->stopped_ns = add_reading(recorder);
	recorder->config.daemon_id = (uint64_t)recorder->stopped_ns << 22 | (uint64_t)getpid();
	recorder->config.writers_wait = writers_wait;
}

void recorder_publish(struct recorder *recorder)
{
	char *at = memset(recorder->config.filters, 0, sizeof(recorder->config.filters));

	list_for_each (struct consumer, consumer, &recorder->consumers, link)
		at += 1 +
		      (consumer->is_scoped
			       ? sprintf(at, "%c%u,%s", (consumer->level + 1) | FILTER_SCOPED,
					 consumer->uid, consumer->categories)
			       : sprintf(at, "%c%s", consumer->level + 1, consumer->categories));

	struct interest flight = recorder_interest(&recorder->flight);
	store_set_interest(recorder->store, &flight);
	recorder->config.has_recorder = flight.is_on;
	recorder->config.has_captures =
		recorder->consumers.previous !=
		(flight.is_on ? &recorder->flight.link : &recorder->consumers);
	state_page_publish(recorder->page, &recorder->config);
}

static bool set_kernel(struct recorder *recorder, unsigned sources)
{
	list_for_each (struct consumer, consumer, &recorder->consumers, link)
		sources |= consumer->kernel_sources;
	return kernel_set(&recorder->kernel, sources);
}

void recorder_withdraw(struct recorder *recorder)
{
	kernel_set(&recorder->kernel, 0);
	recorder->config.daemon_id = 0;
	recorder_publish(recorder);
}

/* The flight recorder's room is always kept. Users who are not admins share half of the rest, and
 * each has room for one longest filter. */
static bool has_room(const struct recorder *recorder, const struct consumer *consumer, size_t len)
{
	const size_t overhead = sizeof("L4294967295,"), longest = overhead + RECORDER_FILTER_MAX;
	/* A reader that races with a rewrite stops at the NULs left at the end. */
	const size_t room = sizeof(recorder->config.filters) - 4 - longest;
	size_t all = overhead + len, scoped = all, own = all;

	list_for_each (struct consumer, other, &recorder->consumers, link) {
		size_t size = overhead + strlen(other->categories);

		if (other == consumer || other == &recorder->flight)
			continue;
		all += size;
		scoped += other->is_scoped ? size : 0;
		own += other->is_scoped && other->uid == consumer->uid ? size : 0;
	}
	return all <= room && (!consumer->is_scoped || (scoped <= room / 2 && own <= longest));
}

int recorder_add(struct recorder *recorder, struct consumer *consumer, const char *categories,
		 enum level level)
{
	bool present = false;

	if (strlen(categories) > RECORDER_FILTER_MAX)
		return -E2BIG;
	if (consumer != &recorder->flight && !has_room(recorder, consumer, strlen(categories)))
		return -ENOSPC;
	if (!set_kernel(recorder, consumer->kernel_sources))
		return -ENODEV;
	list_for_each (struct consumer, other, &recorder->consumers, link)
		present |= other == consumer;
	if (!present && consumer == &recorder->flight)
		recorder->started_ns = units_now_ns(CLOCK_BOOTTIME);
	if (!present)
		list_append(consumer == &recorder->flight ? recorder->consumers.next
							  : &recorder->consumers,
			    &consumer->link);
	memmove(consumer->categories, categories, strlen(categories) + 1);
	consumer->level = level;
	recorder_publish(recorder);
	return 0;
}

void recorder_remove(struct recorder *recorder, struct consumer *consumer)
{
	if (list_empty(&consumer->link))
		return;
	list_remove(&consumer->link);
	set_kernel(recorder, 0); /* first, so that its last records still pass the gate */
	recorder_publish(recorder);
	if (consumer == &recorder->flight)
		recorder->stopped_ns = units_now_ns(CLOCK_BOOTTIME);
}

int64_t recorder_end_ns(const struct recorder *recorder, int64_t now_ns)
{
	int64_t end_ns = recorder_is_on(recorder) ? now_ns : recorder->stopped_ns;

	return recorder->store->full_ns ? MIN(end_ns, recorder->store->full_ns) : end_ns;
}

void recorder_stop_when_full(struct recorder *recorder, bool stops)
{
	recorder->store->stops_when_full = stops;
	if (!stops)
		recorder->store->full_ns = 0;
}

int64_t recorder_read_clocks(struct recorder *recorder)
{
	uint32_t era = recorder->config.clock_era;
	int64_t now_ns = add_reading(recorder);

	if (era != recorder->config.clock_era) {
		log_info("the clock has jumped; times now come from %s",
			 clock_name(recorder->config.clock));
		recorder_publish(recorder);
	}
	return now_ns;
}
