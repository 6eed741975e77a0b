/* scribe.h - turns perf's records into the store's. Loop thread only. */
#pragma once
#include "source/kernel/layout.h"
#include "source/kernel/ring.h"
#include "source/kernel/tasks.h"

enum ring_kind {
	RING_TASKS, /* fork, exec, exit, names and mappings */
	RING_SCHED,
	RING_IRQ,
	RING_STACKS,
	RING_EXECS, /* the stacks of new programs */
	RING_KINDS
};

struct interrupt {
	int64_t since_ns; /* 0 if none is under way */
	uint64_t number;
	char name[64];
};

struct scribe_cpu {
	struct interrupt hard, soft;
	int32_t running_tid; /* kept only while the kernel tells one half of a switch at a time */
};

/* All zeros, then scribe_init(). */
struct scribe {
	struct tasks tasks;
	struct lane lanes[KERNEL_LANES];
	struct layout layouts[RING_KINDS][RING_TRACEPOINTS_MAX];
	bool hides_outsiders; /* threads that are not watched count as the idle one */
	bool has_half_switches, keeps_maps;
	int64_t namespace_ns;	 /* how far the daemon's time namespace is ahead of perf's clock */
	int64_t clock_offset_ns; /* and how far the store's clock is; the owner keeps it up */
	ARRAY(struct scribe_cpu) cpus;
	struct module kernel;
};

void scribe_init(struct scribe *scribe, struct store *store);
void scribe_free(struct scribe *scribe);

/* Finds the tracepoints of a kind of ring. Returns what layouts_read() does. */
int scribe_find_tracepoints(struct scribe *scribe, enum ring_kind kind,
			    uint64_t ids[RING_TRACEPOINTS_MAX]);
void scribe_keep_maps(struct scribe *scribe, bool keep);

/* Takes a ring's next record, which has this time. */
void scribe_take(struct scribe *scribe, struct ring *ring, int64_t ts_ns);
/* Counts what the ring has lost; `told` is as for ring_newly_lost(). */
void scribe_count_lost(struct scribe *scribe, struct ring *ring, uint64_t told, int64_t ts_ns);
/* Marks that the ring's CPU is watched again, now that it is back. */
void scribe_resume(struct scribe *scribe, const struct ring *ring, int64_t now_ns);

/* For the scribe's own files. */

struct scribe_sample {
	uint32_t cpu;
	struct ring_origin origin;
	struct str body; /* what follows the origin */
};

void scribe_tracepoint(struct scribe *scribe, enum ring_kind kind,
		       const struct scribe_sample *sample);
void scribe_stack(struct scribe *scribe, const struct scribe_sample *sample);
/* `record` lacks only its two threads, either of which may be NULL. */
void scribe_sched(struct scribe *scribe, struct kernel_record *record, struct task *thread,
		  struct task *other);
