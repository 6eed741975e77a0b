/* authors.h - the processes whose events come as text, and which of their rows are in use.
 * Loop thread only. An author lasts until its process has died and nothing holds it. */
#pragma once
#include "source/lines.h"
#include "source/watch.h"

struct authors {
	uv_loop_t *loop;
	struct emitters *emitters;
	struct quotas *quotas;
	struct list all;
	struct map living; /* by pid and uid */
};

struct author_row {
	void *holder; /* or NULL */
	int64_t freed_ns;
};

struct author {
	struct lines_process process;
	struct authors *authors;
	struct list link;
	uid_t uid;
	uint64_t identity;
	struct watch *death; /* NULL once it has died, or if that cannot be known */
	unsigned holds;
	struct charge charge; /* while nothing holds it: a connection's own covers it till then */
	ARRAY(struct author_row) rows;
	void *latest; /* for the holders' own use */
};

/* Each returns a held author. `pidfd` is taken; it is negative if the process is gone or unseen. */
struct author *authors_hold(struct authors *authors, pid_t pid, uid_t uid, int pidfd);
/* The one that stands for all of a user's callers that cannot be identified. */
struct author *authors_hold_unknown(struct authors *authors, uid_t uid);
struct author *author_hold(struct author *author);
void author_release(struct author *author);

/* The lowest row that has been free since `since_ns` (CLOCK_MONOTONIC). */
unsigned author_free_row(struct author *author, int64_t since_ns);
/* NULL frees the row. */
void author_set_holder(struct author *author, unsigned row, void *holder);

/* Once nothing holds any. Live processes stay live in the store. */
void authors_stop(struct authors *authors);
