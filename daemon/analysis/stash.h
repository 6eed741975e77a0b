/* stash.h - spans' arguments, of which only a few will be wanted again. One thread.
 * All but the newest are in a scratch file. The first error sticks. */
#pragma once
#include "base/str.h"

/* Start with { .fd = -1 }. */
struct stash {
	struct buf newest;
	uint64_t file_bytes;
	int fd;
	int error; /* 0 or -errno */
};

/* Keeps `args`, cut as those of a span_instance are. Returns a ticket, which is never 0. */
uint64_t stash_put(struct stash *stash, struct str args);
/* Fills the empty `args`. Returns 0 or -errno. */
int stash_get(const struct stash *stash, uint64_t ticket, struct buf *args);
void stash_free(struct stash *stash);
