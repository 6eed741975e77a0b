#include "server/capture.h"

#include "base/file.h"
#include "server/kernel_choice.h"
#include "server/request.h"
#include "trace/snapshot.h"

struct capture {
	struct server *server;
	struct consumer consumer;
	struct snapshot *snapshot;
};

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	recorder_remove(&capture->server->recorder, &capture->consumer);
	snapshot_free(capture->snapshot);
	free(capture);
}

static void end_capture(struct connection *connection)
{
	capture_free(connection->capture);
	connection->capture = NULL;
}

static int spool(struct connection *connection, struct snapshot **out)
{
	struct snapshot_request request = { .uid = connection_sees(connection),
					    .fd = file_scratch(file_scratch_dir()),
					    .follow = true };

	if (!connection->is_admin)
		request.max_bytes = MAX(connection->server->settings->user_capture_bytes, 1);
	return request.fd < 0 ? request.fd
			      : snapshot_begin(out, connection->server->store, &request);
}

static void fail_to_spool(struct connection *connection, int error)
{
	connection_fail(
		connection,
		"the daemon cannot write to %s: %s (free some space there, or set its TMPDIR)",
		file_scratch_dir(), strerror(-error));
	end_capture(connection);
}

void request_capture(struct connection *connection, const cJSON *request)
{
	if (connection->capture) {
		connection_fail(connection,
				"this connection has a capture already (end it with 'cut')");
		return;
	}

	if (!connection_may_copy(connection))
		return;

	struct capture *capture = connection->capture = MEM_NEW(struct capture);
	capture->server = connection->server;
	capture->consumer.level = LEVEL_INFO;
	list_init(&capture->consumer.link);
	server_catch_up(capture->server, POOL_FOR_A_DUMP);

	int r = spool(connection, &capture->snapshot);
	if (r < 0)
		fail_to_spool(connection, r);
	else if (request_consume(connection, request, &capture->consumer))
		connection_reply(connection, kernel_choice_reply(connection, &capture->consumer),
				 -1);
	else
		end_capture(connection);
}

/* Hands over all that was captured so far. With "go_on", the capture continues into a new file. */
void request_cut(struct connection *connection, const cJSON *request)
{
	struct capture *capture = connection->capture;

	if (!capture) {
		connection_fail(connection,
				"this connection has no capture (start one with 'capture')");
		return;
	}

	if (json_get_bool(request, "go_on") && !connection_may_copy(connection))
		return;

	int fd = snapshot_finish(capture->snapshot,
				 server_catch_up(capture->server, POOL_FOR_A_DUMP));
	int overflow = snapshot_overflow(capture->snapshot);
	if (fd < 0) {
		fail_to_spool(connection, fd);
		return;
	}
	snapshot_free(capture->snapshot);
	capture->snapshot = NULL;
	if (!json_get_bool(request, "go_on") || spool(connection, &capture->snapshot) < 0)
		end_capture(connection);

	cJSON *reply = cJSON_CreateObject();
	if (overflow)
		cJSON_AddStringToObject(reply, "overflow",
					overflow == -EDQUOT
						? "the daemon's user-capture-size was reached"
						: strerror(-overflow));
	connection_reply(connection, reply, fd);
}
