/* finder.h - a hash table from an item's hash to its number, for items that are kept in an array.
 * One thread at a time. It holds no keys, so it is a third of a map's size: the caller compares.
 *
 *	finder_for_each (number, &finder, hash)
 *		if (is_wanted(items[number - 1]))
 *			return number;
 *	finder_add(&finder, hash, ++len);
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty table. */
struct finder {
	struct finder_slot {
		uint32_t hash;
		uint32_t number; /* 0 in a free slot */
	} * slots;
	size_t len;
	size_t capacity;
};

/* `number` is not 0. Salt `hash` with an address, so that no input can pick ones that collide. */
void finder_add(struct finder *finder, uint32_t hash, uint32_t number);
void finder_remove(struct finder *finder, uint32_t hash, uint32_t number); /* if it is there */
void finder_free(struct finder *finder);				   /* leaves it empty */
void finder_clear(struct finder *finder); /* the same, but keeps its memory */

/* The next number with this hash, from slot *at on; 0 if there is none. */
static inline uint32_t finder_next(const struct finder *finder, uint32_t hash, uint32_t *at)
{
	while (finder->len) {
		struct finder_slot slot = finder->slots[(*at)++ & (finder->capacity - 1)];

		if (!slot.number || slot.hash == hash)
			return slot.number;
	}
	return 0;
}

#define finder_for_each(number, finder, hash)       \
	for (uint32_t number, number##_at = (hash); \
	     ((number) = finder_next(finder, hash, &number##_at));)
