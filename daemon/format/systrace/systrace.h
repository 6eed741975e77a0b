/* systrace.h - kernel trace text, for a format that embeds it: Chrome JSON's systemTraceEvents.
 * One thread. */
#pragma once
#include "base/map.h"
#include "trace/trace.h"

/* The categories of the spans on a TRACK_CPU. A hard interrupt is named after its handler and has
 * the arguments `irq` and `ret`; a soft one after its action, with `vec`. */
#define SYSTRACE_IRQ "irq"
#define SYSTRACE_SOFTIRQ "softirq"
#define SYSTRACE_IPI "ipi"

/* What a kernel line repeats from those before it. All zeros at first. */
struct systrace_printer {
	ARRAY(struct systrace_task) tasks; /* by track index */
	struct map running;		   /* by CPU: the track last switched to */
	int64_t last_ns;
};

/* Appends the comment lines that the text must start with. */
void systrace_print_header(struct buf *out);
/* Appends whole lines of valid UTF-8 for a switch, a wake-up, or the begin or end of a span on a
 * TRACK_CPU, at `ts_ns` (at least 0). Returns false, and appends nothing, for any other event. */
bool systrace_print_kernel(struct systrace_printer *printer, struct buf *out,
			   const struct event *event, int64_t ts_ns);
/* Appends the lines that the text must end with; often there are none. */
void systrace_print_footer(struct systrace_printer *printer, struct buf *out);
void systrace_printer_free(struct systrace_printer *printer);

struct systrace_parser;

struct systrace_parser *systrace_parser_new(struct input *input);
/* Takes any number of whole lines; the last needs no line end. Returns 0 or -errno. */
int systrace_parser_feed(struct systrace_parser *parser, struct str lines);
/* Adds the events to the input, and notes what was left out. Call it once the input's other threads
 * and its wall clock are known: it joins those threads, and keeps their names and that clock. */
int systrace_parser_finish(struct systrace_parser *parser);
void systrace_parser_free(struct systrace_parser *parser); /* accepts NULL */
