#include "format/sqlite/table.h"

#include <assert.h>

#include "base/text.h"

#define POINTER_TYPE "weft_table"

enum {
	COLUMNS_MAX = 32,
	BATCH_CELLS = 8192, /* small enough to stay in the cache */
	BATCH_TEXT_BYTES = 256 * 1024,
};

struct cursor {
	sqlite3_vtab_cursor base;
	const struct table *table;
	const struct cell *row;
};

/* Appends "c0, c1, ...". */
static void add_columns(struct buf *sql, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buf_printf(sql, "%sc%zu", i ? ", " : "", i);
}

static int on_connect(sqlite3 *db, UNUSED void *context, UNUSED int argc,
		      UNUSED const char *const *argv, sqlite3_vtab **out, UNUSED char **error)
{
	struct buf sql = { 0 };

	buf_printf(&sql, "CREATE TABLE x(");
	add_columns(&sql, COLUMNS_MAX);
	buf_printf(&sql, ", batch HIDDEN)");

	int code = sqlite3_declare_vtab(db, buf_text(&sql));
	buf_free(&sql);
	if (code == SQLITE_OK)
		*out = MEM_NEW(sqlite3_vtab);
	return code;
}

static int on_disconnect(sqlite3_vtab *vtab)
{
	free(vtab);
	return SQLITE_OK;
}

static int on_plan(UNUSED sqlite3_vtab *vtab, sqlite3_index_info *plan)
{
	if (plan->nConstraint != 1 || !plan->aConstraint[0].usable)
		return SQLITE_CONSTRAINT;
	plan->aConstraintUsage[0].argvIndex = 1;
	plan->aConstraintUsage[0].omit = 1;
	return SQLITE_OK;
}

static int on_open(UNUSED sqlite3_vtab *vtab, sqlite3_vtab_cursor **out)
{
	*out = &MEM_NEW(struct cursor)->base;
	return SQLITE_OK;
}

static int on_close(sqlite3_vtab_cursor *base)
{
	free(base);
	return SQLITE_OK;
}

static int on_rewind(sqlite3_vtab_cursor *base, UNUSED int plan, UNUSED const char *plan_name,
		     UNUSED int argc, sqlite3_value **argv)
{
	struct cursor *cursor = (struct cursor *)base;

	cursor->table = sqlite3_value_pointer(argv[0], POINTER_TYPE);
	if (!cursor->table)
		return SQLITE_MISUSE;
	cursor->row = cursor->table->cells.items;
	return SQLITE_OK;
}

static int on_next(sqlite3_vtab_cursor *base)
{
	struct cursor *cursor = (struct cursor *)base;

	cursor->row += cursor->table->columns;
	return SQLITE_OK;
}

static int is_at_end(sqlite3_vtab_cursor *base)
{
	const struct cursor *cursor = (struct cursor *)base;

	return cursor->row == cursor->table->cells.items + cursor->table->cells.len;
}

/* A column that is given no result is NULL. */
static int on_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
	const struct cursor *cursor = (struct cursor *)base;
	const struct cell *cell = &cursor->row[column];

	if (cell->type == SQLITE_INTEGER)
		sqlite3_result_int64(result, cell->integer);
	else if (cell->type == SQLITE_TEXT)
		sqlite3_result_text64(result, cursor->table->texts.data + cell->offset, cell->len,
				      SQLITE_STATIC, SQLITE_UTF8);
	else if (cell->type == SQLITE_FLOAT)
		sqlite3_result_double(result, cell->real);
	return SQLITE_OK;
}

int table_register(sqlite3 *db)
{
	static const sqlite3_module module = {
		.xConnect = on_connect,
		.xBestIndex = on_plan,
		.xDisconnect = on_disconnect,
		.xOpen = on_open,
		.xClose = on_close,
		.xFilter = on_rewind,
		.xNext = on_next,
		.xEof = is_at_end,
		.xColumn = on_column,
	};

	return sqlite_errno(db, sqlite3_create_module(db, "weft_batch", &module, NULL));
}

static void keep_error(struct table *table, sqlite3 *db, int code)
{
	if (!*table->error)
		*table->error = sqlite_errno(db, code);
}

void table_open(struct table *table, sqlite3 *db, const char *name, int *error)
{
	struct buf sql = { 0 };
	sqlite3_stmt *select;

	*table = (struct table){ .error = error };
	buf_reserve(&table->texts, 0); /* else an empty text would be a NULL */
	buf_printf(&sql, "SELECT * FROM %s", name);
	keep_error(table, db, sqlite3_prepare_v2(db, buf_text(&sql), -1, &select, NULL));
	table->columns = sqlite3_column_count(select);
	sqlite3_finalize(select);

	/* OR FAIL, because undoing a failed batch would need a journal. */
	sql.len = 0;
	buf_printf(&sql, "INSERT OR FAIL INTO %s SELECT ", name);
	add_columns(&sql, table->columns);
	buf_printf(&sql, " FROM weft_batch(?)");
	keep_error(table, db, sqlite3_prepare_v2(db, buf_text(&sql), -1, &table->insert, NULL));
	if (table->insert)
		sqlite3_bind_pointer(table->insert, 1, table, POINTER_TYPE, NULL);
	buf_free(&sql);
}

void table_flush(struct table *table)
{
	if (table->cells.len && !*table->error) {
		keep_error(table, sqlite3_db_handle(table->insert), sqlite3_step(table->insert));
		sqlite3_reset(table->insert);
	}
	table->cells.len = 0;
	table->texts.len = 0;
}

void table_close(struct table *table)
{
	sqlite3_finalize(table->insert);
	free(table->cells.items);
	buf_free(&table->texts);
	*table = (struct table){ 0 };
}

void table_text(struct table *table, struct str text)
{
	size_t offset = table->texts.len;

	text_add_utf8(&table->texts, text);
	ARRAY_PUSH(table->cells,
		   (struct cell){ SQLITE_TEXT, MIN(table->texts.len - offset, UINT32_MAX),
				  .offset = offset });
}

void table_end_row(struct table *table)
{
	assert(*table->error || table->cells.len % table->columns == 0);
	table->rows++;
	if (table->cells.len >= BATCH_CELLS || table->texts.len >= BATCH_TEXT_BYTES)
		table_flush(table);
}
