/* journal.h - what happened around one span: written forwards, read backwards. One thread.
 * All but the newest entries are in a scratch file, so a span may cover a whole trace. Each entry
 * holds what is needed to undo it. The first error sticks. */
#pragma once
#include "trace/sorter.h"

#define JOURNAL_NONE UINT32_MAX

/* `track` and, unless said otherwise, `other` are indexes of tracks. */
enum entry_kind {
	/* A span begins. If `other` is set, it serves what that track sent at `since_ns`. */
	ENTRY_BEGIN,
	/* A span ends. `other` is its name, `since_ns` its start, and `args` a ticket or 0. */
	ENTRY_END,
	/* An arrow leaves. If `other` is set, it gets there at `arrival_ns`, in reply to what that
	 * track sent at `since_ns`, which is TIME_NEVER if it did not ask. */
	ENTRY_ARROW,
	/* Work that `other` asked for at `since_ns` is over, with no arrow to say so. */
	ENTRY_DONE,
	/* A span ends that came after the one, if any, in which that request was read. */
	ENTRY_SEQUEL,
	/* `other` moves on while work that it asked for is still open, at `depth`. */
	ENTRY_OUTLASTS,
	/* The thread begins or ends a span on the async lane `other`. */
	ENTRY_DRIVES,
	/* The thread wakes `other`, in reply to what that sent at `since_ns`, as for an arrow. */
	ENTRY_WAKES,
	/* The thread leaves the state `other`, which it had on `cpu`. */
	ENTRY_STATE,
	/* The CPU numbered `track` is taken from `other`. */
	ENTRY_CPU,
};

struct entry {
	uint32_t kind : 4, track : 28;
	uint32_t other;
	int64_t ts_ns, since_ns;
	union {
		int64_t arrival_ns;
		uint64_t args;
		uint32_t depth, cpu;
	};
};

struct journal {
	ARRAY(struct entry) newest;
	uint64_t stored; /* entries before those, in the file: packed, in blocks */
	ARRAY(size_t) block_sizes;
	uint64_t file_bytes;
	struct buf packed;
	struct sorter rewrites;		     /* of stored entries, last position first */
	const struct sorter_record *rewrite; /* the next of those, once `is_reading` */
	bool is_reading;
	int fd;
	int error; /* 0 or -errno */
};

static inline uint64_t journal_len(const struct journal *journal)
{
	return journal->stored + journal->newest.len;
}

void journal_init(struct journal *journal);
/* Returns the entry's position. */
uint64_t journal_add(struct journal *journal, struct entry entry);
/* For what is only known later, such as where an arrow went. */
void journal_rewrite(struct journal *journal, uint64_t position, struct entry entry);
/* Takes off the last entry; after that, nothing may be added or rewritten. Returns false when
 * there is none, or after an error. */
bool journal_pop(struct journal *journal, struct entry *entry);
void journal_free(struct journal *journal);
