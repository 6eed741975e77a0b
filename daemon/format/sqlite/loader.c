#include "format/sqlite/loader.h"

#include "base/text.h"

void loader_damaged(struct loader *loader, const char *cause)
{
	if (!loader->error)
		loader->error =
			reader_fail(loader->reader,
				    "the database is damaged: %s (copy or convert the trace again)",
				    TEXT_SAFE(str_from(cause)));
}

static void check(struct loader *loader, int code)
{
	if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE || loader->error)
		return;
	if (code == SQLITE_BUSY)
		loader->error = reader_fail(loader->reader, "another program is changing the "
							    "database (try again when it is done)");
	else if (code == SQLITE_IOERR || code == SQLITE_NOMEM || code == SQLITE_CANTOPEN)
		loader->error = sqlite_errno(loader->db, code);
	else
		loader_damaged(loader, sqlite3_errmsg(loader->db));
}

sqlite3_stmt *loader_prepare(struct loader *loader, const char *sql)
{
	sqlite3_stmt *statement = NULL;

	if (!loader->error)
		check(loader, sqlite3_prepare_v2(loader->db, sql, -1, &statement, NULL));
	return ARRAY_PUSH(loader->statements, statement);
}

bool loader_next(struct loader *loader, sqlite3_stmt *row)
{
	if (!loader->rows_left--)
		loader_damaged(loader, "it gives more rows than it has room for");
	if (loader->error)
		return false;

	int code = sqlite3_step(row);
	check(loader, code);
	return code == SQLITE_ROW;
}

void loader_seek(sqlite3_stmt *row, int64_t id)
{
	sqlite3_reset(row);
	sqlite3_bind_int64(row, 1, id);
}

struct str loader_word(struct loader *loader, sqlite3_stmt *row, int column)
{
	if (!column_is_set(row, column))
		return STR("");

	int64_t id = sqlite3_column_int64(row, column);
	struct word *word = &loader->words[(uint64_t)id % LOADER_WORDS];

	if (word->id == id && word->text.data)
		return buf_str(&word->text);
	loader_seek(loader->find_word, id);
	if (!loader_next(loader, loader->find_word)) {
		loader_damaged(loader, "a text is missing from data_dict");
		return STR("");
	}

	struct str text = column_str(loader->find_word, 0);
	word->id = id;
	word->text.len = 0;
	buf_add(&word->text, text.text, text.len);
	return (struct str){ buf_text(&word->text), text.len };
}

struct track *loader_track(struct loader *loader, sqlite3_stmt *row, int column, enum track_key key)
{
	return column_is_set(row, column)
		       ? map_get(&loader->tracks, sqlite3_column_int64(row, column), key)
		       : NULL;
}

unsigned loader_kind(struct loader *loader, struct str name, const char *const *names, size_t count)
{
	for (unsigned i = 0; i < count; i++)
		if (names[i] && str_equal(name, str_from(names[i])))
			return i;
	loader_damaged(loader, "a row is of no known kind");
	return 0;
}

void loader_close(struct loader *loader)
{
	for (size_t i = 0; i < loader->statements.len; i++)
		sqlite3_finalize(loader->statements.items[i]);
	for (size_t i = 0; i < LOADER_WORDS; i++)
		buf_free(&loader->words[i].text);
	free(loader->statements.items);
	map_free(&loader->tracks);
	sqlite3_close(loader->db);
}
