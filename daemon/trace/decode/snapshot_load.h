/* snapshot_load.h - makes a snapshot an input of a trace. One thread. Times are CLOCK_BOOTTIME. */
#pragma once
#include "trace/trace.h"

/* Takes `fd`. Returns -EBADMSG if it is not a whole snapshot from this version of weft. */
int snapshot_load(struct trace *trace, int fd);
