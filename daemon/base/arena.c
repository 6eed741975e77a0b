#include "base/arena.h"

#define BLOCK_BYTES ((size_t)64 << 10)

void *arena_zero(struct arena *arena, size_t size)
{
	size = (MAX(size, 1) + 7) & ~(size_t)7;
	if (size > BLOCK_BYTES / 8)
		return ARRAY_PUSH(arena->blocks, mem_zero(size));
	if (size > arena->room_len) {
		arena->room = ARRAY_PUSH(arena->blocks, mem_zero(BLOCK_BYTES));
		arena->room_len = BLOCK_BYTES;
	}
	arena->room += size;
	arena->room_len -= size;
	return arena->room - size;
}

struct str arena_copy(struct arena *arena, struct str text)
{
	char *copy = arena_zero(arena, text.len + 1);

	if (text.len)
		memcpy(copy, text.text, text.len);
	return (struct str){ copy, text.len };
}

void arena_free(struct arena *arena)
{
	for (size_t i = 0; i < arena->blocks.len; i++)
		free(arena->blocks.items[i]);
	free(arena->blocks.items);
	*arena = (struct arena){ 0 };
}
