/* arena.h - many small objects that are all freed at once. One thread at a time. */
#pragma once
#include "base/str.h"

/* All zeros is an empty arena. */
struct arena {
	ARRAY(char *) blocks;
	char *room;
	size_t room_len;
};

/* Zeroed, and aligned to 8 bytes. */
__attribute__((returns_nonnull)) void *arena_zero(struct arena *arena, size_t size);
/* The copy is followed by a NUL. */
struct str arena_copy(struct arena *arena, struct str text);
void arena_free(struct arena *arena); /* leaves it empty */
