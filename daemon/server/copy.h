/* copy.h - takes a snapshot of the past in slices, between the loop's other work. Loop thread only.
 */
#pragma once
#include "server/server.h"
#include "trace/store/snapshot.h"

struct copy;

/* `request.fd` is ignored. Unless this fails or is cancelled, `done` later gets the snapshot's
 * descriptor, which it takes, or -errno; the copy is gone by then. `out` may be NULL. */
int copy_start(struct copy **out, struct server *server, struct snapshot_request request,
	       void (*done)(void *context, int fd), void *context);
void copy_cancel(struct copy *copy); /* accepts NULL */

/* Completes every copy now. */
void copies_finish(struct server *server);
