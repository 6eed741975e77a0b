/* live.h - the running daemon's buffer, as an input. Each function logs its failure and returns an
 * exit status. */
#pragma once
#include "trace/trace.h"

/* Asks for the whole buffer. `if_empty` gets the likely reason, should it hold no event. */
int live_snapshot(int *fd, const char **if_empty);
/* Asks for the chunks that were not complete before `since_ns` (CLOCK_BOOTTIME), and of those only
 * the `newest` complete ones of each thread, unless that is 0. */
int live_sample(int64_t since_ns, uint32_t newest, int *fd);

/* Adds the snapshot at `fd`, which it takes, to `trace`. */
int live_load(struct trace *trace, int fd);
