/* mem.h - allocation that cannot fail, and growable arrays. Any thread.
 * Running out of memory ends the program: what peers can make us hold is bounded by quotas,
 * and the daemon's history outlives the daemon. */
#pragma once
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define UNUSED __attribute__((unused))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

__attribute__((returns_nonnull)) void *mem_zero(size_t size);
__attribute__((returns_nonnull)) void *mem_resize(void *memory, size_t size);
/* The copy is followed by a NUL. */
__attribute__((returns_nonnull)) void *mem_copy(const void *memory, size_t size);
__attribute__((returns_nonnull)) PRINTF(1, 2) char *mem_printf(const char *format, ...);

/* Zeroed pages that take memory only once they are written, for an array that must never move. */
__attribute__((returns_nonnull)) void *mem_reserve(size_t size);
void mem_unreserve(void *memory, size_t size);

#define MEM_NEW(type) ((type *)mem_zero(sizeof(type)))

/* A growable array; all zeros is an empty one. Release it with free(array.items). */
#define ARRAY(type)              \
	struct {                 \
		type *items;     \
		size_t len;      \
		size_t capacity; \
	}

/* Makes room for `len` items. The room that it adds is zeroed. */
__attribute__((returns_nonnull)) void *mem_grow(void *items, size_t *capacity, size_t len,
						size_t item_size);

#define ARRAY_RESERVE(array, n)                                                  \
	((void)(LIKELY((n) <= (array).capacity) ||                               \
		((array).items = mem_grow((array).items, &(array).capacity, (n), \
					  sizeof(*(array).items)))))
#define ARRAY_PUSH(array, ...) \
	(ARRAY_RESERVE(array, (array).len + 1), (array).items[(array).len++] = (__VA_ARGS__))
/* Points at item `i`, first extending the array with zeroed items to reach it. */
#define ARRAY_AT(array, i)                                                                       \
	(ARRAY_RESERVE(array, (size_t)(i) + 1), (array).len = MAX((array).len, (size_t)(i) + 1), \
	 &(array).items[i])
