/* selection.h - what a filter says about an event, its time apart. One thread. */
#pragma once
#include "trace/replay/replay.h"

struct selection {
	const struct filter *filter;
	bool by_event;		 /* false if the track alone decides */
	ARRAY(uint8_t) verdicts; /* by site */
};

/* Borrows `filter`, and marks the processes that it selects. */
void selection_init(struct selection *selection, struct trace *trace, const struct filter *filter);
void selection_free(struct selection *selection);

bool selection_has_process(const struct filter *filter, int64_t pid, struct str name);
bool selection_has_track(const struct selection *selection, const struct track *track);
/* `site` is NULL for what the kernel recorded. `chain` may be NULL. */
bool selection_has_event(struct selection *selection, const struct site *site,
			 const struct chain *chain);
