/* schema.c - the database itself: opening it, its tables and views, and its errors. */
#include <errno.h>

#include "format/sqlite/schema.h"

const char *const schema_track_kinds[TRACK_CPU + 1] = {
	[TRACK_THREAD] = "thread", [TRACK_VIRTUAL] = "virtual", [TRACK_ASYNC] = "async",
	[TRACK_STEPS] = "steps",   [TRACK_COUNTER] = "counter", [TRACK_PROCESS] = "process",
	[TRACK_HOST] = "host",	   [TRACK_CPU] = "cpu",
};

const char *const schema_handoff_kinds[EVENT_WAKEUP + 1] = {
	[EVENT_END] = "end",	   [EVENT_FLOW_OUT] = "out",  [EVENT_FLOW_IN] = "in",
	[EVENT_SWITCH] = "switch", [EVENT_WAKEUP] = "wakeup",
};

/* The file gets its name only when it is complete, so it needs no journal. */
static const char settings[] = "PRAGMA page_size = 16384;"
			       "PRAGMA journal_mode = OFF;"
			       "PRAGMA synchronous = OFF;"
			       "PRAGMA application_id = 0x77656674;" /* SCHEMA_APPLICATION */
			       "PRAGMA user_version = 1;";

/* trace_streamer's tables have its columns in its order, and then our own. */
static const char streamer_tables[] =
	"CREATE TABLE callstack(id INTEGER PRIMARY KEY, ts INT, dur INT, callid INT, cat TEXT,"
	" name TEXT, depth INT, cookie INT, colorIndex INT, parent_id INT, argsetid INT,"
	" chainId TEXT, spanId TEXT, parentSpanId TEXT, flag TEXT, trace_level TEXT,"
	" trace_tag TEXT, custom_category TEXT, custom_args TEXT, child_callid INT,"
	" parent_slice INT, pid INT, tid INT, track_id INT, source_id INT, is_instant INT,"
	" step INT);"
	"CREATE TABLE process(id INTEGER PRIMARY KEY, ipid INT, pid INT, name TEXT, start_ts INT,"
	" switch_count INT, thread_count INT, slice_count INT, mem_count INT,"
	" real_pid INT, parent_pid INT, label TEXT, cgroup TEXT, kept INT, overwritten INT,"
	" lost INT, is_device INT, owner_pid INT, sort_index INT);"
	"CREATE TABLE thread(id INTEGER PRIMARY KEY, itid INT, tid INT, name TEXT, start_ts INT,"
	" end_ts INT, ipid INT, is_main_thread INT, switch_count INT, pid INT, real_tid INT);"
	"CREATE TABLE process_measure(type TEXT, ts INT, dur INT, value NUMERIC, filter_id INT,"
	" argsetid INT, id INTEGER PRIMARY KEY, site_id INT, is_real INT);"
	"CREATE TABLE args(id INT, key INT, datatype INT, value, argset INT, kind INT,"
	" PRIMARY KEY(argset, id)) WITHOUT ROWID;"
	"CREATE TABLE data_dict(id INTEGER PRIMARY KEY, data TEXT);"
	"CREATE TABLE data_type(id INTEGER PRIMARY KEY, typeId INT, \"desc\" TEXT);"
	"INSERT INTO data_type VALUES (0, 0, 'int32_t'), (1, 1, 'string'), (2, 2, 'double'),"
	" (3, 3, 'boolean');"
	"CREATE TABLE irq(id INTEGER PRIMARY KEY, ts INT, dur INT, callid INT, cat TEXT,"
	" name TEXT, depth INT, argsetid INT, site_id INT, is_instant INT);"
	"CREATE TABLE sched_slice(id INTEGER PRIMARY KEY, ts INT, dur INT, ts_end INT, cpu INT,"
	" itid INT, ipid INT, end_state TEXT, priority INT);"
	"CREATE TABLE thread_state(id INTEGER PRIMARY KEY, ts INT, dur INT, cpu INT, itid INT,"
	" tid INT, pid INT, state TEXT);"
	"CREATE TABLE instant(ts INT, name TEXT, ref INT, wakeup_from INT, ref_type TEXT,"
	" value REAL, cpu INT, target_cpu INT);"
	"CREATE TABLE trace_range(start_ts INT, end_ts INT);"
	"CREATE TABLE stat(event_name TEXT, stat_type TEXT, count INT, serverity TEXT,"
	" source TEXT);"
	"CREATE TABLE meta(name TEXT, value TEXT);";

static const char own_tables[] =
	"CREATE TABLE track(id INTEGER PRIMARY KEY, kind TEXT, name TEXT, unit TEXT, ipid INT,"
	" pid INT, tid INT, parent_id INT, lane INT, itid INT, real_tid INT, sort_index INT);"
	"CREATE TABLE site(id INTEGER PRIMARY KEY, cat TEXT, name TEXT, trace_level TEXT,"
	" source_id INT);"
	"CREATE TABLE handoff(id INTEGER PRIMARY KEY, ts INT, kind TEXT, track_id INT,"
	" other_track_id INT, value INT, cpu INT, priority INT, depth INT, next_slice INT,"
	" site_id INT, argsetid INT);"
	"CREATE TABLE flow(id INTEGER PRIMARY KEY, slice_out INT, slice_in INT);"
	"CREATE TABLE sample(id INTEGER PRIMARY KEY, ts INT, cpu INT, pid INT, tid INT,"
	" stack_id INT);"
	"CREATE TABLE frame(stack_id INT, depth INT, function TEXT, module TEXT,"
	" PRIMARY KEY(stack_id, depth)) WITHOUT ROWID;";

/* `slice` only renames columns, so that SQLite can index any of them for a join. */
static const char views[] =
	"CREATE VIEW slice AS SELECT id, ts, dur, name, cat AS category, depth,"
	" parent_slice AS parent_id, pid, tid, track_id FROM callstack;"
	"CREATE VIEW counter AS SELECT m.ts, t.name, m.value, t.pid, t.tid, t.unit, m.dur,"
	" t.id AS track_id FROM process_measure m CROSS JOIN track t ON t.id = m.filter_id;"
	"CREATE VIEW arg AS SELECT a.argset AS slice_id, k.data AS key,"
	" CASE a.datatype WHEN 1 THEN (SELECT data FROM data_dict WHERE id = a.value)"
	" ELSE a.value END AS value"
	" FROM args a JOIN data_dict k ON k.id = a.key WHERE a.argset < 1 << 40;"
	"CREATE VIEW args_view AS SELECT a.argset, k.data AS keyName, a.id, t.\"desc\","
	" CASE a.datatype WHEN 1 THEN (SELECT data FROM data_dict WHERE id = a.value)"
	" ELSE a.value END AS strValue"
	" FROM args a JOIN data_dict k ON k.id = a.key JOIN data_type t ON t.id = a.datatype;"
	"CREATE VIEW process_measure_filter AS SELECT id, name, ipid FROM track"
	" WHERE kind = 'counter';";

/* After a failed commit, only the file remembers the cause. */
static int system_error(sqlite3 *db)
{
	int error = db ? sqlite3_system_errno(db) : ENOMEM;

	if (!error)
		sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &error);
	return error ? error : EIO;
}

int sqlite_errno(sqlite3 *db, int code)
{
	switch (code & 0xff) {
	case SQLITE_OK:
	case SQLITE_ROW:
	case SQLITE_DONE:
		return 0;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_TOOBIG:
		return -EOVERFLOW;
	default:
		return -system_error(db);
	}
}

int sqlite_run(sqlite3 *db, const char *sql)
{
	return sqlite_errno(db, sqlite3_exec(db, sql, NULL, NULL, NULL));
}

int sqlite_open(sqlite3 **db, const char *path, int flags)
{
	/* With "./" before it, a name such as "file:x" or ":memory:" is only a file's name. */
	char *plain = mem_printf("%s%s", path && *path != '/' ? "./" : "", path ? path : "");
	int code = sqlite3_open_v2(plain, db, flags | SQLITE_OPEN_NOMUTEX, NULL);

	free(plain);
	if (code == SQLITE_OK)
		code = sqlite3_db_config(*db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	return sqlite_errno(*db, code);
}

int sqlite_create(sqlite3 *db)
{
	const char *const steps[] = { settings,	  "BEGIN", streamer_tables,
				      own_tables, views,   "COMMIT" };
	int r = 0;

	for (size_t i = 0; i < COUNT_OF(steps) && r >= 0; i++)
		r = sqlite_run(db, steps[i]);
	return r;
}
