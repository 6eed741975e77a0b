/* pages.h - the store's file: items as chains of small pages, which survive a crash at any moment.
 * One thread. A crash keeps every store to the mapping, in order, so nothing needs a sync.
 * An item exists from when its head's `kind` is set until that is cleared. */
#pragma once
#include <sys/types.h>

#include "trace/clock.h"
#include "trace/stored.h"

#define PAGES_PAGE_SIZE 512

struct pages;

struct extent {
	struct stored *head; /* in the file; NULL while the extent is empty */
	uint32_t last, count;
};

/* Where an item's bytes come from or go to: memory if `memory` is set, else a file. */
struct place {
	char *memory;
	int fd;
	off_t offset;
};

/* Maps `fd`, which it takes. A file of another size, version or boot starts empty. */
int pages_open(struct pages **out, int fd, int64_t size);
void pages_close(struct pages *pages); /* accepts NULL */
/* The size that the file at `fd` was made with, or 0 if it is not a store of this boot. */
int64_t pages_size_of(int fd);

/* Finds the next sound item of this kind that the file held. Start with *cursor at 0. */
bool pages_recover(struct pages *pages, enum stored_kind kind, uint32_t *cursor,
		   struct extent *out);

struct clock_table *pages_clock(struct pages *pages);
/* How many pages there are in all, and are in use. A full disk lowers the first. */
uint32_t pages_capacity(const struct pages *pages);
uint32_t pages_used(const struct pages *pages);
int pages_disk_error(const struct pages *pages); /* why it is lower, as -errno; or 0 */

static inline uint32_t pages_for(enum stored_kind kind, size_t body_size)
{
	return (stored_head_size(kind) + body_size + PAGES_PAGE_SIZE - 1) / PAGES_PAGE_SIZE;
}

/* Lengthens an extent to `count` pages, if that many are free. A new one has a zeroed head. */
bool pages_grow(struct pages *pages, struct extent *extent, uint32_t count);
/* Ends the item, if it exists, and frees its pages. */
void pages_release(struct pages *pages, struct extent *extent);

/* Copies `size` bytes into or out of an extent, `offset` bytes after the start of its head. */
int pages_copy_in(struct pages *pages, const struct extent *extent, size_t offset, size_t size,
		  struct place from);
int pages_copy_out(struct pages *pages, const struct extent *extent, size_t offset, size_t size,
		   struct place to);

/* Lends those bytes: in place if they lie together, or else copied into `scratch`. */
const char *pages_view(struct pages *pages, const struct extent *extent, size_t offset, size_t size,
		       char *scratch);

struct pages_change {
	uint64_t *word; /* in a head */
	uint64_t value;
};

/* Makes up to three changes, all or none. */
void pages_change(struct pages *pages, const struct pages_change *changes, size_t count);

/* Sets a word after everything before it has been written. */
static inline void pages_commit(uint64_t *word, uint64_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
	atomic_signal_fence(memory_order_seq_cst);
}
