/* pieces.h - hands out a capture's snapshot in stretches of time. One thread.
 * Every thread is cut at the same moment, so events that pair across threads stay in order. */
#pragma once
#include "trace/decode/snapshot_index.h"

struct piece;
struct piece_start;

/* All zeros is none. */
struct pieces {
	int fd; /* borrowed */
	ARRAY(struct piece) all;
	ARRAY(struct piece_start) starts; /* by time; filled when first needed */
	size_t next_start, left;
	uint64_t earliest, latest; /* the ticks between which to cut; the owner sets them */
	int64_t bytes;		   /* of the chunks that have not been begun */
};

/* Gets a STORED_CHUNK with its body after it. `is_whole`: nothing of that chunk is left. */
typedef void pieces_taker(void *context, const struct stored *chunk, bool is_whole);

void pieces_init(struct pieces *pieces, int fd, const struct snapshot_index *index);
void pieces_free(struct pieces *pieces); /* leaves none */

/* Hands out the next stretch, of about `bytes`: all that is left if that fits, unless it
 * `must_cut`. Returns 0 or -errno. */
int pieces_take(struct pieces *pieces, int64_t bytes, bool must_cut, pieces_taker *take,
		void *context);
