/* load.h - what every command that reads a trace shares: its filter options, and its inputs. */
#pragma once
#include "base/options.h"
#include "trace/replay.h"

/* --last, --since, --until, --from, --to, --pid, --categories, --level and --chain ... */
extern const struct option_spec load_filter_options[];
/* ... which fill this. */
extern struct filter load_filter;
/* Parses --pid alone, into the filter at `target`. */
const char *load_parse_pids(const char *text, void *target);
/* Take the buffer from there instead of asking the daemon. */
extern bool load_snapshot_from_stdin;

/* Loads the files as one trace or, given none, the daemon's buffer. Prints the trace's notes.
 * Returns an exit status, having logged any failure. */
int load_trace(struct trace **out, int count, char **paths);
