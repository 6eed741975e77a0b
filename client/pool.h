/* pool.h - this process's shared memory. Any thread, and signal handlers; nothing here locks.
 * A forked child finds weft_pool_cell wiped, and makes a pool of its own. */
#pragma once
#include <weft_wire.h>

#include "sys.h"

#define POOL_NAME_BUCKETS 16384
#define POOL_OWNED_SHARDS 16

/* Private to the process, and never unmapped, so that its address tells it from earlier pools. */
struct pool {
	struct wire_pool *shared;
	uint32_t size;
	uint32_t epoch; /* differs from that of any pool before it, in this process or a parent */
	uint32_t replaces; /* the epoch of a pool that this process gave up, or 0 */
	struct wire_layout layout;
	struct held_fd memory;
	_Atomic uint32_t usable_chunks, usable_names, usable_hits; /* see pool.c on mlockall() */
	_Atomic uint32_t threads;

	/* For link.c. */
	_Atomic bool linking;
	_Atomic uint64_t sent_to, failed_with; /* ids of daemons */
	_Atomic int64_t next_try_ns;
	_Atomic uint32_t tried_in; /* the generation in which the socket was last used */
	struct held_fd socket;

	/* For hit.c: a bit for each shard that a thread has to itself. */
	_Atomic uint32_t owned_shards;

	/* For names.c. */
	_Atomic uint32_t buckets[POOL_NAME_BUCKETS];
};

extern __attribute__((visibility("hidden"))) struct pool *_Atomic *_Atomic weft_pool_cell;

/* NULL if there is none yet. */
static inline struct pool *pool_current(void)
{
	return atomic_load_explicit(atomic_load_explicit(&weft_pool_cell, memory_order_acquire),
				    memory_order_acquire);
}

static inline void *pool_at(const struct pool *pool, size_t offset)
{
	return (char *)pool->shared + offset;
}

static inline _Atomic uint8_t *pool_states(const struct pool *pool)
{
	return pool_at(pool, pool->layout.states);
}

static inline struct wire_slot *pool_slots(const struct pool *pool)
{
	return pool_at(pool, pool->layout.slots);
}

/* The current pool, made if need be. NULL if the system refuses; it is asked again a second later.
 */
struct pool *weft_pool_get(void);
/* Gives up a pool whose descriptor is gone, counting what no daemon has taken as lost. */
void weft_pool_abandon(struct pool *pool);
/* In a forked child: lets go of the parent's descriptors. */
void weft_pool_disown(void);
/* Leaves the pool to the daemon, for good. No other thread may be in the library. */
void weft_pool_unload(void);
/* Why weft_pool_get() last failed, as an errno. */
int weft_pool_error(void);

/* Makes the first `wanted` bytes at `offset` accessible, of a region that is `size` long. */
bool weft_pool_extend(struct pool *pool, _Atomic uint32_t *usable, uint32_t offset, uint32_t wanted,
		      uint32_t size);

/* Returns the index of the lowest free chunk, now WIRE_CLAIMED, or -1. */
int weft_pool_claim(struct pool *pool);

/* Counts events that belong to no chunk, even before there is a pool. */
void weft_pool_lose(uint64_t events);
