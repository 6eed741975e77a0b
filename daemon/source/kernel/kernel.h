/* kernel.h - the kernel's side of the timeline, written into the store. Loop thread only.
 * While no source is on it holds no memory, descriptor or timer. */
#pragma once
#include <uv.h>

#include "trace/kernel/sources.h"
#include "trace/store/store.h"

/* All zeros but for the first two fields. */
struct kernel {
	uv_loop_t *loop;
	struct store *store;
	/* Set while no source is on. With a `root`, only the programs that it goes on to start are
	 * watched; but sched shows the whole host, if it may, unless `hides_outsiders`. */
	pid_t root;
	bool hides_outsiders;

	unsigned sources; /* those that are on */
	/* Each is empty, or a cause and then the next step in parentheses. */
	char shortfall[256]; /* what the sched source lacks */
	char failure[256];
	struct session *session;
};

/* Turns on these sources and no others. If one cannot be had, it changes nothing, fills `failure`
 * and returns false. */
bool kernel_set(struct kernel *kernel, unsigned sources);
/* Stores all that has happened. */
void kernel_flush(struct kernel *kernel);
/* Call it once a second. */
void kernel_tick(struct kernel *kernel);
/* Has the next reading of the counters write them all, not only those that have changed. */
void kernel_recount(struct kernel *kernel);
