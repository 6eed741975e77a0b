/* clients.h - the processes that link libweft: their connections, their pools and their deaths.
 * Loop thread only. Only a peer's uid and pid are trusted; a bad peer loses its connection.
 * Each user's pools are read only so far in one turn of the loop; the rest waits in a backlog. */
#pragma once
#include "source/pool.h"
#include "source/watch.h"

struct clients {
	struct listener listener;
	uv_loop_t *loop;
	struct store *store;
	struct quotas *quotas;
	_Atomic uint32_t *heartbeat; /* in the state page, if writers wait; else NULL */
	struct list all, backlog;
	struct map by_source;
	uv_idle_t catch_up;
	uint64_t sweeps;
	bool turned_away; /* a connection was over its quota; the owner clears this */
	/* Optional: a process has called weft_trigger(), and is about to be drained. */
	void (*triggered)(struct clients *clients, struct source *source);
};

/* Set `loop`, `store`, `quotas` and `heartbeat` first. Takes the listening `fd`. */
int clients_start(struct clients *clients, int fd);
/* Takes a pool that its process has not sent, and tells it that the daemon of this id has. */
void clients_take(struct clients *clients, const struct ucred *peer, int pool_fd,
		  uint64_t daemon_id);
/* Stores what is left, and lets go of everything. Live processes stay live in the store. */
void clients_stop(struct clients *clients);

/* Brings the store up to date with every process that has connected. */
void clients_sweep(struct clients *clients, enum pool_depth depth);
/* Did the last sweep leave some of this process's events for later? */
bool clients_are_behind(const struct clients *clients, const struct source *source);
/* Call it once a second. */
void clients_tick(struct clients *clients);

/* Records why a peer was turned away, for the log and `weft status`. */
PRINTF(3, 4)
void clients_refuse(struct clients *clients, const struct ucred *peer, const char *format, ...);
