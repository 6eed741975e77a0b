/* snapshot_file.h - writes the items of a snapshot, one after another. One thread.
 * The first error sticks, and later items are dropped. */
#pragma once
#include "trace/store/pages.h"

struct snapshot_file {
	int fd;
	off_t size;
	int error;	    /* 0 or -errno */
	size_t waiting_len; /* small items are written together; `size` counts them already */
	char waiting[16384];
};

/* Writes `head`, and the body that it gives the size of. */
void snapshot_file_put(struct snapshot_file *file, const struct stored *head, const void *body);
/* The same, with the body of an item in the store. */
void snapshot_file_copy(struct snapshot_file *file, const struct stored *head, struct pages *pages,
			const struct extent *extent);
/* Writes what pending_write() gives. Returns false if that is nothing. */
struct pending;
bool snapshot_file_put_pending(struct snapshot_file *file, const struct pending *pending,
			       uint64_t pin);
/* Ends the file. `lost` is for events that no process in it accounts for. Returns its error. */
int snapshot_file_end(struct snapshot_file *file, uint64_t lost, const struct clock_table *clock,
		      int64_t end_ns);
