/* pool.h - the daemon's end of one client's pool. Loop thread only; it knows no socket.
 * The client can rewrite the pool at any time, so every field is read once, into a copy, and only
 * the copy is checked. Only the tables are mapped: reading a hole in the rest through a mapping
 * would make the daemon pay for the page. */
#pragma once
#include "base/quota.h"
#include "trace/store/store.h"

#define POOL_NOT_SEALED "its pool is not a sealed memfd"

struct pool;

/* Takes `fd`. On failure, *why says what is wrong with it. */
int pool_open(struct pool **out, int fd, const char **why);
void pool_close(struct pool *pool); /* accepts NULL */

/* Fills in what the pool says of itself. Its owner is the user who made it: one who has dropped
 * privileges since must not hand its earlier events to its new uid. */
void pool_describe(const struct pool *pool, struct stored_process *process);

/* Tells the client that this daemon has its pool, though it never sent it. */
void pool_mark_fetched(struct pool *pool, uint64_t daemon_id);
/* Has the copy of the library that wrote it been unloaded? */
bool pool_is_unloaded(const struct pool *pool);

enum pool_depth {
	POOL_FULL_CHUNKS,
	POOL_EVERYTHING, /* unfinished chunks and hotness counters too */
	POOL_FOR_A_DUMP, /* and the present names of its threads */
};

/* Charges `account` for the tables that are in use; a drain looks no further than that. Returns
 * NULL, or why the user can have no more. With `force` it does not fail. */
const char *pool_charge(struct pool *pool, struct quota_account *account, bool force);

/* Moves events into `source`, and takes the work, counted in bytes, off *allowance. Returns 1 if
 * that ran out first, 0, or -errno if the pool makes no sense. */
int pool_drain(struct pool *pool, struct source *source, enum pool_depth depth, int64_t *allowance);

/* Gives back the pages of chunks that have not been needed since the last call. */
void pool_trim(struct pool *pool);

/* Has the client called weft_trigger() since the last call? */
bool pool_take_trigger(struct pool *pool);
