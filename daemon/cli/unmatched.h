/* unmatched.h - catches a mistyped --categories. */
#pragma once
#include "trace/trace.h"

/* Warns of each pattern in `filter` that no category of the trace matches, and suggests one. */
void unmatched_categories(struct trace *trace, const char *filter);
