/* stored.h - the items that the store holds and that a snapshot is a run of.
 * An item is a head of its kind's size, then a body. Both files are private to one build of weft,
 * and only the daemon writes heads; bodies and labels are a client's bytes, and are not trusted. */
#pragma once
#include <weft_wire.h>

#include "trace/event.h"

#define STORED_VERSION 6

enum stored_kind {
	STORED_NONE,
	STORED_CHUNK,	/* the body is its records */
	STORED_PROCESS, /* ... its names table */
	STORED_HITS,	/* ... a 64-bit sum for each of a process's hotness counters */
	STORED_USER,	/* no body: the counts of a user's processes that are wholly gone */
	STORED_WINDOW,	/* the last item of a snapshot; the body is its clock points */
	STORED_OPEN, /* in a snapshot, the spots of the async begins that a process has not ended;
		      * only if it may end them on other threads */
	STORED_KINDS
};

/* The `sequence` of a chunk, in a snapshot only, that repeats the begin of a span whose own chunk
 * is not there. Its record is no part of its thread's run, and counts as no event. */
#define STORED_REMNANT 0

/* Where a record is, among its process's chunks. */
struct stored_spot {
	uint64_t sequence, at;
};

struct stored_chunk {
	struct wire_chunk wire;
	/* The records before this `commit`, and this many losses, were cleared, overwritten or
	 * given to an earlier file. They are here only to tell which spans are open. */
	uint64_t skip, skip_lost;
	int64_t stored_ns; /* when it last changed */
	uint64_t sealed;   /* 0 while it may grow, then its place in the order of eviction */
};

struct stored_process {
	uint64_t pool_id;
	uint64_t pool_inode;  /* unlike the id, a client cannot choose it; 0 if there is no pool */
	uint64_t life;	      /* the kernel's number for the process or 0, << 32 | its image */
	uint64_t start_ticks; /* from /proc, to know the process again after a restart */
	int64_t began_ns;
	int64_t ended_ns; /* TIME_NEVER while it lives, then when it was seen to be dead */
	int64_t monotonic_offset_ns; /* of its time namespace */
	int64_t evicted_ns; /* every event that is gone was written before this; 0 if none is */
	int64_t forgot_ns;  /* every open span that pending.h has forgotten began before this; or 0
			     */
	uint64_t overwritten;
	uint64_t lost_evicted;		   /* what its evicted chunks counted as lost */
	uint64_t lost_unplaced, skip_lost; /* the pool's own count; and that, when last cleared */
	uint64_t omitted;    /* in a snapshot: events that are kept, but were not asked for */
	uint64_t is_emitted; /* by the daemon: it has no pool, and the low half of `life` is 0 */
	uint64_t was_sifted; /* some of its chunks may be stored as sifted copies */
	uint64_t
		passed_over; /* the sequence of the last chunk to be counted without being stored */
	uint64_t halves_thread; /* 1 + the only one to have written halves; 0; or HALVES_THREADED */
	uint32_t uid;
	int32_t pid, inner_pid, parent_pid;
	char name[WIRE_LABEL_SIZE];
	char cgroup[160];
};

struct stored_user {
	uint64_t uid, overwritten, lost;
	uint64_t written; /* every event that a daemon has been given, for whichever consumer */
};

struct stored_window {
	uint64_t version;
	int64_t end_ns;
};

struct stored {
	uint64_t kind;	 /* in the store, written last and cleared first */
	uint64_t source; /* the process that it belongs to */
	uint64_t size;	 /* of the body */
	union {
		struct stored_chunk chunk;
		struct stored_process process;
		struct stored_user user;
		struct stored_window window;
	};
};

/* Do two sources with one pid belong to one process? `earlier` began first. */
static inline bool stored_same_process(const struct stored_process *earlier,
				       const struct stored_process *later)
{
	if (earlier->life >> 32 && later->life >> 32)
		return earlier->life >> 32 == later->life >> 32;
	if (earlier->start_ticks && later->start_ticks)
		return earlier->start_ticks == later->start_ticks;
	return earlier->ended_ns >= later->began_ns;
}

static inline size_t stored_head_size(uint64_t kind)
{
	static const size_t sizes[STORED_KINDS] = {
		[STORED_CHUNK] = sizeof(struct stored_chunk),
		[STORED_PROCESS] = sizeof(struct stored_process),
		[STORED_USER] = sizeof(struct stored_user),
		[STORED_WINDOW] = sizeof(struct stored_window),
	};

	return offsetof(struct stored, chunk) + sizes[kind];
}

/* A chunk's size is the one in its `commit`, so that a single store makes more of it valid. */
static inline uint64_t stored_size(const struct stored *head)
{
	return head->kind == STORED_CHUNK ? (uint32_t)head->chunk.wire.commit : head->size;
}

static inline struct counts stored_counts(const struct stored *head)
{
	const struct stored_chunk *chunk = &head->chunk;
	const struct stored_process *process = &head->process;

	switch (head->kind) {
	case STORED_CHUNK:
		return (struct counts){ (chunk->wire.commit >> 32) - (chunk->skip >> 32), 0,
					chunk->wire.lost - chunk->skip_lost };
	case STORED_PROCESS:
		return (struct counts){ process->omitted, process->overwritten,
					process->lost_evicted + process->lost_unplaced -
						process->skip_lost };
	case STORED_USER:
		return (struct counts){ 0, head->user.overwritten, head->user.lost };
	default:
		return (struct counts){ 0 };
	}
}

/* For a thread that is known only by its number in a pid namespace: past any real one, so that a
 * container's thread is never taken for one of the host's. */
static inline int32_t stored_stand_in_tid(uint32_t inner_tid)
{
	const int32_t base = 1000000000;

	return base + (int32_t)(inner_tid % base);
}

#define STORED_LABEL(field) ((struct str){ field, strnlen(field, sizeof(field)) })
