/* feed.h - for the reader: moves a file through a tokenizer, and knows its line. One thread. */
#pragma once
#include "format/chrome/tokens.h"
#include "format/reader.h"

struct feed {
	struct reader *reader;
	struct tokens *tokens;
	uint64_t lines; /* that ended before the reader's offset */
};

/* Returns 0 at the end of the file, what `take` stopped with, or -errno. */
int feed_run(struct feed *feed);

/* After `take` stopped at a key. If its value is a string, hands that to `take_lines` in pieces
 * of whole lines, however long it is, and returns 1. Returns 0 if it is not, or -errno.
 * Either way the tokenizer can go on. */
int feed_long_string(struct feed *feed, int (*take_lines)(void *context, struct str lines),
		     void *context);

/* Calls reader_fail() with the place that was reached. */
int feed_fail(struct feed *feed, const char *cause);
