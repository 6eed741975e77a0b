#include "base/map.h"

#include "base/mem.h"

static size_t home(const struct map *map, uint64_t a, uint64_t b)
{
	/* The table's address salts the hash, so that a peer cannot pick keys that collide. */
	return map_mix(map_mix(a ^ (uintptr_t)map->entries) ^ b) & (map->capacity - 1);
}

static struct map_entry *find(const struct map *map, uint64_t a, uint64_t b)
{
	for (size_t i = home(map, a, b);; i = (i + 1) & (map->capacity - 1)) {
		struct map_entry *entry = &map->entries[i];

		if (!entry->value || (entry->a == a && entry->b == b))
			return entry;
	}
}

static void grow(struct map *map)
{
	struct map old = *map;

	map->capacity = old.capacity ? 2 * old.capacity : 8;
	map->entries = mem_zero(map->capacity * sizeof(*map->entries));
	map_for_each (entry, &old)
		*find(map, entry->a, entry->b) = *entry;
	free(old.entries);
}

void *map_get(const struct map *map, uint64_t a, uint64_t b)
{
	return map->len ? find(map, a, b)->value : NULL;
}

void map_put(struct map *map, uint64_t a, uint64_t b, void *value)
{
	if (4 * (map->len + 1) > 3 * map->capacity)
		grow(map);

	struct map_entry *entry = find(map, a, b);
	map->len += !entry->value;
	*entry = (struct map_entry){ a, b, value };
}

void *map_remove(struct map *map, uint64_t a, uint64_t b)
{
	struct map_entry *entry = map->len ? find(map, a, b) : NULL;

	if (!entry || !entry->value)
		return NULL;

	void *value = entry->value;
	size_t mask = map->capacity - 1;
	size_t hole = entry - map->entries;

	/* Pull back each follower that the hole would cut off from its home. */
	for (size_t i = (hole + 1) & mask; map->entries[i].value; i = (i + 1) & mask) {
		size_t displaced = (i - home(map, map->entries[i].a, map->entries[i].b)) & mask;

		if (displaced >= ((i - hole) & mask)) {
			map->entries[hole] = map->entries[i];
			hole = i;
		}
	}
	map->entries[hole].value = NULL;
	map->len--;
	return value;
}

void map_clear(struct map *map)
{
	for (size_t i = 0; i < map->capacity; i++)
		map->entries[i].value = NULL;
	map->len = 0;
}

void map_free(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}

struct map_entry *map_next(const struct map *map, struct map_entry *previous)
{
	for (size_t i = previous ? previous - map->entries + 1 : 0; i < map->capacity; i++)
		if (map->entries[i].value)
			return &map->entries[i];
	return NULL;
}
