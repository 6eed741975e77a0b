/* foresight.h - what a first pass learns about events, kept on disk for the second. One thread.
 * Both passes number events alike, by an ordinal from 1. Most spans end soon after they begin,
 * and take four bytes in a table; all else goes through a sorter. */
#pragma once
#include "trace/event.h"
#include "trace/sorter.h"

#define FORESIGHT_WINDOW ((size_t)1 << 18) /* entries of the table that are in memory */
#define FORESIGHT_FLAG_BITS 2
#define FORESIGHT_FLAGS (EVENT_UNFINISHED | EVENT_TRUNCATED)

struct arrow {
	uint64_t id;
	int64_t out_ns, in_ns;
};

struct arrow_ids {
	uint64_t *items;
	size_t len;
	size_t capacity;
};

/* What lies ahead of one event. */
struct fate {
	int64_t dur_ns;
	unsigned flags;
	struct buf end_args;
	struct arrow_ids leaving, reaching;
};

struct foresight {
	uint32_t *window;
	uint64_t base; /* the ordinal of window[0] */
	int fd;
	int error; /* the first one sticks */
	struct sorter notes;
	struct buf record;
	/* While it is read. */
	const struct sorter_record *note;
	uint64_t noted; /* the ordinal of `note` */
	int64_t from_ns, to_ns;
	struct fate fate;
};

void foresight_init(struct foresight *foresight);
void foresight_free(struct foresight *foresight);

void foresight_put_end(struct foresight *foresight, uint64_t ordinal, int64_t dur_ns,
		       unsigned flags, struct str args);
void foresight_put_arrow(struct foresight *foresight, uint64_t ordinal, bool leaving,
			 const struct arrow *arrow);

/* Turns to reading, which leaves out the arrows that are not wholly between these times. */
int foresight_open(struct foresight *foresight, int64_t from_ns, int64_t to_ns);
/* Lends an event's fate, with its end if `with_end`. Ordinals must rise from call to call. */
const struct fate *foresight_get(struct foresight *foresight, uint64_t ordinal, bool with_end);
