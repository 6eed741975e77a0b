/* loader.h - what the parts of the SQLite reader share. One thread.
 * Nothing in the file is trusted. The first error sticks, and then no statement gives a row. */
#pragma once
#include "base/map.h"
#include "format/sqlite/schema.h"

#define LOADER_WORDS 1024

/* The ways to name a track; the second key in `tracks`. */
enum track_key {
	BY_ID,
	BY_ITID,
	BY_TID,
};

struct loader {
	struct reader *reader;
	struct input *input;
	sqlite3 *db;
	int error;
	uint64_t rows_left; /* damaged pages can lead to the same rows again and again */
	int64_t start_ns;
	ARRAY(sqlite3_stmt *) statements;
	struct map tracks;
	sqlite3_stmt *find_word;
	struct word {
		int64_t id;
		struct buf text;
	} words[LOADER_WORDS]; /* recent ones */
};

/* The loader owns the statement, which is NULL after an error. */
sqlite3_stmt *loader_prepare(struct loader *loader, const char *sql);
/* Moves to the next row, if there is one. */
bool loader_next(struct loader *loader, sqlite3_stmt *row);
/* Starts again, with `id` as the statement's parameter. */
void loader_seek(sqlite3_stmt *row, int64_t id);
void loader_damaged(struct loader *loader, const char *cause);
void loader_close(struct loader *loader);

/* Lends the entry of data_dict that a column refers to, until the next call. Empty for NULL. */
struct str loader_word(struct loader *loader, sqlite3_stmt *row, int column);
/* The track that a column refers to, or NULL. */
struct track *loader_track(struct loader *loader, sqlite3_stmt *row, int column,
			   enum track_key key);
/* The position of `name` in `names`. If it is not there, the file is damaged. */
unsigned loader_kind(struct loader *loader, struct str name, const char *const *names,
		     size_t count);

/* read_events.c */
void loader_read_events(struct loader *loader);

static inline bool column_is_set(sqlite3_stmt *row, int column)
{
	return sqlite3_column_type(row, column) != SQLITE_NULL;
}

static inline struct str column_str(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	return (struct str){ text, text ? sqlite3_column_bytes(row, column) : 0 };
}
