/* ring.h - perf_event_open's rings, one for each CPU, with times on CLOCK_MONOTONIC. Loop thread
 * only. They belong to this process alone: opening one changes no setting of the host's. */
#pragma once
#include <linux/perf_event.h>

#include "base/str.h"
#include "source/watch.h"

#define RING_HOST (-1)
#define RING_TRACEPOINTS_MAX 4

/* Closed while `page` is NULL: its CPU is offline. */
struct ring {
	uint32_t cpu;
	uint64_t cpu_life; /* which of that CPU's times online it belongs to */
	struct watch *watch;
	struct perf_event_mmap_page *page;
	const char *data;
	uint64_t size, head, tail;
	int tracepoints[RING_TRACEPOINTS_MAX];
	size_t tracepoint_count;
	uint64_t lost_told, lost_counted;
	bool may_have_lost;
	uint8_t origin_size; /* how much of a struct ring_origin its records have */
	uint32_t kind;	     /* from the plan */
};

struct ring_plan {
	uint32_t kind;		     /* the owner's */
	struct perf_event_attr attr; /* what to record; the rest is filled in */
	/* RING_HOST, or the process whose later children are watched from their exec on. */
	pid_t pid;
	size_t bytes;	/* a power of two; less is taken if that much memory may not be locked */
	bool is_urgent; /* `ready` hears of each record, not only of a ring that is filling up */
	uint64_t tracepoints[RING_TRACEPOINTS_MAX]; /* ids, then zeros; sampled as `attr` says */
	uv_loop_t *loop;
	void (*ready)(void *context);
	void *context;
};

/* All zeros is closed. */
struct rings {
	struct ring *items; /* by CPU */
	size_t len;
	struct ring_plan plan;
};

/* Returns 0 or -errno. */
int rings_open(struct rings *rings, const struct ring_plan *plan);
void rings_close(struct rings *rings);

/* The kernel ends a watch on a CPU when that goes offline, as all but one do at a suspend, and
 * tells nobody. This says whether the CPU has gone or come since the ring was opened. */
bool ring_is_stale(const struct rings *rings, const struct ring *ring);
/* Drops what is left in it. Returns true if it is open afterwards. */
bool ring_reopen(const struct rings *rings, struct ring *ring);

/* Every record has these: a sample at its start, any other at its end. Raw samples name their
 * threads themselves, so their rings have only the time, which costs the kernel less. */
struct ring_origin {
	int32_t pid, tid;
	int64_t ts_ns;
};

/* Call ring_begin(); ring_take() for as long as ring_peek() finds a record; and ring_end(). */
void ring_begin(struct ring *ring);
/* The record lasts until the next call, for any ring. */
const struct perf_event_header *ring_take(struct ring *ring);
void ring_end(struct ring *ring);
/* How many more records are known to be lost, given the count in a PERF_RECORD_LOST, or 0. */
uint64_t ring_newly_lost(struct ring *ring, uint64_t told);

static inline const void *ring_at(const struct ring *ring, uint64_t position)
{
	return ring->data + (position & (ring->size - 1));
}

/* Finds the time of the next record. Records are aligned, so no field of theirs wraps. */
static inline bool ring_peek(const struct ring *ring, int64_t *ts_ns)
{
	const struct perf_event_header *header = ring_at(ring, ring->tail);

	if (ring->tail == ring->head)
		return false;

	size_t end = header->type == PERF_RECORD_SAMPLE ? sizeof(*header) + ring->origin_size
							: header->size;
	memcpy(ts_ns, ring_at(ring, ring->tail + end - sizeof(*ts_ns)), sizeof(*ts_ns));
	return true;
}
