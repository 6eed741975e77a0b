/* tables.h - the names and hotness counters of the processes that the daemon knows. */
#pragma once
#include "trace/decode/snapshot_index.h"

/* It lasts for one call. */
struct tables {
	const struct stored_process *process;
	struct names names;
	uint64_t *sums;
	size_t sum_count;
};

/* Visits each process that the caller may see, oldest first. Returns an exit status, having logged
 * any failure. */
int tables_visit(void (*visit)(void *context, const struct tables *tables), void *context);
