/* nesting.h - for the reader: plays the "X" events of weft's own files as begins and ends.
 * Times alone cannot tell whether something at a span's very end lies inside it or after it.
 * These files say so, and their order is the order in which things happened. One thread. */
#pragma once
#include "trace/trace.h"

struct chrome_stack {
	ARRAY(int64_t) ends_ns; /* of the open spans, outermost first */
	int64_t now_ns;
};

/* All zeros at first. */
struct chrome_nesting {
	ARRAY(struct chrome_stack) stacks; /* by track */
};

/* Adds a whole span, an instant or a flow of a thread, inside `inside` spans that end just then.
 * One that does not fit the order, as in an edited file, is added as it is. */
int chrome_nesting_add(struct chrome_nesting *nesting, struct input *input, struct event *event,
		       int64_t inside);
/* Ends the spans that are still open. */
int chrome_nesting_finish(struct chrome_nesting *nesting, struct input *input);
void chrome_nesting_free(struct chrome_nesting *nesting);
