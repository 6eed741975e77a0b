/* carry.h - takes the spans that are open at the end of one file over to the next. One thread.
 * A span is then in one file only, the one in which it ends, with its true start. The origins of
 * flows go over too, so that an arrow is in the file in which it arrives.
 *
 * For each file: carry_into() its trace, replay that with the carry in the filter, carry_advance().
 * The trace has one input, a snapshot that `is_cut`. */
#pragma once
#include "trace/trace.h"

#define CARRY_MAX 65536 /* spans that do not nest on a thread; and, besides, unmatched origins */

struct carried;
struct origins;
struct row;

/* All zeros is an empty one. */
struct carry {
	/* The next file does not follow on from this one, so an end may be missed. Only the spans
	 * that their threads tell of again are left for it. */
	bool has_gap;
	ARRAY(struct carried *) before, after;
	ARRAY(uint64_t) left_out; /* the numbers of untold spans; in order, after carry_close() */
	/* Of the pass under way. */
	uint64_t untold;
	size_t next_left_out;
};

void carry_free(struct carry *carry);
/* Adds what the file before left over. Returns 0 or -errno. */
int carry_into(const struct carry *carry, struct trace *trace);
void carry_advance(struct carry *carry);

/* For the replay. A thread's last chunk tells which of its spans are open; those that are
 * EVENT_UNTOLD take a pass of their own, between these two. */
void carry_open(struct carry *carry);
void carry_close(struct carry *carry);
void carry_row(struct carry *carry, const struct row *row);
void carry_end(struct carry *carry, const struct event *end);

/* For every pass: once, and then for each span that is untold or outlasts its input. */
void carry_rewind(struct carry *carry);
bool carry_leaves_out(struct carry *carry, struct row *row, const struct event *begin);
/* After the last pass. Those that it takes no longer count as unmatched. */
void carry_origins(struct carry *carry, struct origins *origins, const struct trace *trace);
/* Threads are drained one by one, so the begin of this async end may be in the next file. */
bool carry_takes_end(const struct carry *carry, const struct event *end);
