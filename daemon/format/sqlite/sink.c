/* sink.c - the SQLite sink: one transaction, with the trace's account at its end. */
#include <inttypes.h>

#include "base/json.h"
#include "format/format.h"
#include "format/sqlite/rows.h"

static const char *const table_names[TABLE_COUNT] = {
	[TABLE_CALLSTACK] = "callstack", [TABLE_IRQ] = "irq",
	[TABLE_FLOW] = "flow",		 [TABLE_MEASURE] = "process_measure",
	[TABLE_ARGS] = "args",		 [TABLE_DICT] = "data_dict",
	[TABLE_SCHED] = "sched_slice",	 [TABLE_STATE] = "thread_state",
	[TABLE_INSTANT] = "instant",	 [TABLE_SAMPLE] = "sample",
	[TABLE_FRAME] = "frame",	 [TABLE_TRACK] = "track",
	[TABLE_THREAD] = "thread",	 [TABLE_PROCESS] = "process",
	[TABLE_RANGE] = "trace_range",	 [TABLE_STAT] = "stat",
	[TABLE_META] = "meta",		 [TABLE_HANDOFF] = "handoff",
	[TABLE_SITE] = "site",
};

/* Whether a span is reached by an arrow is known only after its row was written. */
static const char flag_chain_calls[] =
	"UPDATE callstack SET flag = 'S' WHERE id IN (SELECT slice_in FROM flow)"
	" AND chainId NOT NULL AND flag IS NULL;"
	"UPDATE callstack SET flag = 'C' WHERE id IN (SELECT slice_out FROM flow)"
	" AND chainId NOT NULL AND flag IS NULL;";

static void run(struct rows *rows, const char *sql)
{
	if (!rows->error)
		rows->error = sqlite_run(rows->db, sql);
}

static int on_start(struct sink *sink, UNUSED const struct replay *replay)
{
	struct rows *rows = CONTAINER_OF(sink, struct rows, sink);

	if (!rows->error)
		rows->error = table_register(rows->db);
	for (size_t i = 0; i < TABLE_COUNT && !rows->error; i++)
		table_open(&rows->tables[i], rows->db, table_names[i], &rows->error);
	run(rows, "BEGIN");
	ARRAY_PUSH(rows->threads, (struct thread_row){ 0 });
	return rows->error;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct rows *rows = CONTAINER_OF(sink, struct rows, sink);

	if (event->kind <= EVENT_INSTANT)
		rows_add_slice_event(rows, event);
	else if (event->kind == EVENT_COUNTER)
		rows_add_counter(rows, event);
	else
		rows_add_kernel_event(rows, event);
	if (event->kind >= EVENT_FLOW_OUT && event->kind <= EVENT_WAKEUP &&
	    event->track->kind != TRACK_CPU)
		rows_add_handoff(rows, event);
	return rows->error;
}

static void add_stats(struct table *table, const cJSON *summary, const char *group)
{
	const cJSON *counts = json_get(summary, group);

	for (const cJSON *item = counts ? counts->child : NULL; item; item = item->next) {
		int64_t count = json_get_int(counts, item->string, 0);
		bool is_fault = !strcmp(group, "repairs") || !strcmp(item->string, "lost");

		table_text(table, str_from(group));
		table_text(table, str_from(item->string));
		table_int(table, count);
		table_text(table, is_fault && count ? STR("warn") : STR("info"));
		table_text(table, STR("trace"));
		table_end_row(table);
	}
}

static void add_meta(struct table *table, const char *name, const char *value)
{
	table_text(table, str_from(name));
	table_text(table, str_from(value));
	table_end_row(table);
}

static void add_meta_json(struct table *table, const char *name, const cJSON *value)
{
	char *text = cJSON_PrintUnformatted(value);

	add_meta(table, name, text);
	cJSON_free(text);
}

static void add_account(struct rows *rows, const struct replay *replay)
{
	struct table *range = &rows->tables[TABLE_RANGE], *meta = &rows->tables[TABLE_META];
	cJSON *summary = replay_summary(replay);

	table_int(range, replay->start_ns);
	table_int(range, replay->end_ns);
	table_end_row(range);
	add_stats(&rows->tables[TABLE_STAT], summary, "events");
	add_stats(&rows->tables[TABLE_STAT], summary, "repairs");
	add_meta(meta, "parse_tool", PACKAGE_NAME);
	add_meta(meta, "tool_version", PACKAGE_VERSION);
	if (replay->has_wall_clock) {
		rows->text.len = 0;
		buf_printf(&rows->text, "%" PRId64, replay->wall_offset_ns);
		add_meta(meta, "wall_offset_ns", buf_text(&rows->text));
	}
	add_meta_json(meta, "summary", summary);
	add_meta_json(meta, "metadata", replay->trace->metadata);
	cJSON_Delete(summary);
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	struct rows *rows = CONTAINER_OF(sink, struct rows, sink);

	rows_finish_counters(rows);
	rows_finish_kernel(rows, replay->end_ns);
	rows_finish_owners(rows);
	add_account(rows, replay);
	for (size_t i = 0; i < TABLE_COUNT; i++)
		table_flush(&rows->tables[i]);
	run(rows, flag_chain_calls);
	run(rows, "COMMIT");
	return rows->error;
}

static void on_free(struct sink *sink)
{
	struct rows *rows = CONTAINER_OF(sink, struct rows, sink);

	for (size_t i = 0; i < TABLE_COUNT; i++)
		table_close(&rows->tables[i]);
	if (rows->owns_db)
		sqlite3_close(rows->db);
	for (size_t i = 0; i < rows->tracks.len; i++)
		free(rows->tracks.items[i].open.items);
	free(rows->tracks.items);
	free(rows->processes.items);
	free(rows->threads.items);
	free(rows->sites.items);
	map_free(&rows->words);
	map_free(&rows->stacks);
	map_free(&rows->arrows);
	buf_free(&rows->args);
	buf_free(&rows->text);
	free(rows);
}

struct sink *sqlite_new_sink(sqlite3 *db)
{
	struct rows *rows = MEM_NEW(struct rows);

	rows->sink = (struct sink){
		.needs_ends = true, /* so rows go in whole, and in the order of their ids */
		.needs_flows = true,
		.start = on_start,
		.event = on_event,
		.finish = on_finish,
		.free = on_free,
	};
	rows->db = db;
	return &rows->sink;
}

static struct sink *new_file_sink(struct writer *writer)
{
	struct rows *rows = CONTAINER_OF(sqlite_new_sink(NULL), struct rows, sink);
	const char *path = writer_path(writer);

	rows->owns_db = true;
	rows->error = writer->error;
	if (!rows->error)
		rows->error = sqlite_open(&rows->db, path, SQLITE_OPEN_READWRITE);
	if (!rows->error)
		rows->error = sqlite_create(rows->db);
	return &rows->sink;
}

const struct format format_sqlite = {
	.name = "sqlite",
	.extensions = "db sqlite sqlite3",
	.viewer = "ask it questions with 'weft query' or sqlite3",
	.needs_path = true,
	.is_binary = true,
	.new_sink = new_file_sink,
	.recognises = sqlite_recognises,
	.read = sqlite_read,
};
