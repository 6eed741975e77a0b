#include "server/request.h"

#include "server/copy.h"
#include "server/kernel_choice.h"
#include "source/proc.h"
#include "trace/fields.h"

static const struct handler {
	const char *name;
	bool admins_only;
	void (*handle)(struct connection *connection, const cJSON *request);
} handlers[] = {
#define REQUEST(name, admins_only) { #name, admins_only, request_##name },
#include "server/requests.def"
#undef REQUEST
};

static void dispatch(struct connection *connection, const cJSON *request)
{
	const char *name = json_get_text(request, "request", NULL);
	const struct handler *handler = handlers;

	while (name && handler < handlers + COUNT_OF(handlers) && strcmp(handler->name, name) != 0)
		handler++;
	if (!name)
		connection_fail(
			connection,
			"that is not a request (send one line of JSON, such as {\"request\":\"status\"})");
	else if (handler == handlers + COUNT_OF(handlers))
		connection_fail(
			connection,
			"this daemon has no request '%.64s' (restart it, if weft was upgraded)",
			name);
	else if (handler->admins_only && !connection->is_admin)
		connection_fail(
			connection,
			"'%s' is for this daemon's admins (trace your own programs with 'weft record')",
			name);
	else
		handler->handle(connection, request);
}

void request_handle(struct connection *connection, struct str line)
{
	cJSON *request = cJSON_ParseWithLength(line.text, line.len);

	dispatch(connection, request);
	cJSON_Delete(request);
}

bool request_consume(struct connection *connection, const cJSON *request, struct consumer *consumer)
{
	const char *level_name = json_get_text(request, "level", NULL);
	enum level level = consumer->level;

	if (level_name && fields_parse_level(str_from(level_name), &level) < 0) {
		connection_fail(
			connection,
			"there is no level '%.64s' (give debug, info, critical or commercial)",
			level_name);
		return false;
	}

	if (!kernel_choice_read(connection, request, consumer))
		return false;

	/* Events are judged as they are read, and those that wait were written before this. */
	server_catch_up(connection->server, POOL_EVERYTHING);
	consumer->is_scoped = !connection->is_admin;
	consumer->uid = connection->peer.uid;

	int r = recorder_add(&connection->server->recorder, consumer,
			     json_get_text(request, "categories", consumer->categories), level);
	if (r == -E2BIG)
		connection_fail(
			connection,
			"the list of categories is longer than %d bytes (use patterns such as 'net*')",
			RECORDER_FILTER_MAX);
	else if (r == -ENODEV)
		connection_fail(connection, "%s", connection->server->recorder.kernel.failure);
	else if (r < 0)
		connection_fail(
			connection,
			"too many captures are running (wait for one to end, or list fewer categories)");
	return r == 0;
}

void request_start(struct connection *connection, const cJSON *request)
{
	const struct settings *settings = connection->server->settings;
	struct recorder *recorder = &connection->server->recorder;
	struct consumer before = recorder->flight;

	/* What is not given goes back to what the daemon was started with. */
	snprintf(recorder->flight.categories, sizeof(recorder->flight.categories), "%s",
		 settings->categories);
	recorder->flight.level = settings->level;
	recorder->flight.kernel_sources = settings->kernel_sources;
	if (!request_consume(connection, request, &recorder->flight)) {
		recorder->flight = before;
		recorder_publish(recorder);
		return;
	}
	recorder_stop_when_full(recorder, settings->stops_when_full ||
						  json_get_bool(request, "stop_when_full"));

	cJSON *reply = kernel_choice_reply(connection, &recorder->flight);
	cJSON_AddBoolToObject(reply, "full", connection->server->store->full_ns);
	connection_reply(connection, reply, -1);
}

void request_stop(struct connection *connection, const cJSON *request UNUSED)
{
	struct recorder *recorder = &connection->server->recorder;

	server_catch_up(connection->server, POOL_EVERYTHING);
	recorder_remove(recorder, &recorder->flight);
	connection_reply(connection, NULL, -1);
}

void request_clear(struct connection *connection, const cJSON *request UNUSED)
{
	server_catch_up(connection->server, POOL_FOR_A_DUMP);
	store_clear(connection->server->store);
	connection_reply(connection, NULL, -1);
}

/* The reply brings a pidfd, so that the caller can wait until the daemon has gone. */
void request_shutdown(struct connection *connection, const cJSON *request UNUSED)
{
	if (connection->server->runtime.is_activated) {
		connection_fail(connection,
				"systemd would start this daemon again at the next connection "
				"(run 'systemctl stop weftd', or 'weft stop' to stop recording)");
		return;
	}
	connection_reply(connection, NULL, proc_open(getpid()));
	uv_stop(&connection->server->loop);
}

static void on_copied(void *context, int fd)
{
	struct connection *connection = context;

	connection->copy = NULL;
	if (fd < 0) {
		connection_fail(connection, "cannot copy the buffer: %s (it is intact; try again)",
				strerror(-fd));
		return;
	}

	cJSON *reply = cJSON_CreateObject();
	cJSON_AddBoolToObject(reply, "recording", recorder_is_on(&connection->server->recorder));
	cJSON_AddStringToObject(reply, "categories",
				connection->server->recorder.flight.categories);
	connection_reply(connection, reply, fd);
}

void request_snapshot(struct connection *connection, const cJSON *request)
{
	struct snapshot_request wanted = { .uid = connection_sees(connection),
					   .since_ns = json_get_int(request, "since_ns", 0),
					   .newest = json_get_int(request, "newest", 0),
					   .living = json_get_bool(request, "living") };

	if (!connection_may_copy(connection))
		return;

	int r = copy_start(&connection->copy, connection->server, wanted, on_copied, connection);

	if (r < 0)
		on_copied(connection, r);
}
