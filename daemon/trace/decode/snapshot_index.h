/* snapshot_index.h - a snapshot's table of contents. One thread. It reads heads, not bodies. */
#pragma once
#include "trace/decode/chunks.h"
#include "trace/stored.h"

struct indexed_chunk {
	struct chunk_place place;
	uint32_t thread;
	uint64_t source, sequence;
};

struct indexed_process {
	uint64_t source;
	struct stored_process head;
	struct chunk_place names, hits; /* of their bodies */
};

struct indexed_open {
	uint64_t source;
	struct chunk_place spots;
};

struct snapshot_index {
	ARRAY(struct indexed_chunk) chunks;	 /* by source, then thread, then sequence */
	ARRAY(struct indexed_process) processes; /* by source: in the order in which they came */
	ARRAY(struct indexed_open) opens;	 /* by source */
	struct counts gone;			 /* of processes that were wholly overwritten */
	int64_t end_ns;
};

/* Fills a zeroed `index`, and `clock` unless it is NULL. Returns -EBADMSG if the file is not a
 * whole snapshot from this version of weft. Free the index either way. */
int snapshot_index_read(struct snapshot_index *index, int fd, struct clock_table *clock);
void snapshot_index_free(struct snapshot_index *index);

int snapshot_read_names(int fd, const struct indexed_process *process, struct names *names);
/* Fills in what the pool says of doubtful begins. */
int snapshot_read_open(const struct snapshot_index *index, const struct indexed_process *process,
		       struct chunk_pool *pool);
