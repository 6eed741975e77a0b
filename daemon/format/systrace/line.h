/* line.h - the syntax of one line of kernel trace text. Any thread; trusts nothing. */
#pragma once
#include "base/str.h"

/* Comments through which weft's own files say more than the format can. */
#define LINE_ESCAPES "# weft-escapes: \\xNN"
#define LINE_PROCESS "# weft-process: " /* pid name */
#define LINE_NAME_EVENT "weft_name"	/* an event that only repeats its thread's name */
#define LINE_THREAD "# weft-thread: "	/* pid tid */
#define LINE_SUMMARY "# weft-summary: " /* JSON */

/* An event that viewers ignore: "out 7 " or "in 7 ", then a begin marker for the flow's name. In an
 * async span, "of cookie name|" comes before that marker. */
#define LINE_FLOW_EVENT "weft_flow"

#define LINE_CLOCK_SYNC "trace_event_clock_sync: "

/* "comm-tid (tgid) [cpu] flags seconds: event: payload" */
struct line {
	struct str comm, event, payload;
	int32_t tid;
	int32_t tgid; /* 0 when not given */
	int32_t cpu;
	int64_t ts_ns;
};

bool line_parse(struct str text, struct line *line);
/* If the line is a write to trace_marker, gives what was written. */
bool line_marker(const struct line *line, struct str *payload);

/* The word after `key`, such as "pid=", in a payload. It is empty if there is none. */
struct str line_field(struct str payload, const char *key);
/* The same, as a number. A unit may follow it. */
bool line_number(struct str payload, const char *key, int64_t *value);

/* A thread's state as sched_switch prints it, from and to the bits of Linux 4.14 and later. */
uint64_t line_parse_state(struct str letters);
void line_add_state(struct buf *out, uint64_t state);

/* Where text goes in a line decides which characters would end its field. */
enum line_place {
	LINE_NAME,
	LINE_COMM,
	LINE_KEY,
	LINE_VALUE,
};

/* Appends `text` as valid UTF-8, with \xNN for each byte that could be taken for syntax. */
void line_escape(struct buf *out, struct str text, enum line_place place);
void line_escape_byte(struct buf *out, char byte);
/* Undoes that. The result is `text` itself, or lies in `scratch`. */
struct str line_unescape(struct buf *scratch, struct str text);
