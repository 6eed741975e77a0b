/* kernel_lives.h - finds the process and the track of each thread that the kernel describes, so
 * that a traced thread's switches join its spans; and draws each process's life. One thread. */
#pragma once
#include "base/map.h"
#include "trace/kernel/record.h"
#include "trace/trace.h"

/* All zeros but for `input`. Give it every traced process, then every life, then ask for tracks. */
struct lives {
	struct input *input;
	struct map traced, by_pid; /* each to a list, latest first */
	struct map named;	   /* the tracks that have their names from here */
	ARRAY(struct life *) all;
	ARRAY(void *) owned;
};

/* `process` wrote events itself, from about `first_ns` on. */
void lives_add_traced(struct lives *lives, struct process *process, int64_t first_ns);
/* `record` is a KERNEL_START, KERNEL_COMMAND or KERNEL_EXIT of that KERNEL_THREAD. */
void lives_add(struct lives *lives, const struct kernel_record *thread,
	       const struct kernel_record *record);
struct track *lives_track(struct lives *lives, const struct kernel_record *thread);
/* Adds a span for each life. Returns 0 or -errno. */
int lives_draw(struct lives *lives);
void lives_free(struct lives *lives);
