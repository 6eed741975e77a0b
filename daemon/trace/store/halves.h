/* halves.h - finds the begins and ends in a chunk that no thread's stack pairs: those of async
 * spans, of tasks, and of text with its own times. One thread; the records may be anything.
 * Most end in the chunk that they began in, and only the others are left over. */
#pragma once
#include "trace/store/store.h"

#define HALVES_MAX (WIRE_CHUNK_SIZE / 8)
#define HALVES_THREADED UINT64_MAX
/* Halves that one scan pairs, or that threads write at one moment, are drained within this. */
#define HALVES_SKEW_NS (3 * NS_PER_S)

struct half {
	uint64_t key, pair; /* together they tell one span from another, as the decoder does */
	uint64_t ticks;
	uint16_t at;	   /* of its record */
	uint16_t chain_at; /* of the WIRE_CHAIN that it is under, or 0 */
	uint16_t next;	   /* halves.c's own */
	bool is_end;
	bool is_paired; /* likewise */
};

struct halves {
	/* Set by the caller. */
	struct source *source;
	const struct wire_chunk *chunk;
	const char *records;
	uint32_t from;

	uint64_t longest; /* in ticks, of the pairs that are not left over */
	uint32_t len;
	struct half left[HALVES_MAX]; /* in the order of their records */
};

static inline bool halves_include(unsigned kind)
{
	return kind == WEFT_KIND_ASYNC_BEGIN || kind == WEFT_KIND_ASYNC_END ||
	       (kind >= WIRE_KIND_BEGIN && kind <= WIRE_KIND_NESTED_END);
}

static inline bool halves_are_threaded(const struct source *source)
{
	return source->process->halves_thread == HALVES_THREADED;
}

/* Reads the records from `from` on. A pair that lasts `long_ticks` or more is left over too.
 *
 * When an id is used again, a begin and an end on one thread may belong to two spans, whose other
 * halves are on other threads. An end is then left over ahead of a begin, and the two cancel. */
void halves_find(struct halves *halves, uint64_t long_ticks);
