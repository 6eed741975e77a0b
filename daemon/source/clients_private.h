/* clients_private.h - what clients.c and clients_greet.c share. */
#pragma once
#include "source/clients.h"

/* It has a socket until the program closes that, and a source from its greeting on. One that was
 * found in the store at start-up has only `source` and `death`, until it connects again. */
struct client {
	struct clients *clients;
	struct list link, backlog_link;
	struct ucred peer;
	struct watch *socket, *death;
	struct pool *pool;
	struct source *source;
	unsigned silent_ticks;
	struct charge charge;
	enum pool_depth owed; /* by its place in the backlog */
	int64_t ended_ns;     /* when exit or exec ended this life, or 0 */
};

/* Puts it in the backlog. */
void client_postpone(struct client *client, enum pool_depth depth);
/* The next drain that empties its pool frees it. */
void client_mark_ended(struct client *client, int64_t ended_ns);
/* Takes `pidfd`, unless that is negative. */
void client_attach(struct client *client, struct source *source, int pidfd);

/* Each takes `pool_fd`. This one returns NULL, or why the client is refused ... */
const char *client_admit(struct client *client, uint64_t pool_id, int pool_fd);
/* ... and this one records that, and ends it. */
void client_greet(struct client *client, const struct wire_hello *hello, ssize_t len, int pool_fd);
