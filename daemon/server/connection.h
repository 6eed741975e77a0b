/* connection.h - one caller on the control socket: framing, identity and replies. Loop thread only.
 * It reads the next request only once the reply to the last has gone out, so a caller that never
 * reads holds one reply and no more. */
#pragma once
#include "base/json.h"
#include "server/server.h"

struct connection {
	struct server *server;
	struct list link;
	struct ucred peer;
	bool is_admin;
	struct quota_account *account; /* NULL for an admin, who has no quota */
	struct charge charge, reply_charge, snapshot_charge;
	bool is_held; /* until its user has time again */
	struct watch *watch;
	struct buf in, out;
	size_t sent;
	int out_fd;
	bool replying; /* from a request until its reply has been sent */
	/* What it has started; each ends with the connection. */
	struct copy *copy;
	struct capture *capture;
};

/* Takes the listening `fd`. */
int connections_start(struct server *server, int fd);
void connections_stop(struct server *server);
void connections_tick(struct server *server);

/* Every request gets exactly one of these, at once or later. They take `reply`, which may be NULL
 * for an empty one, and `fd` unless it is negative. The connection outlives the call. */
void connection_reply(struct connection *connection, cJSON *reply, int fd);
PRINTF(2, 3) void connection_fail(struct connection *connection, const char *format, ...);

/* Call it before making a snapshot for the caller. Fails the request and returns false if its user
 * has too many. */
bool connection_may_copy(struct connection *connection);

/* For a snapshot: whose processes the caller may see. */
int64_t connection_sees(const struct connection *connection);

static inline bool connection_may_see(const struct connection *connection, uint32_t uid)
{
	return connection->is_admin || connection->peer.uid == uid;
}
