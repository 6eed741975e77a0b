#include "server/connection.h"

#include <stdarg.h>

#include "base/control.h"
#include "base/file.h"
#include "base/socket.h"
#include "server/capture.h"
#include "server/copy.h"
#include "server/request.h"

static void connection_free(struct connection *connection)
{
	copy_cancel(connection->copy);
	capture_free(connection->capture);
	list_remove(&connection->link);
	watch_close(&connection->watch);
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

void connection_reply(struct connection *connection, cJSON *reply, int fd)
{
	if (reply)
		json_append_line(&connection->out, reply);
	else
		buf_add(&connection->out, "{}\n", 3);
	cJSON_Delete(reply);
	connection->out_fd = fd;
	flush(connection);
	watch_for(connection->watch, UV_WRITABLE);
}

void connection_fail(struct connection *connection, const char *format, ...)
{
	cJSON *reply = cJSON_CreateObject();
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	json_add_str(reply, "error", str_from(message));
	connection_reply(connection, reply, -1);
}

/* Returns false if there is no whole request yet. */
static bool handle_line(struct connection *connection)
{
	struct buf *in = &connection->in;
	const char *end = in->len ? memchr(in->data, '\n', in->len) : NULL;

	if (!end && in->len < CONTROL_REQUEST_MAX)
		return false;
	connection->replying = true;
	watch_for(connection->watch, 0);
	if (!end) {
		connection_fail(connection, "the request is longer than %d bytes",
				CONTROL_REQUEST_MAX);
		shutdown(watch_fd(connection->watch), SHUT_RDWR);
		in->len = 0;
		return true;
	}

	size_t len = end + 1 - in->data;
	request_handle(connection, (struct str){ in->data, len });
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
		buf_free(&connection->out);
		connection->sent = 0;
		connection->replying = false;
		watch_for(connection->watch, UV_READABLE);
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
	if (!connection->watch)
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
}

int64_t connection_sees(const struct connection *connection)
{
	return connection->is_admin ? SNAPSHOT_EVERYONE : (int64_t)connection->peer.uid;
}
