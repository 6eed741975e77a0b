/* doubts.h - finds the async spans that would look stuck only because their ends are gone.
 * One thread. A quiet thread's begin can outlast a busy thread's end in the buffer. */
#pragma once
#include "trace/registry.h"

/* All zeros is an empty set. */
struct doubts {
	struct map endless;
};

/* Looks for the end of each begin that is EVENT_DOUBTFUL. Returns 0 or -errno. */
int doubts_find(struct doubts *doubts, struct trace *trace, const int64_t *offsets_ns);
bool doubts_is_endless(const struct doubts *doubts, const struct event *begin);
void doubts_free(struct doubts *doubts);
