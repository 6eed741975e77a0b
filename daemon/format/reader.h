/* reader.h - buffered input from a file or pipe, decompressed if it is gzip or zlib. One thread. */
#pragma once
#include "base/str.h"

struct progress;

struct reader {
	struct str data; /* read and not yet skipped; valid until the next reader_fill() */
	uint64_t offset; /* of `data`, in the decompressed bytes */
	bool cut_short;	 /* the compressed stream ended early */
	const char *name;
	/* For a library that opens the file itself. NULL for a pipe or a compressed file. */
	const char *path;
	uint64_t file_bytes; /* 0 for a pipe */
};

int reader_open(struct reader **out, const char *path, struct progress *progress);
/* Reads `bytes`, which it borrows. */
struct reader *reader_for_bytes(struct str bytes);
void reader_free(struct reader *reader); /* accepts NULL */

/* Reads until `data` has at least `size` bytes. Returns 1, 0 if the file ends first, or -errno. */
int reader_fill(struct reader *reader, size_t size);

static inline void reader_skip(struct reader *reader, size_t size)
{
	reader->data = (struct str){ reader->data.text + size, reader->data.len - size };
	reader->offset += size;
}

/* For a format that reads by `path`: how far it is, from 0 to 1. Returns 0 or -errno. */
int reader_report(struct reader *reader, double done);

/* Keeps the cause, with its line or offset, for the user. Returns -EBADMSG. */
PRINTF(2, 3) int reader_fail(struct reader *reader, const char *format, ...);
const char *reader_failure(const struct reader *reader); /* or NULL */
