/* status.c - the "status" request: the daemon's state, and the processes that the caller may see.
 */
#include "server/request.h"
#include "server/text_status.h"
#include "trace/fields.h"

#define DEAD_LISTED 20000 /* the latest; the rest are only counted, so that a reply stays small */

static void add_counts(cJSON *object, struct counts counts)
{
	cJSON *events = cJSON_AddObjectToObject(object, "events");

	json_add_int(events, "emitted", (int64_t)(counts.kept + counts.overwritten + counts.lost));
	json_add_int(events, "kept", (int64_t)counts.kept);
	json_add_int(events, "overwritten", (int64_t)counts.overwritten);
	json_add_int(events, "lost", (int64_t)counts.lost);
}

/* How far back all of a process's events are there. */
static int64_t history_ns(const struct source *source, int64_t now_ns)
{
	struct store *store = store_of(source);
	const struct stored_process *process = source->process;
	int64_t from_ns = MAX(process->began_ns, store->cleared_ns);

	if (process->overwritten && !list_empty(&source->sealed)) {
		const struct extent *oldest =
			&CONTAINER_OF(source->sealed.next, struct item, link)->extent;
		char start[16] = "";
		struct wire_view time = { 0 };

		store_read(store, oldest, 0, MIN(sizeof(start), stored_size(oldest->head)), start);
		wire_read(start, sizeof(start), &time);

		struct clock_line line =
			clock_line(pages_clock(store->pages), oldest->head->chunk.wire.clock_era,
				   process->monotonic_offset_ns, time.value);
		from_ns = clock_convert(&line, time.value);
	} else if (process->overwritten) {
		from_ns = process->evicted_ns;
	}
	return MAX(0, MIN(process->ended_ns, now_ns) - MAX(from_ns, 0));
}

static void add_process(cJSON *row, const struct source *source, int64_t now_ns)
{
	const struct stored_process *process = source->process;
	int64_t history_us = history_ns(source, now_ns) / NS_PER_US;

	json_add_int(row, "pid", process->pid);
	if (process->inner_pid != process->pid)
		json_add_int(row, "inner_pid", process->inner_pid);
	json_add_int(row, "uid", process->uid);
	json_add_str(row, "name", STORED_LABEL(process->name));
	if (*process->cgroup)
		json_add_str(row, "cgroup", STORED_LABEL(process->cgroup));
	cJSON_AddBoolToObject(row, "alive", !store_is_dead(source));
	json_add_int(row, "events_per_second", (int64_t)source->rate);
	cJSON_AddNumberToObject(row, "history_seconds", (double)history_us / 1e6);
	json_add_int(row, "bytes", (int64_t)source->share.pages * PAGES_PAGE_SIZE);
	add_counts(row, store_counts(source));
	if (source->names_refused)
		cJSON_AddStringToObject(
			row, "problem",
			"its user's names fill a quarter of the buffer, so new ones are not stored (raise --buffer)");
}

static void add_processes(cJSON *reply, const struct connection *connection, int64_t now_ns)
{
	struct store *store = connection->server->store;
	cJSON *rows = cJSON_CreateArray();
	struct counts total = { 0 };
	int64_t unlisted = -DEAD_LISTED;

	list_for_each (struct source, source, &store->sources, link)
		unlisted +=
			store_is_dead(source) && connection_may_see(connection, source->user->uid);
	if (unlisted > 0)
		json_add_int(reply, "processes_unlisted", unlisted);
	list_for_each (struct user, user, &store->users, link)
		if (connection_may_see(connection, user->uid))
			counts_add(&total, stored_counts(user->extent.head));
	list_for_each (struct source, source, &store->sources, link) {
		if (connection_may_see(connection, source->user->uid)) {
			counts_add(&total, store_counts(source));
			if (!store_is_dead(source) || unlisted-- <= 0)
				add_process(json_add_row(rows), source, now_ns);
		}
	}
	add_counts(reply, total);
	cJSON_AddItemToObject(reply, "processes", rows);
}

/* How much others record is not for a user to know. */
static void add_buffer(cJSON *buffer, const struct connection *connection)
{
	const struct store *store = connection->server->store;
	int64_t pages = 0;

	list_for_each (struct user, user, &store->users, link)
		pages += user->uid == connection->peer.uid ? user->pages : 0;
	json_add_int(buffer, "size", store->size);
	json_add_int(buffer, "used",
		     (connection->is_admin ? pages_used(store->pages) : pages) * PAGES_PAGE_SIZE);
	cJSON_AddBoolToObject(buffer, "stop_when_full", store->stops_when_full);
	cJSON_AddBoolToObject(buffer, "full", store->full_ns);
	if (pages_disk_error(store->pages))
		cJSON_AddStringToObject(buffer, "cannot_grow",
					strerror(-pages_disk_error(store->pages)));
}

static void add_refusals(cJSON *rows, const struct connection *connection)
{
	map_for_each (entry, &connection->server->quotas.accounts) {
		const struct quota_account *account = entry->value;

		for (uint64_t i = account->refused - MIN(account->refused, QUOTA_REFUSALS);
		     connection_may_see(connection, account->uid) && i < account->refused; i++) {
			cJSON *row = json_add_row(rows);

			json_add_int(row, "pid", account->refusals[i % QUOTA_REFUSALS].pid);
			json_add_int(row, "uid", account->uid);
			json_add_str(row, "why",
				     str_from(account->refusals[i % QUOTA_REFUSALS].why));
		}
	}
}

void request_status(struct connection *connection, const cJSON *request UNUSED)
{
	struct server *server = connection->server;
	cJSON *reply = cJSON_CreateObject();

	clients_sweep(&server->clients, POOL_EVERYTHING);
	textsock_sweep(&server->text);
	emitters_flush(&server->emitters);

	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);
	cJSON_AddBoolToObject(reply, "recording", recorder_is_on(&server->recorder));
	json_add_int(reply, "pid", getpid());
	cJSON_AddStringToObject(reply, "version", PACKAGE_VERSION);
	json_add_int(reply, "protocol", WIRE_VERSION);
	json_add_int(reply, "uptime_seconds", (now_ns - server->started_ns) / NS_PER_S);
	json_add_str(reply, "dir", str_from(server->runtime.dir));
	json_add_str(reply, "dump_dir", str_from(server->dump_dir));
	json_add_str(reply, "categories", str_from(server->recorder.flight.categories));
	cJSON_AddStringToObject(reply, "level", fields_level_name(server->recorder.flight.level));
	cJSON_AddStringToObject(reply, "kernel",
				kernel_sources_text(server->recorder.kernel.sources).text);
	cJSON_AddStringToObject(reply, "clock", clock_name(server->recorder.config.clock));
	cJSON_AddBoolToObject(reply, "service", server->runtime.is_activated);
	cJSON_AddBoolToObject(reply, "admin", connection->is_admin);
	add_buffer(cJSON_AddObjectToObject(reply, "buffer"), connection);
	add_refusals(cJSON_AddArrayToObject(reply, "refused"), connection);
	text_status_add(reply, connection);
	add_processes(reply, connection, now_ns);
	connection_reply(connection, reply, -1);
}
