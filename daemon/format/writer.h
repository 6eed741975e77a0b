/* writer.h - buffered output to a file that gets its name only when it is complete. One thread.
 * The first error sticks: later writes are dropped, and writer_commit() returns it. */
#pragma once
#include "base/str.h"

#define WRITER_FLUSH_BYTES ((size_t)256 * 1024)

struct writer {
	struct buf buf;	   /* append to it, then call writer_done() */
	int error;	   /* 0 or -errno */
	uint64_t flushed;  /* bytes before `buf`, uncompressed */
	const char *name;  /* the path as the user gave it */
	struct buf remark; /* from the sink: what the format could not hold */
	/* From a sink whose format has compression of its own: returns what to write in place of
	 * `records`, perhaps built in `room`. It runs on another thread, past the first MiB. */
	struct str (*pack)(struct buf *room, struct str records);
	bool is_urgent; /* from the owner: CPU time matters more than size, so `pack` is not used */
};

/* "-" is standard output. A device or pipe at `path` is written in place; a symbolic link is
 * followed. A new file is private to its owner. It borrows `path`. */
int writer_open(struct writer **out, const char *path, bool gzip);
/* Writes to `fd`, which it borrows. */
struct writer *writer_for_fd(int fd, bool gzip);
bool writer_is_terminal(struct writer *writer);
void writer_flush(struct writer *writer);
/* The path of the unfinished file, for a library that opens it by itself. */
const char *writer_path(struct writer *writer);
/* Finishes the file, gives it its name and says how large it is. */
int writer_commit(struct writer *writer, uint64_t *file_bytes);
/* Removes the unfinished file; for a signal handler that ends the program. Accepts NULL. */
void writer_abandon(struct writer *writer);
/* Removes the file unless it was committed. Accepts NULL. */
void writer_free(struct writer *writer);

/* Call it after each record. */
static inline int writer_done(struct writer *writer)
{
	if (UNLIKELY(writer->buf.len >= WRITER_FLUSH_BYTES))
		writer_flush(writer);
	return writer->error;
}
