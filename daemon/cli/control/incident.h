/* incident.h - what a trigger adds to its dump: the window, and the mark of what fired it. */
#pragma once
#include "trace/replay/replay.h"

/* Reads the daemon's record from descriptor 3. `trace` holds one snapshot. Returns an exit status,
 * having logged any failure. */
int incident_apply(struct trace *trace, struct filter *filter);
