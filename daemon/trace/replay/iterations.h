/* iterations.h - finds a run of iterations in each process, by its own WEFT_STEPs. One thread. */
#pragma once
#include "base/map.h"
#include "trace/replay/replay.h"

/* Set the first four; the rest starts as zeros. */
struct iterations {
	const char *loop; /* or NULL for the first that each process steps */
	int64_t from_step, warmup, count;

	struct map ranks;    /* by pid */
	size_t begun, ended; /* how many have reached the first iteration, and passed the last */
	size_t busy;	     /* how many live ones have yet to pass it */
	int64_t latest_first_step;
};

void iterations_free(struct iterations *iterations);

/* Reads the next part of a capture. Returns 0 or -errno. */
int iterations_follow(struct iterations *iterations, struct trace *trace);

/* Makes `filter` keep, of the whole capture, what begins within each process's iterations. For a
 * process that has no step, that is from the first's start to the last's end. */
int iterations_cut(struct iterations *iterations, struct trace *trace, struct filter *filter);
