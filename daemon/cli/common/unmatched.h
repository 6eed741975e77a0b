/* unmatched.h - catches a mistyped --categories, --pid or --process. */
#pragma once
#include "trace/replay/replay.h"

/* Warns of each pattern in `filter` that no category of the trace matches, and suggests one. */
void unmatched_categories(struct trace *trace, const char *filter);
/* The same for the filter's pids and process names. */
void unmatched_processes(const struct trace *trace, const struct filter *filter);
