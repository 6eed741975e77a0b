/* link.h - the socket to the daemon. Any thread, and signal handlers. Nothing here waits, unless
 * the daemon is a private one that asked for it. */
#pragma once
#include "pool.h"
#include "state.h"

/* The current pool, made if need be and sent to this daemon if it has not been. NULL if there can
 * be none. A failed send is tried again by a later call, at most once a second. */
struct pool *weft_link_pool(const struct settings *settings);

static inline bool link_is_up(struct pool *pool, const struct settings *settings)
{
	return atomic_load(&pool->sent_to) == settings->daemon_id;
}

/* Asks the daemon to drain the pool. */
void weft_link_wake(struct pool *pool);

struct link_wait {
	uint32_t heartbeat;
	int64_t since_ns;
};

/* Pauses briefly and returns true, if the daemon wants writers to wait and is making progress.
 * Start with a zeroed `wait`. */
bool weft_link_wait(const struct settings *settings, struct link_wait *wait);
