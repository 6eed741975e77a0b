#include "server/connection.h"

#include <stdarg.h>

#include "base/control.h"
#include "base/file.h"
#include "base/socket.h"
#include "server/capture.h"
#include "server/copy.h"
#include "server/handout.h"
#include "server/request.h"

static void connection_free(struct connection *connection)
{
	copy_cancel(connection->copy);
	capture_free(connection->capture);
	list_remove(&connection->link);
	watch_close(&connection->watch);
	quota_release(&connection->charge);
	quota_release(&connection->reply_charge);
	quota_release(&connection->snapshot_charge);
	file_close(&connection->out_fd);
	buf_free(&connection->in);
	buf_free(&connection->out);
	free(connection);
}

/* Returns false if the caller has gone. */
static bool flush(struct connection *connection)
{
	while (connection->sent < connection->out.len) {
		ssize_t len = socket_send(
			watch_fd(connection->watch), connection->out.data + connection->sent,
			connection->out.len - connection->sent, connection->out_fd);

		if (len < 0)
			return len == -EAGAIN;
		connection->sent += len;
		file_close(&connection->out_fd);
	}
	return true;
}

static void spend(struct connection *connection, int64_t spent_ns)
{
	if (connection->account)
		quota_spend(connection->account, spent_ns, units_now_ns(CLOCK_MONOTONIC));
}

/* What has been handed over is charged as a handout instead. */
static void settle_snapshots(struct connection *connection)
{
	if (connection->account)
		quota_force(&connection->snapshot_charge, connection->account, QUOTA_SNAPSHOTS,
			    !!connection->capture);
}

/* Charges a reply to its user. Returns NULL, or why it cannot be given. */
static const char *charge_reply(struct connection *connection, int *fd)
{
	struct stat info;

	if (*fd >= 0 && fstat(*fd, &info) == 0 && info.st_size && !info.st_nlink) {
		spend(connection, info.st_size); /* it was copied at about a byte a nanosecond */
		*fd = handout_make(&connection->server->handouts, connection->account, *fd);
		return *fd < 0 ? "the daemon cannot hand over the snapshot (it needs /proc and a free descriptor)"
			       : NULL;
	}
	if (*fd >= 0 || connection->out.len <= CONTROL_REQUEST_MAX)
		return NULL;
	return quota_charge(&connection->reply_charge, connection->account, QUOTA_MEMORY,
			    (int64_t)connection->out.capacity);
}

static void put_reply(struct connection *connection, cJSON *reply)
{
	buf_free(&connection->out);
	if (reply)
		json_append_line(&connection->out, reply);
	else
		buf_add(&connection->out, "{}\n", 3);
	cJSON_Delete(reply);
}

static cJSON *new_error(const char *message)
{
	cJSON *reply = cJSON_CreateObject();

	json_add_str(reply, "error", str_from(message));
	return reply;
}

void connection_reply(struct connection *connection, cJSON *reply, int fd)
{
	put_reply(connection, reply);

	const char *why = connection->account ? charge_reply(connection, &fd) : NULL;
	if (why)
		put_reply(connection, new_error(why));
	settle_snapshots(connection);
	connection->out_fd = fd;
	flush(connection);
	watch_for(connection->watch, UV_WRITABLE);
}

bool connection_may_copy(struct connection *connection)
{
	if (!connection->account)
		return true;
	handouts_reap(&connection->server->handouts);

	struct charge *charge = &connection->snapshot_charge;
	const char *why =
		quota_charge(charge, connection->account, QUOTA_SNAPSHOTS, charge->amount + 1);
	if (why)
		connection_fail(connection, "this request is refused: %s", why);
	return !why;
}

static void end_reply(struct connection *connection)
{
	buf_free(&connection->out);
	quota_release(&connection->reply_charge);
	settle_snapshots(connection);
	connection->sent = 0;
	connection->replying = false;
	watch_for(connection->watch, UV_READABLE);
}

void connection_fail(struct connection *connection, const char *format, ...)
{
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	connection_reply(connection, new_error(message), -1);
}

/* A request past its user's share of time waits, since refusing one could lose a capture. */
static bool must_wait(struct connection *connection)
{
	connection->is_held = connection->account &&
			      !quota_has_time(connection->account, units_now_ns(CLOCK_MONOTONIC));
	if (connection->is_held)
		quota_refuse(connection->account, connection->peer.pid,
			     "its user's requests take over a tenth of the daemon's time, so they "
			     "wait (ask less often)");
	return connection->is_held;
}

/* Returns false if there is no whole request yet. */
static bool handle_line(struct connection *connection)
{
	struct buf *in = &connection->in;
	const char *end = in->len ? memchr(in->data, '\n', in->len) : NULL;

	if (!end && in->len < CONTROL_REQUEST_MAX)
		return false;
	watch_for(connection->watch, 0);
	if (must_wait(connection))
		return true;
	connection->replying = true;
	if (!end) {
		connection_fail(connection, "the request is longer than %d bytes",
				CONTROL_REQUEST_MAX);
		shutdown(watch_fd(connection->watch), SHUT_RDWR);
		in->len = 0;
		return true;
	}

	size_t len = end + 1 - in->data;
	int64_t start_ns = units_now_ns(CLOCK_THREAD_CPUTIME_ID);

	request_handle(connection, (struct str){ in->data, len });
	spend(connection, units_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
	memmove(in->data, in->data + len, in->len -= len);
	return true;
}

static bool serve(struct connection *connection)
{
	if (connection->replying) {
		if (!flush(connection))
			return false;
		if (connection->sent < connection->out.len)
			return true;
		end_reply(connection);
	}
	if (handle_line(connection))
		return true;

	size_t room = CONTROL_REQUEST_MAX - connection->in.len;
	ssize_t len = socket_receive(watch_fd(connection->watch),
				     buf_reserve(&connection->in, room), room, NULL);
	if (len <= 0)
		return len == -EAGAIN;
	connection->in.len += len;
	handle_line(connection);
	return true;
}

static void on_ready(void *connection)
{
	if (!serve(connection))
		connection_free(connection);
}

static bool is_in_group(int fd, const struct ucred *peer, gid_t group)
{
	socklen_t size = 0;

	getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

	gid_t *groups = mem_zero(size);
	bool found = peer->gid == group;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
		for (size_t i = 0; i < size / sizeof(*groups); i++)
			found |= groups[i] == group;
	free(groups);
	return found;
}

static bool admit(struct connection *connection)
{
	struct quota_account *account =
		quota_account(&connection->server->quotas, connection->peer.uid);
	const char *why = quota_charge(&connection->charge, account, QUOTA_REQUESTS, 1);

	if (why) {
		quota_refuse(account, connection->peer.pid, why);
		connection_fail(connection, "this connection is refused: %s", why);
	}
	connection->account = account;
	return !why;
}

static void on_accepted(struct listener *listener, int fd, const struct ucred *peer)
{
	struct server *server = CONTAINER_OF(listener, struct server, control);
	struct connection *connection = MEM_NEW(struct connection);

	connection->server = server;
	connection->peer = *peer;
	connection->out_fd = -1;
	connection->is_admin =
		dir_is_ours(peer->uid) || (server->settings->has_admin_group &&
					   is_in_group(fd, peer, server->settings->admin_group));
	list_append(&server->connections, &connection->link);
	connection->watch = watch_new(&server->loop, fd, on_ready, connection);
	if (!connection->watch || (!connection->is_admin && !admit(connection)))
		connection_free(connection);
}

int connections_start(struct server *server, int fd)
{
	server->control.accepted = on_accepted;
	return listener_start(&server->control, &server->loop, fd);
}

void connections_stop(struct server *server)
{
	watch_close(&server->control.watch);
	list_for_each (struct connection, connection, &server->connections, link)
		connection_free(connection);
	handouts_free(&server->handouts);
}

void connections_tick(struct server *server)
{
	handouts_reap(&server->handouts);
	listener_poll(&server->control);
	list_for_each (struct connection, connection, &server->connections, link)
		if (connection->is_held)
			handle_line(connection);
}

int64_t connection_sees(const struct connection *connection)
{
	return connection->is_admin ? SNAPSHOT_EVERYONE : (int64_t)connection->peer.uid;
}
