/* sink.h - what the parts of the text writer share. One thread. */
#pragma once
#include "format/format.h"
#include "format/systrace/printer.h"

/* What the format has no place for. */
enum loss {
	LOSS_SAMPLE,
	LOSS_INSTANT,
	LOSS_SCOPE,
	LOSS_FRACTION,
	LOSS_NESTING,
	LOSS_UNIT,
	LOSS_METADATA,
	LOSS_COUNT
};

struct process_state {
	const struct track *main_thread;
	bool is_named;
};

/* An open async span. Viewers pair by process, name and cookie. */
struct cookie {
	uint64_t scope, value;
	size_t name_at; /* in its row's `names` */
};

struct row {
	ARRAY(struct cookie) open;
	struct buf names; /* of those, as their markers have them */
	/* The line that ends an instant waits until its flows have been written. */
	struct buf end;
	uint32_t flows_left;
};

struct text_sink {
	struct sink sink;
	struct writer *writer;
	struct systrace_printer printer;
	ARRAY(struct process_state) processes; /* by index */
	ARRAY(struct row) rows;		       /* by track index */
	ARRAY(struct str) tags;		       /* by site index; empty until known */
	struct map cookies;		       /* those in use */
	uint64_t next_cookie;
	uint64_t losses[LOSS_COUNT];
	struct buf args, value;
};

/* These append the lines of one event. An instant is a span. */
void export_span(struct text_sink *text, const struct event *event);
void export_flow(struct text_sink *text, const struct event *event);
void export_counter(struct text_sink *text, const struct event *event);
