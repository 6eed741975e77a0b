/* reel.h - joins the snapshots of one capture into one, in a scratch file. One thread.
 * Memory follows the number of processes. Events for which the disk has no room are counted as
 * lost. Errors are -errno. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reel;

int reel_new(struct reel **out);
void reel_free(struct reel *reel); /* accepts NULL */

/* Takes the next snapshot. The one before must have been wound to its end. Threads are drained one
 * by one, so its last `sweep_ns` can have a message's receipt, and only the next snapshot its
 * sending. */
int reel_load(struct reel *reel, int fd, int64_t sweep_ns);
/* Moves its oldest events onto the reel until that holds about `bytes`, but never stops within a
 * sweep. With `must_cut` it stops before the sweep in any case. Returns 1 if some events are left,
 * 0 or -errno. */
int reel_wind(struct reel *reel, int64_t bytes, bool must_cut);

/* Returns the descriptor of a snapshot of what the reel holds, good until the reel changes. */
int reel_snapshot(struct reel *reel);
/* Empties the reel. With `as_lost` its events are counted as lost in what follows. */
void reel_clear(struct reel *reel, bool as_lost);

int64_t reel_size(const struct reel *reel);
size_t reel_processes(const struct reel *reel);
uint64_t reel_events(const struct reel *reel); /* kept or lost */
/* Why events have been counted as lost since the last call, or 0. */
int reel_take_error(struct reel *reel);
