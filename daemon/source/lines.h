/* lines.h - a stream of text lines, each a marker or a Chrome JSON event, as an emitter's events.
 * Loop thread only; it knows no socket. The bytes may be anything. Whatever pid or tid a line
 * names, its event stays in the writer's own process. docs/shell.md gives the rules. */
#pragma once
#include "source/emitter.h"

#define LINES_MAX 65536 /* bytes in one, without its newline */
#define LINES_CATEGORY "text"

/* What all streams share. All zeros is a new one. */
struct lines_scratch {
	struct chrome_parser *json;
	struct buf args, name;
};

/* What the streams of one process share. */
struct lines_process {
	struct emitter *emitter;
	int32_t pid;
	struct map async; /* whether each open async span was recorded */
};

struct lines {
	struct lines_scratch *scratch;
	struct lines_process *process;
	unsigned row;	  /* for lines with no tid: 0 is the main thread, the rest are rows */
	int64_t begun_ns; /* if not 0, the time of a begin that has none */
	/* Either may change `process` and `row`, and `directive` may call lines_take(). */
	void (*refused)(struct lines *lines, const char *why, struct str line);
	void (*directive)(struct lines *lines, struct str line); /* it starts with '@' */

	struct buf partial;
	bool overlong;
};

/* Takes bytes that may end anywhere. */
void lines_feed(struct lines *lines, struct str bytes);
/* Takes a last line that has no newline, and frees the stream's memory. */
void lines_finish(struct lines *lines);
/* Takes one whole line that is no directive. */
void lines_take(struct lines *lines, struct str line);

void lines_process_free(struct lines_process *process, int64_t ended_ns);
void lines_scratch_free(struct lines_scratch *scratch);
