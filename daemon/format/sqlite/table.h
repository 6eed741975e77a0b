/* table.h - appends rows to a table in batches. One thread.
 * A batch goes in as one INSERT that selects from a virtual table over our own memory, which costs
 * far less than binding and running a statement for each row. The first error sticks. */
#pragma once
#include "format/sqlite/sqlite.h"

struct cell {
	int type; /* SQLITE_INTEGER, _FLOAT, _TEXT or _NULL */
	uint32_t len;
	union {
		int64_t integer;
		double real;
		size_t offset; /* in the table's `texts` */
	};
};

struct table {
	sqlite3_stmt *insert;
	size_t columns;
	ARRAY(struct cell) cells;
	struct buf texts;
	int64_t rows; /* ended so far */
	int *error;
};

int table_register(sqlite3 *db); /* once, before any table_open() */
/* Errors of this and all later calls go to *error, unless that already holds one. */
void table_open(struct table *table, sqlite3 *db, const char *name, int *error);
void table_flush(struct table *table);
void table_close(struct table *table); /* accepts all zeros */

/* A row is one call for each column, in order, and then table_end_row(). */
static inline void table_int(struct table *table, int64_t value)
{
	ARRAY_PUSH(table->cells, (struct cell){ SQLITE_INTEGER, .integer = value });
}

static inline void table_real(struct table *table, double value)
{
	ARRAY_PUSH(table->cells, (struct cell){ SQLITE_FLOAT, .real = value });
}

static inline void table_null(struct table *table)
{
	ARRAY_PUSH(table->cells, (struct cell){ SQLITE_NULL });
}

static inline void table_int_if(struct table *table, bool known, int64_t value)
{
	ARRAY_PUSH(table->cells,
		   (struct cell){ known ? SQLITE_INTEGER : SQLITE_NULL, .integer = value });
}

/* The row's number from 0, in an INTEGER PRIMARY KEY. After the first, SQLite counts by itself,
 * which saves it a search. */
static inline void table_id(struct table *table)
{
	table_int_if(table, !table->rows, 0);
}

void table_text(struct table *table, struct str text); /* any bytes; stored as valid UTF-8 */

static inline void table_text_if_any(struct table *table, struct str text)
{
	if (text.len)
		table_text(table, text);
	else
		table_null(table);
}

void table_end_row(struct table *table);
