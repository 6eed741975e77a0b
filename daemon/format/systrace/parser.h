/* parser.h - what the parts of the text reader share.
 * A line often comes before the one that tells its thread's process. So a first pass only learns
 * threads and spools the lines, and a second turns them into events. */
#pragma once
#include "format/systrace/line.h"
#include "format/systrace/systrace.h"

/* How sure a thread's process is. Surer evidence, or later evidence as sure, replaces it. */
enum evidence {
	EVIDENCE_NONE,
	EVIDENCE_HINT,	 /* the pid of a marker that may speak of another process */
	EVIDENCE_COLUMN, /* the tgid column, which is looked up only when the trace is printed */
	EVIDENCE_SPAN,	 /* the pid of its own span */
};

struct task {
	int32_t tid, pid;
	enum evidence evidence;
	struct track *track; /* in `pid`, once it was needed */
	struct buf name;
};

struct tally {
	struct str name;
	uint64_t lines;
};

struct systrace_parser {
	struct input *input;
	struct map tasks;     /* by tid */
	struct map memories;  /* by rss_stat's mm_id: the process */
	bool has_escapes;     /* weft wrote the text */
	bool has_waking;      /* then sched_wakeup only repeats it */
	uint64_t line_number; /* of the last line fed */
	uint64_t event_lines, other_lines, first_other_line;
	ARRAY(struct tally) skipped; /* by event name */
	cJSON *summary;

	struct buf spool;	     /* the lines that are not yet in the file */
	int spool_fd;		     /* -1 until the first block is full */
	ARRAY(size_t) spooled_sizes; /* of each block in the file */

	struct buf args, label, scratch[3]; /* for one line at a time */
};

/* What became of a line, unless it is -errno. */
enum line_fate {
	LINE_READ,
	LINE_SKIPPED,
	LINE_MALFORMED,
};

struct task *tasks_get(struct systrace_parser *parser, int32_t tid);
/* The first pass keeps the earliest of equal evidence; the second follows a tid that is reused. */
void tasks_place(struct task *task, int32_t pid, enum evidence evidence, bool follow);
void tasks_name(struct systrace_parser *parser, struct task *task, struct str comm);
struct track *tasks_track(struct systrace_parser *parser, struct task *task);
/* Places the threads that the input already had. */
void tasks_adopt(struct systrace_parser *parser);
/* Gives their names to the threads and processes that have none. */
void tasks_finish(struct systrace_parser *parser);
void tasks_free(struct systrace_parser *parser);

/* These add the events of one line. They return its fate, or -errno. */
int import_marker(struct systrace_parser *parser, const struct line *line, struct task *task,
		  struct str payload);
int import_flow(struct systrace_parser *parser, const struct line *line, struct task *task);
int import_kernel(struct systrace_parser *parser, const struct line *line, struct task *task);

/* Text from a line as it was before weft escaped it. It lasts until `slot` is used again. */
static inline struct str parser_text(struct systrace_parser *parser, size_t slot, struct str text)
{
	return parser->has_escapes ? line_unescape(&parser->scratch[slot], text) : text;
}
