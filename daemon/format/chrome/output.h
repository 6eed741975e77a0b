/* output.h - the writer's state, and the steps that every event is written in: a start, members
 * of its own, and an end. One thread. */
#pragma once
#include "format/chrome/describe.h"
#include "format/chrome/envelope.h"
#include "format/chrome/print.h"
#include "format/systrace/systrace.h"

#define FIXED_BYTES (32 + 2 * CHROME_NUMBER_BYTES) /* of an event's start, beside its names */

struct chrome_sink {
	struct sink sink;
	struct writer *writer;
	struct buf *out;
	struct chrome_envelope envelope;
	struct chrome_descriptions descriptions;
	struct map arrows; /* those that wait for their IN; free() each */
	struct systrace_printer printer;
	bool has_kernel_text;
	/* The latest time, and where its first event is in `out`; SIZE_MAX if that was flushed. */
	int64_t now_ns;
	size_t now_at;
	struct buf extra; /* the members of the current event's "weft" object */
	struct buf scratch, quoted;
};

static inline uint64_t chrome_file_time(const struct chrome_sink *self, int64_t ts_ns)
{
	return MAX(ts_ns - self->envelope.origin_ns, 0);
}

/* Writes an event as far as its time, and leaves room for a duration. */
static inline char *chrome_put_start(struct chrome_sink *self, char phase, struct str label,
				     struct str place, int64_t ts_ns)
{
	char *at = buf_reserve(self->out, label.len + place.len + FIXED_BYTES);

	at = CHROME_PUT(at, "{\"ph\":\"?\",");
	at[-3] = phase;
	at = mempcpy(at, label.text, label.len);
	at = mempcpy(at, place.text, place.len);
	return chrome_put_time(at, chrome_file_time(self, ts_ns));
}

/* Notes how many open spans of `row` end just as this event happens inside them. */
static inline void chrome_note_tie(struct chrome_sink *self, const struct chrome_row *row,
				   int64_t ts_ns)
{
	size_t depth = row->open.len;

	while (depth && UNLIKELY(row->open.items[depth - 1].end_ns == ts_ns))
		depth--;
	if (depth < row->open.len) {
		chrome_add_key(&self->extra, STR("inside"));
		chrome_add_int(&self->extra, (int64_t)(row->open.len - depth));
	}
}

void chrome_start_event(struct chrome_sink *self, char phase, struct str label, struct str place,
			int64_t ts_ns);
/* Starts a member of the event's "weft" object. The caller appends its value to the result. */
struct buf *chrome_extra(struct chrome_sink *self, struct str key);
/* Writes `opening`, the event's arguments and a closing brace, if it has any arguments. */
void chrome_add_args(struct chrome_sink *self, struct str opening, const struct event *event);
void chrome_end_event(struct chrome_sink *self, struct str source);
void chrome_end_with_args(struct chrome_sink *self, const struct event *event,
			  const struct chrome_label *label);
/* Returns the place of `track` on the overhead row, and notes where the event belongs. */
struct str chrome_move_to_overhead(struct chrome_sink *self, const struct track *track);
