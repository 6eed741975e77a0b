/* recorder.h - what clients are told to record, and on which clock. Loop thread only. */
#pragma once
#include "source/kernel/kernel.h"
#include "trace/store/sieve.h"

#define RECORDER_FILTER_MAX 1000

/* Somebody who wants events: the flight recorder, or a capture. */
struct consumer {
	struct list link;
	enum level level;
	bool is_scoped; /* to the processes of `uid`: a user must not switch on anybody else's */
	uid_t uid;
	unsigned kernel_sources; /* set it before recorder_add() */
	char categories[RECORDER_FILTER_MAX + 1];
};

struct recorder {
	struct wire_state *page;
	struct store *store;
	struct wire_config config;
	bool may_use_counter;
	struct list consumers; /* the flight recorder first */
	struct consumer flight;
	int64_t started_ns;   /* when the flight recorder last did */
	int64_t stopped_ns;   /* and when it last stopped */
	struct kernel kernel; /* has on what any consumer wants */
};

/* Set `page`, `store`, `kernel` and `may_use_counter` first. Nothing is published until it is
 * changed or recorder_publish() is called. */
void recorder_init(struct recorder *recorder, bool writers_wait);
void recorder_publish(struct recorder *recorder);
/* Tells clients that there is no daemon. */
void recorder_withdraw(struct recorder *recorder);

/* Adds `consumer`, or changes what it wants. Returns -E2BIG if the filter is too long, -ENOSPC
 * if the state page has no room for it beside the others, or -ENODEV with `kernel.failure`. */
int recorder_add(struct recorder *recorder, struct consumer *consumer, const char *categories,
		 enum level level);
void recorder_remove(struct recorder *recorder, struct consumer *consumer);

static inline struct interest recorder_interest(const struct consumer *consumer)
{
	return (struct interest){ !list_empty(&consumer->link), consumer->level,
				  consumer->categories, consumer->kernel_sources };
}

static inline bool recorder_is_on(const struct recorder *recorder)
{
	return !list_empty(&recorder->flight.link);
}

void recorder_stop_when_full(struct recorder *recorder, bool stops);
/* Until when the flight recorder has recorded. */
int64_t recorder_end_ns(const struct recorder *recorder, int64_t now_ns);

/* Reads the clocks, so that events up to now can be timed exactly. Returns CLOCK_BOOTTIME. */
int64_t recorder_read_clocks(struct recorder *recorder);
