/* counters.h - the mem and io sources: what /proc counts for each process and for the host, written
 * when it has changed. Loop thread only. */
#pragma once
#include "source/kernel/tasks.h"

/* All zeros but for the first three fields. */
struct counters {
	struct tasks *tasks;
	struct lane *lane;
	unsigned sources;
	uint64_t round,
		whole_round; /* from the latter on, each value is written once in any case */
	bool is_whole_due;
	uint64_t host[KERNEL_COUNTERS];
	struct stall {
		int64_t ts_ns;
		uint64_t total_us;
	} stalls[KERNEL_COUNTERS - COUNTER_CPU_PRESSURE];
};

/* Reads every watched process. With `whole` it also writes what has not changed, as it does
 * now and then anyway, since the last value may have been evicted. */
void counters_poll(struct counters *counters, bool whole);
