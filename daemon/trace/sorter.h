/* sorter.h - a stable sort of more records than fit in memory. One thread.
 * Records gather in a buffer, which goes to a scratch file as a sorted run whenever it is full.
 * Input that is already in order is never moved, and makes a single run. */
#pragma once
#include "trace/heap.h"
#include "trace/packing.h"

#define SORTER_BUFFER_BYTES ((size_t)4 << 20)
#define SORTER_BUFFER_RECORDS ((size_t)1 << 17)

struct sorter_record {
	int64_t key;
	uint64_t rank; /* among equal keys; 0 and values just below 2^64 take the least room */
	struct str bytes;
};

struct sorter_run;

struct sorter {
	struct buf buffer;
	size_t buffered;
	bool in_order;		      /* the buffer is */
	struct sorter_record first;   /* of the buffer, once it is in order */
	struct sorter_record last;    /* added to the buffer */
	struct sorter_record spilled; /* the last in the file */
	int fd;
	int error;
	uint64_t file_bytes;
	ARRAY(struct sorter_run) runs;
	struct heap heap; /* of the runs being read, but for `top` */
	struct sorter_run *top;
};

void sorter_init(struct sorter *sorter);
void sorter_free(struct sorter *sorter);

/* Returns 0 or -errno. The first error sticks, and reading returns it too. */
int sorter_add(struct sorter *sorter, int64_t key, uint64_t rank, struct str bytes);
/* Gives back the buffer's memory, unless that is little. */
void sorter_rest(struct sorter *sorter);

/* Starts reading from the least record. Add nothing until sorter_close(). */
int sorter_open(struct sorter *sorter);
/* Returns 1 and lends a record until the next call, 0 at the end, or -errno. */
int sorter_next(struct sorter *sorter, const struct sorter_record **record);
void sorter_close(struct sorter *sorter);
