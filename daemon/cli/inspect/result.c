#include "cli/inspect/result.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <wchar.h>

#include "base/json.h"
#include "base/text.h"
#include "trace/args.h"

#define JSON_EXACT_MAX (INT64_C(1) << 53)

enum {
	MEASURED_ROWS = 1000, /* a table's columns are as wide as these need */
	MEASURED_BYTES = 16 << 20,
	PADDED_WIDTH_MAX = 100,
};

struct column {
	size_t width;
	bool has_text; /* else it is aligned to the right */
};

/* Cells wait in `cells`, each with a NUL after it, until the widths are settled. */
struct page {
	int count;
	struct column *columns;
	struct buf cells, value;
	size_t rows;
	bool is_settled;
};

static struct str value_of(sqlite3_stmt *statement, int column, struct buf *scratch)
{
	if (sqlite3_column_type(statement, column) != SQLITE_FLOAT) {
		const char *text = (const char *)sqlite3_column_text(statement, column);

		return (struct str){ text, sqlite3_column_bytes(statement, column) };
	}
	/* SQLite's own text for a real keeps only 15 digits. */
	scratch->len = 0;
	args_format_value(scratch,
			  &(struct arg){ .type = ARG_REAL,
					 .real = sqlite3_column_double(statement, column) });
	return buf_str(scratch);
}

static void add_visible(struct buf *out, struct str text)
{
	size_t size = text.len * TEXT_ESCAPE_GROWTH + 1;

	out->len += strlen(text_escape(buf_reserve(out, size), size, text));
}

/* No text can end its cell or its row, or move the cursor. */
static void add_cell(struct buf *out, struct str text)
{
	static const char raw[] = "\t\n\r\\", letters[] = "tnr\\";
	size_t clean = 0;

	for (size_t at = 0; at < text.len; at++) {
		const char *found = memchr(raw, text.text[at], sizeof(raw) - 1);

		if (!found)
			continue;
		add_visible(out, (struct str){ text.text + clean, at - clean });
		buf_add(out, (char[]){ '\\', letters[found - raw] }, 2);
		clean = at + 1;
	}
	if (text.len)
		add_visible(out, (struct str){ text.text + clean, text.len - clean });
}

static size_t width_of(const char *text)
{
	mbstate_t state = { 0 };
	size_t width = 0;

	for (size_t left = strlen(text); left;) {
		wchar_t wide = L'?';
		size_t len = mbrtowc(&wide, text, left, &state);

		len = len > left ? 1 : len;
		width += wcwidth(wide) < 0 ? 1 : wcwidth(wide);
		text += len;
		left -= len;
	}
	return width;
}

/* Returns the cell after the row. */
static const char *print_aligned(const struct page *page, const char *cell)
{
	for (int i = 0; i < page->count; i++, cell += strlen(cell) + 1) {
		const struct column *column = &page->columns[i];
		int padding = (int)(column->width - MIN(column->width, width_of(cell)));
		bool is_last = i + 1 == page->count;

		if (column->has_text)
			printf("%s%*s", cell, is_last ? 0 : padding, "");
		else
			printf("%*s%s", padding, "", cell);
		fputs(is_last ? "\n" : "  ", stdout);
	}
	return cell;
}

static void print_rule(const struct page *page)
{
	for (int i = 0; i < page->count; i++) {
		for (size_t dash = 0; dash < page->columns[i].width; dash++)
			putchar('-');
		fputs(i + 1 == page->count ? "\n" : "  ", stdout);
	}
}

static void print_page(struct page *page)
{
	const char *cell = page->cells.data;

	for (size_t row = 0; row < page->rows; row++) {
		cell = print_aligned(page, cell);
		if (!page->is_settled)
			print_rule(page);
		page->is_settled = true;
	}
	page->rows = page->cells.len = 0;
}

static void add_row(struct page *page, sqlite3_stmt *statement, bool is_header, bool aligned)
{
	for (int i = 0; i < page->count; i++) {
		struct column *column = &page->columns[i];
		int type = is_header ? SQLITE_NULL : sqlite3_column_type(statement, i);
		size_t start = page->cells.len;

		add_cell(&page->cells, is_header ? str_from(sqlite3_column_name(statement, i))
						 : value_of(statement, i, &page->value));
		buf_add(&page->cells, aligned ? "" : i + 1 < page->count ? "\t" : "\n", 1);
		if (aligned && !page->is_settled) {
			size_t width = width_of(page->cells.data + start);

			column->width = MAX(column->width, MIN(width, PADDED_WIDTH_MAX));
			column->has_text |= type == SQLITE_TEXT || type == SQLITE_BLOB;
		}
	}
	if (!aligned) {
		fwrite(page->cells.data, 1, page->cells.len, stdout);
		page->cells.len = 0;
	} else if (++page->rows > MEASURED_ROWS || page->cells.len > MEASURED_BYTES) {
		print_page(page);
	}
}

static int print_text(struct result *result, sqlite3_stmt *statement, int code)
{
	bool aligned = result->style == RESULT_TABLE;
	struct page page = { .count = sqlite3_column_count(statement) };

	page.columns = mem_zero(page.count * sizeof(*page.columns));
	if (result->has_output)
		putchar('\n');
	result->has_output = true;
	add_row(&page, statement, true, aligned);
	for (; code == SQLITE_ROW && !ferror(stdout); code = sqlite3_step(statement))
		add_row(&page, statement, false, aligned);
	print_page(&page);
	free(page.columns);
	buf_free(&page.cells);
	buf_free(&page.value);
	return code;
}

static void add_member(cJSON *row, const char *key, sqlite3_stmt *statement, int column,
		       struct buf *scratch)
{
	int type = sqlite3_column_type(statement, column);
	/* Once SQLite has converted a value, what it says of its type is undefined. */
	int64_t integer = type == SQLITE_INTEGER ? sqlite3_column_int64(statement, column) : 0;
	bool is_real = type == SQLITE_FLOAT && isfinite(sqlite3_column_double(statement, column));
	struct str value = value_of(statement, column, scratch);

	if (type == SQLITE_NULL)
		cJSON_AddNullToObject(row, key);
	else if (type == SQLITE_INTEGER && integer >= -JSON_EXACT_MAX && integer <= JSON_EXACT_MAX)
		json_add_int(row, key, integer);
	else if (is_real)
		cJSON_AddRawToObject(row, key, buf_text(scratch));
	else
		json_add_str(row, key, value);
}

/* An object with a member for each column. A name that repeats gets ":1", ":2" and so on. */
static cJSON *name_columns(sqlite3_stmt *statement)
{
	cJSON *keys = cJSON_CreateObject();
	struct buf key = { 0 };

	for (int i = 0; i < sqlite3_column_count(statement); i++) {
		key.len = 0;
		text_add_utf8(&key, str_from(sqlite3_column_name(statement, i)));
		for (size_t len = key.len, n = 1; json_get(keys, buf_text(&key)); n++) {
			key.len = len;
			buf_printf(&key, ":%zu", n);
		}
		cJSON_AddTrueToObject(keys, buf_text(&key));
	}
	buf_free(&key);
	return keys;
}

static int print_json(struct result *result, sqlite3_stmt *statement, int code)
{
	cJSON *keys = name_columns(statement);
	struct buf scratch = { 0 };

	for (; code == SQLITE_ROW && !ferror(stdout); code = sqlite3_step(statement)) {
		cJSON *row = cJSON_CreateObject();
		int column = 0;

		for (const cJSON *key = keys->child; key; key = key->next)
			add_member(row, key->string, statement, column++, &scratch);

		char *text = cJSON_PrintUnformatted(row);
		printf("%s\n%s", result->has_output ? "," : "[", text);
		result->has_output = true;
		cJSON_free(text);
		cJSON_Delete(row);
	}
	buf_free(&scratch);
	cJSON_Delete(keys);
	return code;
}

int result_print(struct result *result, sqlite3_stmt *statement)
{
	int code = sqlite3_step(statement);

	if (result->style == RESULT_TABLE)
		setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths: the text is always UTF-8 */
	if ((code == SQLITE_ROW || code == SQLITE_DONE) && sqlite3_column_count(statement))
		code = (result->style == RESULT_JSON ? print_json : print_text)(result, statement,
										code);
	return code == SQLITE_ROW || code == SQLITE_DONE ? SQLITE_OK : code;
}

void result_finish(const struct result *result)
{
	if (result->style == RESULT_JSON)
		puts(result->has_output ? "\n]" : "[]");
}
