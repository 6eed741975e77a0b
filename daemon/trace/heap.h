/* heap.h - a priority queue: the least (major, minor, value) comes first. One thread at a time. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/mem.h"

struct heap_entry {
	int64_t major;
	uint64_t minor;
	void *value;
};

/* All zeros is an empty heap; items[0] is the least. Release it with free(heap.items). */
struct heap {
	struct heap_entry *items;
	size_t len;
	size_t capacity;
};

static inline bool heap_before(const struct heap_entry *a, const struct heap_entry *b)
{
	if (LIKELY(a->major != b->major))
		return a->major < b->major;
	if (a->minor != b->minor)
		return a->minor < b->minor;
	return (uintptr_t)a->value < (uintptr_t)b->value;
}

static inline void heap_rise(struct heap *heap, size_t at, struct heap_entry entry)
{
	for (; at && heap_before(&entry, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = entry;
}

static inline void heap_push(struct heap *heap, struct heap_entry entry)
{
	ARRAY_RESERVE(*heap, heap->len + 1);
	heap_rise(heap, heap->len++, entry);
}

/* Takes out the least entry and puts `entry` in. A newcomer mostly belongs near the leaves, so
 * the hole sinks all the way first, which takes no unpredictable branch. */
static inline void heap_replace(struct heap *heap, struct heap_entry entry)
{
	struct heap_entry *items = heap->items;
	size_t at = 0, len = heap->len;

	for (size_t child = 1; child < len; at = child, child = 2 * at + 1) {
		if (child + 1 < len)
			child += heap_before(&items[child + 1], &items[child]);
		items[at] = items[child];
	}
	heap_rise(heap, at, entry);
}

static inline struct heap_entry heap_pop(struct heap *heap)
{
	struct heap_entry least = heap->items[0];

	if (--heap->len)
		heap_replace(heap, heap->items[heap->len]);
	return least;
}
