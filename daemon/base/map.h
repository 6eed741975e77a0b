/* map.h - a hash table from a pair of integers to a non-NULL pointer. One thread at a time.
 * To key by string, use two str_hash() values with different seeds, or one and an owner. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t a, b;
	void *value; /* NULL in a free slot */
};

/* All zeros is an empty map. */
struct map {
	struct map_entry *entries;
	size_t len;
	size_t capacity;
};

/* A bijection that spreads every input bit over the result. */
static inline uint64_t map_mix(uint64_t x)
{
	x = (x ^ x >> 32) * 0x9e3779b97f4a7c15;
	x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
	return x ^ x >> 32;
}

void *map_get(const struct map *map, uint64_t a, uint64_t b); /* NULL if absent */
void map_put(struct map *map, uint64_t a, uint64_t b, void *value);
void *map_remove(struct map *map, uint64_t a, uint64_t b); /* returns what was there */
void map_free(struct map *map);				   /* leaves it empty; frees no value */
void map_clear(struct map *map);			   /* the same, but keeps its memory */

/* Visits the entries in an order that differs between runs. The map must not change meanwhile. */
#define map_for_each(entry, map) \
	for (struct map_entry *entry = map_next(map, NULL); (entry); (entry) = map_next(map, entry))
struct map_entry *map_next(const struct map *map, struct map_entry *previous);
