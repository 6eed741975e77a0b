/* lane.h - writes the kernel's records into the store, as one source's chunks. Loop thread only. */
#pragma once
#include "trace/kernel/record.h"
#include "trace/store/store.h"

/* What one chunk calls a thread or a module. All zeros is nothing yet. */
struct lane_name {
	uint64_t sequence;
	uint32_t number;
};

/* All zeros but for the first two fields. It becomes a source at its first record. */
struct lane {
	struct store *store;
	enum kernel_lane which;
	struct source *source;
	struct wire_slot slot;
	char *bytes;
	uint32_t size, batch_at, events;
	uint32_t described[KERNEL_MODULE + 1]; /* how many threads and modules this chunk has */
	int64_t last_ns;
};

/* Call it before each event: the next `bytes` will then lie in one chunk. */
void lane_reserve(struct lane *lane, size_t bytes);
void lane_write(struct lane *lane, const struct kernel_record *record);
/* Writes a KERNEL_THREAD or a KERNEL_MODULE, and notes its number in `name`. */
void lane_describe(struct lane *lane, struct lane_name *name, const struct kernel_record *record);
void lane_lose(struct lane *lane, uint64_t events, int64_t ts_ns);
/* Stores all that has been written. */
void lane_flush(struct lane *lane);
/* The same, and ends the source. The lane may be used again. */
void lane_close(struct lane *lane);

static inline bool lane_knows(const struct lane *lane, const struct lane_name *name)
{
	return name->sequence == lane->slot.chunk.sequence;
}
