/* live.h - the running daemon's buffer, as an input. Each function logs its failure and returns an
 * exit status. */
#pragma once
#include "trace/trace.h"

/* Asks for the whole buffer. `if_empty` gets the likely reason, should it hold no event. */
int live_snapshot(int *fd, const char **if_empty);
/* Asks for a part of it, as struct snapshot_request describes. `since_ns` is CLOCK_BOOTTIME. */
int live_sample(int64_t since_ns, uint32_t newest, bool living, int *fd);

/* Adds the snapshot at `fd`, which it takes, to `trace`. */
int live_load(struct trace *trace, int fd);
