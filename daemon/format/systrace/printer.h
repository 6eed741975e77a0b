/* printer.h - the columns that start every line, for the kernel's lines and for markers. */
#pragma once
#include "format/systrace/systrace.h"

struct systrace_task {
	struct buf columns;	       /* "comm-tid (pid) [", once it was needed */
	const struct track *cut_short; /* itself, once a name with a space has been a field */
	bool has_priority;
	int16_t priority;
};

/* The format has only positive ids, and none for the host: those get the highest there are. */
int32_t printer_pid(const struct process *process);

/* Appends "comm-tid (pid) [cpu] .... seconds: ". A track that is no thread, nor shown as one,
 * speaks as the main thread of its process. NULL is the idle thread. */
void printer_start_line(struct systrace_printer *printer, struct buf *out,
			const struct track *track, uint32_t cpu, int64_t ts_ns);

/* Appends `value`, with zeros before it up to `width` digits. */
void printer_add_unsigned(struct buf *out, uint64_t value, size_t width);
void printer_add_signed(struct buf *out, int64_t value);

static inline void printer_add(struct buf *out, struct str text)
{
	buf_add(out, text.text, text.len);
}
