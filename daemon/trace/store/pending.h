/* pending.h - one process's spans that have begun in halves.h's way and have not ended. One thread.
 *
 * A thread's open spans start each of its chunks; these are in no chunk but the one that began
 * them. So each begin is remembered as a chunk of its own, a remnant, which counts as no event and
 * goes into the snapshots that lack the original. In doubt a span is forgotten: none is ever made
 * to look stuck. */
#pragma once
#include "trace/store/halves.h"

#define PENDING_MAX 16384	  /* of one process; the oldest stay */
#define PENDING_PER_SECOND 131072 /* halves of one process that are taken in */
#define PENDING_BYTES (16 * MIB)  /* of all that share an account */

struct pending;
struct interest;

/* Makes *pending if it is NULL and there is something to remember; its memory is added to
 * *account. Give it each thread's chunks in order. */
void pending_take(struct pending **pending, int64_t *account, const struct halves *halves);
/* Notes that the process may have open spans of which the store has not been told. */
void pending_doubt(struct source *source);
/* Each of these accepts NULL. */
void pending_free(struct pending **pending);

/* Forgets the spans whose ends may be missed: all, or those that `interest` does not want. */
void pending_forget(struct pending *pending, const struct interest *interest);

/* A copy of the open spans that `interest` wants. */
struct pending *pending_copy(const struct pending *pending, int64_t *account,
			     const struct interest *interest);

/* Appends the remnants that a snapshot needs, as stored items. It has the store's open chunks and
 * those with its `pin`; or with 0, none. */
void pending_write(const struct pending *pending, uint64_t pin, struct buf *out);
/* Appends the stored_spot of each begin that has not ended. */
void pending_write_open(const struct pending *pending, struct buf *out);
