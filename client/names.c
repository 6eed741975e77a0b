#include "names.h"

/* Takes `amount` from a counter that must not pass `limit`. */
static bool reserve(_Atomic uint32_t *counter, uint32_t amount, uint32_t limit, uint32_t *start)
{
	*start = atomic_load(counter);
	do {
		if (amount > limit - *start)
			return false;
	} while (!atomic_compare_exchange_weak(counter, start, *start + amount));
	return true;
}

static bool reserve_hit(struct pool *pool, uint32_t *index)
{
	uint32_t size = pool->layout.chunks - pool->layout.hits;

	return weft_pool_extend(pool, &pool->usable_hits, pool->layout.hits, size, size) &&
	       reserve(&pool->shared->hits_used, 1, pool->layout.hit_count, index);
}

COLD uint32_t weft_names_append(struct pool *pool, struct encoder_entry *entry)
{
	uint32_t size = encoder_entry_size(entry), offset;

	if (entry->head.kind == WEFT_KIND_HIT && !reserve_hit(pool, &entry->head.index))
		return 0;
	if (!reserve(&pool->shared->names_reserved, size, pool->layout.names_size, &offset))
		return 0;

	uint32_t id = 0;
	if (weft_pool_extend(pool, &pool->usable_names, pool->layout.names, offset + size,
			     pool->layout.names_size)) {
		id = 1 + offset / WIRE_ENTRY_ALIGN;
		encoder_entry_write(entry, names_entry(pool, id), size);
	}
	/* When this equals names_reserved, the daemon knows that no entry is half written. */
	atomic_fetch_add(&pool->shared->names_written, size);
	return id;
}

static uint32_t bucket_of(const struct encoder_entry *entry)
{
	uint64_t hash = entry->head.number;

	for (uint32_t i = 0; i < 2; i++)
		for (const char *c = entry->strings[i]; c && *c; c++)
			hash = hash * 31 + (uint8_t)*c;
	return sys_mix(hash) % POOL_NAME_BUCKETS;
}

static bool is_equal(const struct encoder_entry *entry, const struct wire_entry *stored)
{
	const char *text = (const char *)(stored + 1), *end = (const char *)stored + stored->size;

	if (stored->kind != entry->head.kind || stored->level != entry->head.level ||
	    stored->scope != entry->head.scope || stored->number != entry->head.number ||
	    stored->other != entry->head.other)
		return false;
	for (uint32_t i = 0; i < WIRE_ENTRY_STRINGS + entry->key_count; i++) {
		size_t len = encoder_string_len(entry->strings[i]);

		if (len >= (size_t)(end - text) || text[len] ||
		    (len && memcmp(text, entry->strings[i], len) != 0))
			return false;
		text += len + 1;
	}
	return true;
}

uint32_t weft_names_intern(struct pool *pool, struct encoder_entry *entry)
{
	_Atomic uint32_t *bucket = &pool->buckets[bucket_of(entry)];
	uint32_t first = atomic_load(bucket);

	for (uint32_t id = first; id; id = names_entry(pool, id)->next)
		if (is_equal(entry, names_entry(pool, id)))
			return id;

	/* Two threads may both add an entry. That wastes a few bytes, and is otherwise harmless. */
	uint32_t id = weft_names_append(pool, entry);
	if (id) {
		do
			names_entry(pool, id)->next = first;
		while (!atomic_compare_exchange_weak(bucket, &first, id));
	}
	return id;
}

/* Acquire: pairs with the release in issue(). A record with this id is then published after its
 * entry, whichever thread wrote that. */
static uint32_t valid_id(const struct pool *pool, const uint64_t *ticket)
{
	uint64_t value = __atomic_load_n(ticket, __ATOMIC_ACQUIRE);

	return value >> 32 == pool->epoch ? (uint32_t)value : 0;
}

static uint32_t issue(struct pool *pool, uint64_t *ticket, struct encoder_entry *entry)
{
	uint32_t id = weft_names_intern(pool, entry);

	if (id)
		__atomic_store_n(ticket, names_ticket(pool, id), __ATOMIC_RELEASE);
	return id;
}

uint32_t weft_names_site(struct pool *pool, weft_site *site, const weft_arg *args)
{
	struct encoder_entry entry;
	uint32_t id = valid_id(pool, &site->ticket);

	if (id)
		return id;
	encoder_describe(&entry, site, args);
	return issue(pool, &site->ticket, &entry);
}

bool weft_names_tracks(struct pool *pool, const weft_arg *args)
{
	struct encoder_entry entry;

	for (; args && args->type; args++) {
		weft_track *track = args->type == WEFT_TYPE_TRACK ? args->as.track : NULL;

		if (!track || valid_id(pool, &track->ticket))
			continue;
		encoder_describe_track(&entry, track);
		if (!issue(pool, &track->ticket, &entry))
			return false;
	}
	return true;
}
