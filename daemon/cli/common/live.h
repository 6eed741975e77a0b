/* live.h - the running daemon's buffer, as an input. Each function logs its failure and returns an
 * exit status. */
#pragma once
#include "trace/trace.h"

/* Asks for a snapshot. Chunks that were complete before `since_ns` (CLOCK_BOOTTIME) are left out.
 */
int live_snapshot(int64_t since_ns, int *fd);
/* The same, with at most the `newest` complete chunks of each thread. */
int live_sample(int64_t since_ns, uint32_t newest, int *fd);

/* Adds the snapshot at `fd`, which it takes, to `trace`. */
int live_load(struct trace *trace, int fd);
