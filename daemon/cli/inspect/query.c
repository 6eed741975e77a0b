/* query.c - `weft query`: SQL on a trace file, a database or the daemon's buffer. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/load.h"
#include "cli/common/meter.h"
#include "cli/inspect/result.h"
#include "format/sqlite/sqlite.h"

static bool as_json;

/* A pipe is never looked into, because that would use up its first bytes. */
static bool is_database(const char *path)
{
	char head[SQLITE_MAGIC_BYTES];
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return false;

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool found = fd >= 0 && file_read_at(fd, head, sizeof(head), 0) >= 0 &&
		     sqlite_recognises((struct str){ head, sizeof(head) });
	file_close(&fd);
	return found;
}

static int refuse_sql(sqlite3 *db)
{
	int code = sqlite3_errcode(db);

	if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
		log_error("cannot run the query: %s (convert the trace again)", sqlite3_errmsg(db));
	else if (code == SQLITE_READONLY)
		log_error("cannot run the query: it would change the trace (use CREATE TEMP TABLE "
			  "or CREATE TEMP VIEW)");
	else
		log_error("cannot run the query: %s ('weft query --help' lists the tables)",
			  sqlite3_errmsg(db));
	return EXIT_FAILED;
}

static int run_sql(sqlite3 *db, const char *sql)
{
	struct result result = { as_json		 ? RESULT_JSON
				 : isatty(STDOUT_FILENO) ? RESULT_TABLE
							 : RESULT_TABS };
	int status = EXIT_DONE;

	while (*sql && !status) {
		sqlite3_stmt *statement;

		if (sqlite3_prepare_v2(db, sql, -1, &statement, &sql) != SQLITE_OK ||
		    (statement && result_print(&result, statement) != SQLITE_OK))
			status = refuse_sql(db);
		sqlite3_finalize(statement);
	}
	if (!status)
		result_finish(&result);
	return status;
}

static int open_database(sqlite3 **db, const char *path)
{
	int r = sqlite_open(db, path, SQLITE_OPEN_READONLY);
	if (r < 0)
		log_error("cannot open %s: %s", path, strerror(-r));
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

static int refuse_scratch(int error)
{
	log_error("cannot build the scratch database: %s (set TMPDIR to a folder with room)",
		  strerror(-error));
	return EXIT_FAILED;
}

static int fill(sqlite3 *db, struct trace *trace)
{
	struct sink *sink = sqlite_new_sink(db);
	struct meter meter = meter_start("loading");
	struct replay replay;

	int r = replay_run(trace, &load_filter, sink, &meter.progress, &replay);
	sink->free(sink);
	meter_clear(&meter);
	if (r < 0)
		return refuse_scratch(r);
	export_tell_loss(&replay);
	return EXIT_DONE;
}

static int build_database(sqlite3 **db, const char *sql, int count, char **paths)
{
	sqlite3_stmt *first;
	struct trace *trace;

	int r = sqlite_open(db, NULL, SQLITE_OPEN_READWRITE);
	if (r >= 0)
		r = sqlite_create(*db);
	if (r < 0)
		return refuse_scratch(r);

	/* A slip in the SQL is told at once, and not after a long load. */
	if (sqlite3_prepare_v2(*db, sql, -1, &first, NULL) != SQLITE_OK)
		return refuse_sql(*db);
	sqlite3_finalize(first);

	int status = load_trace(&trace, count, paths);
	if (status)
		return status;
	status = fill(*db, trace);
	trace_free(trace);
	return status;
}

static int run(int count, char **operands)
{
	const char *sql = count ? operands[--count] : "";
	sqlite3 *db = NULL;

	if (!sql[strspn(sql, " \t\r\n;")] || access(sql, F_OK) == 0) {
		log_error("give the SQL last (as in \"weft query trace.json 'select count(*) from "
			  "slice'\")");
		return EXIT_USAGE;
	}

	int status = count == 1 && !load_is_filtered() && is_database(operands[0])
			     ? open_database(&db, operands[0])
			     : build_database(&db, sql, count, operands);
	if (!status)
		status = run_sql(db, sql);
	sqlite3_close(db);
	return status;
}

static const struct option_spec options[] = {
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print one JSON array, with an object a row" },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_query = {
	.usage = {
		.command = "weft query",
		.operands = "[FILE...] SQL",
		.summary = "ask a trace a question in SQL",
		.details =
			"FILE is a trace in any format; without one, it is the daemon's\n"
			"buffer. Rows are aligned on a terminal and tab-separated elsewhere. Times are ns.\n\n"
			"  slice(id, ts, dur, name, category, depth, parent_id, pid, tid, track_id)\n"
			"  arg(slice_id, key, value)\n"
			"  counter(ts, name, value, pid, tid, unit, dur, track_id)\n"
			"  flow(id, slice_out, slice_in)\n"
			"  process(pid, name, ...)    thread(tid, name, pid, ...)    track(id, kind, name, ...)\n"
			"  thread_state(ts, dur, cpu, tid, pid, state, ...)\n"
			"  sample(ts, cpu, pid, tid, stack_id)    frame(stack_id, depth, function, module)\n\n"
			"'select sql from sqlite_schema' shows them all, trace_streamer's tables too.",
		.examples =
			"weft query trace.pftrace 'select name, count(*), max(dur) from slice group by name'\n"
			"weft query --last 10s --json 'select * from counter'",
		.options = options,
	},
	.run = run,
};
