/* sqlite.h - a trace as a SQLite database; docs/sql.md describes its tables. One thread. */
#pragma once
#include <sqlite3.h>

#include "format/reader.h"
#include "trace/replay/replay.h"

#define SQLITE_MAGIC_BYTES 16 /* all that sqlite_recognises() needs */

/* Opens the existing file at `path`, or if that is NULL a scratch database that goes when it is
 * closed. `flags` is SQLITE_OPEN_READONLY or _READWRITE. Close *db even on failure. */
int sqlite_open(sqlite3 **db, const char *path, int flags);
/* Runs statements that give no rows. Like the others, it returns 0 or -errno. */
int sqlite_run(sqlite3 *db, const char *sql);
/* What the result `code` of a call on `db` means, as 0 or -errno. */
int sqlite_errno(sqlite3 *db, int code);

/* Makes the empty tables and the views in a new database. */
int sqlite_create(sqlite3 *db);
/* A sink that fills those tables. It borrows `db`. */
struct sink *sqlite_new_sink(sqlite3 *db);

/* As in format.h. It recognises any database, and reads those that weft wrote. */
bool sqlite_recognises(struct str head);
int sqlite_read(struct reader *reader, struct input *input);
