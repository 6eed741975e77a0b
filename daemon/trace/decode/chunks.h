/* chunks.h - the decoder: turns one thread's chunks, in a snapshot, into a stream of events.
 * One thread. It trusts nothing in a chunk; what it cannot read it counts as malformed. */
#pragma once
#include <sys/types.h>

#include "base/map.h"
#include "trace/clock.h"
#include "trace/names.h"
#include "trace/trace.h"

/* What all of a snapshot's streams share. The last of them to be freed frees it. */
struct chunk_file {
	int fd;
	unsigned references;
	struct input *input;
	struct clock_table clock;
	ARRAY(struct chunk_pool *) pools;
};

struct chunk_pool {
	struct chunk_file *file;
	struct process *process;
	struct names names;
	const struct site **span_sites; /* by id, once met: two loads nearer than in `names` */
	int64_t monotonic_offset_ns;
	/* An async begin from before this time is doubtful, unless its spot is in the map. */
	int64_t doubtful_ns;
	struct map still_open;
};

/* Where a STORED_CHUNK starts in the file, and how long its body is. */
struct chunk_place {
	off_t offset;
	uint32_t size;
};

void chunk_file_release(struct chunk_file *file);

/* Takes `places`, which are in the order of their writing. With `timed` the stream has only the
 * events that bring their own time, in any order; without, only the others. */
struct stream *chunk_stream_new(struct chunk_pool *pool, struct track *thread,
				struct chunk_place *places, size_t count, bool timed);
