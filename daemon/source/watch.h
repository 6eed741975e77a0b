/* watch.h - a descriptor on the loop, and a socket that accepts connections. Loop thread only. */
#pragma once
#include <stdbool.h>
#include <sys/socket.h>
#include <uv.h>

#include "base/quota.h"

/* No more than this, because descriptors that wait in it count against their senders' limit. */
#define LISTENER_BACKLOG 512

struct watch;

/* Takes `fd`, and calls `ready` while it is readable, hung up or in error. NULL if it cannot be
 * watched; `fd` is closed then too. */
struct watch *watch_new(uv_loop_t *loop, int fd, void (*ready)(void *context), void *context);
/* `events` is UV_READABLE, UV_WRITABLE, or 0 to hear of nothing. */
void watch_for(struct watch *watch, int events);
int watch_fd(const struct watch *watch); /* borrowed */
/* Closes the descriptor and sets *watch to NULL, if it is not. Safe inside `ready`. */
void watch_close(struct watch **watch);

struct listener {
	/* Gets a non-blocking descriptor, which it takes. */
	void (*accepted)(struct listener *listener, int fd, const struct ucred *peer);
	/* Optional. While it is false, connections wait in the backlog. */
	bool (*has_room)(struct listener *listener);
	struct watch *watch;
	bool paused;
	unsigned in_a_row; /* accepted since the backlog was last empty */
};

/* Takes a listening `fd`. */
int listener_start(struct listener *listener, uv_loop_t *loop, int fd);
/* Accepts whoever is waiting now. Call it once a second too: a listener that has run out of
 * descriptors leaves connections in the backlog until then. */
void listener_poll(struct listener *listener);
/* A descriptor has come free. */
void listener_wake(struct listener *listener);

/* Charges a source's connection to its user. If that is refused, it records why and closes `fd`. */
bool listener_admit(struct quotas *quotas, struct charge *charge, int fd, const struct ucred *peer);
