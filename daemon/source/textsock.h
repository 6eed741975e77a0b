/* textsock.h - the socket that takes events as lines of text, from any language and from
 * `weft mark`, `span` and `counter`. Loop thread only. Only the kernel says who is writing. */
#pragma once
#include "source/authors.h"

struct textsock_user {
	unsigned connections;
	uint64_t turn; /* of the loop, in which `caught_up` bytes were read early */
	int64_t caught_up;
	uint64_t bad_lines;
	/* The latest of those. */
	int64_t refused_ns;
	int32_t pid;
	const char *why;
	char start[61];
};

struct textsock {
	struct listener listener;
	struct authors authors;
	struct lines_scratch scratch;
	struct list streams;
	struct map users; /* by uid and 0 */
	struct map spans; /* the streams of running `weft span` commands, by pid and uid */
};

/* Takes the listening `fd`. */
int textsock_start(struct textsock *text, uv_loop_t *loop, struct emitters *emitters,
		   struct quotas *quotas, int fd);
/* Takes what is left, and lets go of everything. Harmless if it was never started. */
void textsock_stop(struct textsock *text);

/* Takes all that has been written by now, and little more, from whoever has connected. */
void textsock_sweep(struct textsock *text);
