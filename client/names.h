/* names.h - copies what is constant about trace points into the pool, once each.
 * Any thread, and signal handlers; nothing here locks. */
#pragma once
#include <weft_encode.h>

#include "pool.h"

/* Each returns an entry's id, or 0 if the table is full. */
uint32_t weft_names_append(struct pool *pool, struct encoder_entry *entry);
/* An equal entry is used again, so reloading a plug-in costs nothing. */
uint32_t weft_names_intern(struct pool *pool, struct encoder_entry *entry);
/* Also sets the site's ticket. */
uint32_t weft_names_site(struct pool *pool, weft_site *site, const weft_arg *args);

/* Sets the ticket of each track among `args`, which may be NULL. */
bool weft_names_tracks(struct pool *pool, const weft_arg *args);

static inline struct wire_entry *names_entry(const struct pool *pool, uint32_t id)
{
	return pool_at(pool, pool->layout.names + (size_t)(id - 1) * WIRE_ENTRY_ALIGN);
}

static inline uint64_t names_ticket(const struct pool *pool, uint32_t id)
{
	return (uint64_t)pool->epoch << 32 | id;
}
