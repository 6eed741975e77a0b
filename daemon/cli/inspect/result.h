/* result.h - prints the rows of SQL statements on standard output, as they come. */
#pragma once
#include <sqlite3.h>
#include <stdbool.h>

enum result_style {
	RESULT_TABS,
	RESULT_TABLE,
	RESULT_JSON, /* one array of objects, for all statements together */
};

struct result {
	enum result_style style;
	bool has_output;
};

/* Runs the statement to its end, or until output fails. Returns SQLite's code. */
int result_print(struct result *result, sqlite3_stmt *statement);
void result_finish(const struct result *result);
