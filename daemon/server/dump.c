#include "server/dump.h"

#include "base/file.h"
#include "base/log.h"
#include "server/copy.h"
#include "server/dump_dir.h"

#define ADMINS_DUMPS 16 /* under way at once */
#define USERS_DUMPS 8
#define ONE_USERS_DUMPS 4
#define WRITERS 2
#define SLICE_BYTES (2 * MIB)
/* What began this long before the window is copied too, since a span may reach into it. */
#define LEAD_NS (60 * NS_PER_S)

/* It collects, then has `fd` and waits its turn, and then is written. */
struct dump {
	struct server *server;
	struct list link;
	struct dump_order order;
	char *path;
	struct snapshot *snapshot;
	uv_timer_t timer;
	int fd;
	bool is_writing;
	uv_process_t process;
};

static void on_timer_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct dump, timer));
}

static void dump_free(struct dump *dump)
{
	list_remove(&dump->link);
	snapshot_free(dump->snapshot);
	file_close(&dump->fd);
	cJSON_Delete(dump->order.record);
	free(dump->path);
	uv_close((uv_handle_t *)&dump->timer, on_timer_closed);
}

static void start_writers(struct server *server);

static void on_process_closed(uv_handle_t *handle)
{
	struct dump *dump = CONTAINER_OF(handle, struct dump, process);
	struct server *server = dump->server;

	dump_free(dump);
	start_writers(server);
}

static void on_exit_of_weft(uv_process_t *process, int64_t status, int signal_number)
{
	struct dump *dump = CONTAINER_OF(process, struct dump, process);

	if (status || signal_number) {
		log_error("could not write %s (the buffer is intact; try 'weft dump')", dump->path);
	} else {
		cJSON_DeleteItemFromObjectCaseSensitive(dump->order.record, "window");
		dump_dir_add(dump->server, dump->path, dump->order.record, dump->order.keep);
		dump->order.record = NULL;
	}
	uv_close((uv_handle_t *)process, on_process_closed);
}

/* Not as an argument, which every user could read. */
static int pass_record(const cJSON *record)
{
	struct buf text = { 0 };

	json_append_line(&text, record);

	int fd = file_in_memory("weft-incident", buf_str(&text));
	buf_free(&text);
	return fd;
}

static void start_writer(struct dump *dump)
{
	int record_fd =
		json_get(dump->order.record, "window") ? pass_record(dump->order.record) : -1;
	uv_stdio_container_t stdio[] = { { UV_INHERIT_FD, { .fd = dump->fd } },
					 { UV_IGNORE },
					 { UV_INHERIT_FD, { .fd = STDERR_FILENO } },
					 { UV_INHERIT_FD, { .fd = record_fd } } };
	uv_process_options_t options = {
		.exit_cb = on_exit_of_weft,
		.args = (char *[]){ "weft", "dump", "--snapshot", "-o", dump->path,
				    record_fd < 0 ? NULL : "--incident", NULL },
		.stdio = stdio,
		.stdio_count = (int)COUNT_OF(stdio) - (record_fd < 0)
	};

	if (server_run_weft(dump->server, &dump->process, options) < 0)
		uv_close((uv_handle_t *)&dump->process, on_process_closed);
	dump->is_writing = true;
	file_close(&dump->fd);
	file_close(&record_fd);
}

static void start_writers(struct server *server)
{
	int writers = 0;

	list_for_each (struct dump, dump, &server->dumps, link)
		writers += dump->is_writing;
	list_for_each (struct dump, dump, &server->dumps, link)
		if (dump->fd >= 0 && writers++ < WRITERS)
			start_writer(dump);
}

static void on_copied(void *context, int fd)
{
	struct dump *dump = context;

	if (fd < 0) {
		log_error("cannot copy the buffer for %s: %s (it is intact; try 'weft dump')",
			  dump->path, strerror(-fd));
		dump_free(dump);
		return;
	}
	dump->fd = fd;
	start_writers(dump->server);
}

bool dump_has_room(const struct server *server, int64_t sees)
{
	int own = 0, users = 0;

	list_for_each (struct dump, dump, &server->dumps, link) {
		own += dump->order.sees == sees;
		users += dump->order.sees != SNAPSHOT_EVERYONE;
	}
	return sees == SNAPSHOT_EVERYONE ? own < ADMINS_DUMPS
					 : own < ONE_USERS_DUMPS && users < USERS_DUMPS;
}

static struct dump *dump_new(struct server *server, const struct dump_order *order)
{
	int r = settings_make_dir(server->settings, server->dump_dir);

	if (r < 0) {
		log_error("cannot make %s: %s (choose another with --dump-dir)", server->dump_dir,
			  strerror(-r));
		cJSON_Delete(order->record);
		return NULL;
	}

	struct dump *dump = MEM_NEW(struct dump);
	*dump = (struct dump){ .server = server,
			       .order = *order,
			       .path = dump_dir_new_path(server, order->cause),
			       .fd = -1 };
	uv_timer_init(&server->loop, &dump->timer);
	list_append(&server->dumps, &dump->link);
	return dump;
}

void dump_start(struct server *server, const char *cause)
{
	struct dump_order order = { .cause = cause, .sees = SNAPSHOT_EVERYONE };

	if (!dump_has_room(server, order.sees)) {
		log_warning("no dump for this %s: %d are under way already", cause, ADMINS_DUMPS);
		return;
	}
	order.record = cJSON_CreateObject();
	cJSON_AddStringToObject(order.record, "cause", cause);
	json_add_wide(order.record, "time_ns", units_now_ns(CLOCK_REALTIME));

	struct dump *dump = dump_new(server, &order);
	if (!dump)
		return;

	int r = copy_start(NULL, server, (struct snapshot_request){ .uid = order.sees }, on_copied,
			   dump);
	if (r < 0)
		on_copied(dump, r);
}

static void stop_following(struct dump *dump, int64_t now_ns)
{
	cJSON *record = dump->order.record;
	int fd = snapshot_finish(dump->snapshot, now_ns);
	uint64_t left_out = snapshot_left_out(dump->snapshot);
	int64_t after_ns = json_get_int(record, "after_ns", 0);

	json_add_int(record, "after_covered_ns",
		     MAX(0, after_ns - MAX(0, dump->order.until_ns - now_ns)));
	if (left_out) {
		json_add_int(record, "left_out", (int64_t)left_out);
		log_warning(
			"%s has no room for %s events of a flood after the incident, and counts "
			"them as lost (lower --after, or raise --buffer)",
			dump->path, units_count(left_out).text);
	}
	snapshot_free(dump->snapshot);
	dump->snapshot = NULL;
	uv_timer_stop(&dump->timer);
	on_copied(dump, fd);
}

/* The past is copied in slices, between the loop's other work. */
static void on_timer(uv_timer_t *timer)
{
	struct dump *dump = CONTAINER_OF(timer, struct dump, timer);
	bool has_past = snapshot_step(dump->snapshot, SLICE_BYTES);
	int64_t left_ns = dump->order.until_ns - units_now_ns(CLOCK_BOOTTIME);

	if (has_past && left_ns <= 0)
		stop_following(dump, server_catch_up(dump->server, POOL_FOR_A_DUMP));
	else
		uv_timer_start(timer, on_timer, 1 + (has_past ? left_ns / NS_PER_MS : 0), 0);
}

bool dump_follow(struct server *server, const struct dump_order *order)
{
	struct dump *dump = dump_new(server, order);

	if (!dump)
		return false;

	/* Beside the dump, and not in memory: many may be under way, for minutes. */
	struct snapshot_request request = { .uid = order->sees,
					    .fd = file_scratch(server->dump_dir),
					    .follow = true,
					    .since_ns = order->since_ns - LEAD_NS,
					    .max_bytes = 2 * MAX(server->store->size, 16 * MIB) };
	int r = request.fd < 0 ? request.fd
			       : snapshot_begin(&dump->snapshot, server->store, &request);
	if (r < 0)
		on_copied(dump, r);
	else
		uv_timer_start(&dump->timer, on_timer, 1, 0);
	return r == 0;
}

void dumps_finish(struct server *server)
{
	if (list_empty(&server->dumps))
		return;

	int64_t now_ns = server_catch_up(server, POOL_FOR_A_DUMP);
	list_for_each (struct dump, dump, &server->dumps, link)
		if (dump->snapshot)
			stop_following(dump, now_ns);
}
