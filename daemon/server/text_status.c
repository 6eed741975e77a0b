#include "server/text_status.h"

void text_status_add(cJSON *reply, const struct connection *connection)
{
	cJSON *text = cJSON_AddObjectToObject(reply, "text");
	const struct textsock_user *latest = NULL;
	uint64_t bad_lines = 0, connections = 0;

	map_for_each (entry, &connection->server->text.users) {
		const struct textsock_user *user = entry->value;

		if (!connection_may_see(connection, entry->a))
			continue;
		bad_lines += user->bad_lines;
		connections += user->connections;
		if (user->why && (!latest || user->refused_ns > latest->refused_ns))
			latest = user;
	}
	json_add_int(text, "connections", (int64_t)connections);
	json_add_int(text, "bad_lines", (int64_t)bad_lines);
	if (!latest)
		return;

	cJSON *row = cJSON_AddObjectToObject(text, "latest_bad");
	json_add_int(row, "pid", latest->pid);
	cJSON_AddStringToObject(row, "why", latest->why);
	json_add_str(row, "start", str_from(latest->start));
}
