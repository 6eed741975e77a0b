/* values.c - the args, data_dict and process_measure tables. */
#include <math.h>

#include "format/sqlite/rows.h"
#include "trace/fields.h"

/* A slice's argset is its id, so the others start above any of those; see the view `arg`. */
#define FIRST_OTHER_ARGSET (INT64_C(1) << 40)

enum {
	RECENT_MAX = 150000 /* then it forgets them all, and some are stored twice */
};

int64_t rows_recall(struct map *recent, struct str bytes, int64_t id)
{
	uint64_t a = str_hash(bytes, 1), b = str_hash(bytes, UINT32_MAX);
	void *known = map_get(recent, a, b);

	if (known)
		return (intptr_t)known - 1;
	if (recent->len >= RECENT_MAX)
		map_free(recent);
	map_put(recent, a, b, (void *)(intptr_t)(id + 1));
	return id;
}

int64_t rows_word(struct rows *rows, struct str text)
{
	struct table *table = &rows->tables[TABLE_DICT];
	int64_t id = rows_recall(&rows->words, text, table->rows);

	if (id == table->rows) {
		table_id(table);
		table_text(table, text);
		table_end_row(table);
	}
	return id;
}

/* What SQLite's numbers cannot hold exactly is stored as text. */
static void put_value(struct rows *rows, struct table *table, const struct arg *arg)
{
	if (arg->type == ARG_INT || arg->type == ARG_BOOL ||
	    (arg->type == ARG_UINT && arg->bits <= INT64_MAX)) {
		table_int(table, arg->type == ARG_BOOL ? DATA_BOOLEAN : DATA_INT);
		table_int(table, arg->integer);
	} else if (arg->type == ARG_REAL && !isnan(arg->real)) {
		table_int(table, DATA_DOUBLE);
		table_real(table, arg->real);
	} else {
		rows->text.len = 0;
		args_format_value(&rows->text, arg);
		table_int(table, DATA_STRING);
		table_int(table, rows_word(rows, buf_str(&rows->text)));
	}
}

void rows_add_args(struct rows *rows, int64_t argset, struct str args)
{
	struct table *table = &rows->tables[TABLE_ARGS];
	struct arg arg;

	while (args_next(&args, &arg)) {
		table_int(table, table->rows);
		table_int(table, rows_word(rows, arg.key));
		put_value(rows, table, &arg);
		table_int(table, argset);
		table_int(table, arg.type);
		table_end_row(table);
	}
}

struct str rows_args(struct rows *rows, const struct event *event, const struct chain *chain)
{
	if (!event->flags && !chain)
		return event->args;
	rows->args.len = 0;
	buf_add(&rows->args, event->args.text, event->args.len);
	fields_to_args(&rows->args, event->flags, chain);
	return buf_str(&rows->args);
}

int64_t rows_new_argset(struct rows *rows, const struct event *event)
{
	struct str args = rows_args(rows, event, event->chain);

	if (!args.len)
		return -1;

	int64_t argset = FIRST_OTHER_ARGSET + rows->next_argset++;
	rows_add_args(rows, argset, args);
	return argset;
}

/* `next` is NULL for a counter's last value. */
static void add_measure(struct rows *rows, const struct track_row *row, const struct event *next)
{
	struct table *table = &rows->tables[TABLE_MEASURE];
	const struct measure *measure = &row->measure;

	if (!measure->is_set)
		return;
	table_text(table, STR("measure"));
	table_int(table, measure->ts_ns);
	table_int_if(table, next, next ? next->ts_ns - measure->ts_ns : 0);
	if (measure->is_real)
		table_real(table, measure->real);
	else
		table_int(table, measure->integer);
	table_int(table, row->track->index);
	table_int_if(table, measure->argset >= 0, measure->argset);
	table_int(table, measure->id);
	table_int(table, measure->site_id);
	table_int(table, measure->is_real);
	table_end_row(table);
}

void rows_add_counter(struct rows *rows, const struct event *event)
{
	struct track_row *row = rows_track(rows, event->track, event->ts_ns);

	add_measure(rows, row, event);
	row->measure = (struct measure){
		.is_set = true,
		.is_real = event->flags & EVENT_REAL,
		.id = rows->next_measure++,
		.ts_ns = event->ts_ns,
		.argset = rows_new_argset(rows, event),
		.site_id = rows_site_id(rows, event->site),
		.integer = event->integer,
	};
	if (event->track->process)
		rows_process(rows, event->track->process, event->ts_ns)->values++;
}

void rows_finish_counters(struct rows *rows)
{
	for (size_t i = 0; i < rows->tracks.len; i++)
		add_measure(rows, &rows->tracks.items[i], NULL);
}
