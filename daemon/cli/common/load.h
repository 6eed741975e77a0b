/* load.h - what every command that reads a trace shares: its filter options, and its inputs. */
#pragma once
#include "base/options.h"
#include "trace/replay/replay.h"

/* The options for a window, processes, categories, a level and a chain ... */
extern const struct option_spec load_filter_options[];
/* ... which fill this. */
extern struct filter load_filter;
/* --pid and --process alone. */
extern const struct option_spec load_process_options[];
bool load_is_filtered(void);
/* Take the buffer from there instead of asking the daemon. */
extern bool load_snapshot_from_stdin;

/* Loads the files as one trace or, given none, the daemon's buffer. Prints the trace's notes.
 * Returns an exit status, having logged any failure. */
int load_trace(struct trace **out, int count, char **paths);
/* For a trace that was loaded otherwise. */
void load_tell_notes(const struct trace *trace);
