/* export.h - what every command that writes a trace shares: options, progress and the last word. */
#pragma once
#include "base/options.h"
#include "format/format.h"

/* -o, --format and --max-size ... */
extern const struct option_spec export_options[];

/* ... which fill this. */
extern struct export_request {
	const char *path;
	const char *format;
	int64_t max_bytes; /* 0, or keep only the newest events that fit */
	/* Set by the command: what to add if there is no event at all, such as "recording is
	 * stopped (start it with 'weft start')". */
	const char *why_empty;
	bool expects_programs; /* add that too if every event is the kernel's */
	bool is_unattended;    /* the words go to the daemon's log, so give no advice on keys or
				  viewers */
} export_request;

/* The first half of export_prepare(): settles the path and the format, and opens nothing. */
int export_choose(const char *default_path, const struct format **format, bool *gzip);
/* Call it before any work that would be wasted: uses `default_path` if no -o was given, and checks
 * the format and that the file can be made. Returns an exit status, having logged any failure. */
int export_prepare(const char *default_path);

bool export_is_to_stdout(void);

/* Writes the trace and says what it wrote and how to open it. Returns an exit status. */
int export_trace(struct trace *trace, const struct filter *filter);

/* The part of that account which says what was lost or repaired, or why there was no event. */
void export_tell_loss(const struct replay *result);
/* Prints the notes that a sink added, when the trace had `told` before. */
void export_tell_notes(const struct trace *trace, size_t told);
