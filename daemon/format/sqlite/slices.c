/* slices.c - the callstack, irq, flow, handoff and site tables. A span's row is written when it
 * begins. */
#include <inttypes.h>

#include "format/marker.h"
#include "format/sqlite/rows.h"
#include "trace/fields.h"

#define NO_ID INT64_C(4294967295) /* as trace_streamer writes it */

/* trace_streamer's colorIndex. Digits do not count, so that "frame1" matches "frame22". */
static uint8_t colour_of(struct str name)
{
	uint32_t hash = 0x011c9dc5;

	for (size_t i = 0; i < name.len; i++)
		if (name.text[i] < '0' || name.text[i] > '9')
			hash = (hash ^ (uint8_t)name.text[i]) * 9876023;
	return hash % 20;
}

static struct site_row site_of(struct rows *rows, const struct site *site)
{
	struct site_row *row = ARRAY_AT(rows->sites, site->index);

	if (row->is_known)
		return *row;
	*row = (struct site_row){ site->index != 0, colour_of(site->name),
				  marker_category_tags(site->category), -1 };
	if (site->file.len) {
		rows->text.len = 0;
		buf_printf(&rows->text, "%.*s:%" PRIu32, STR_FORMAT(site->file), site->line);
		row->source_id = rows_word(rows, buf_str(&rows->text));
	}
	return *row;
}

static void put_level(struct table *table, const struct site *site)
{
	char level = marker_level_letter(site->level);

	table_text(table, (struct str){ &level, 1 });
}

int64_t rows_site_id(struct rows *rows, const struct site *site)
{
	struct table *table = &rows->tables[TABLE_SITE];
	struct site_row row = site_of(rows, site);

	if (row.number)
		return row.number - 1;
	table_id(table);
	table_text_if_any(table, site->category);
	table_text(table, site->name);
	put_level(table, site);
	table_int_if(table, row.source_id >= 0, row.source_id);
	table_end_row(table);
	rows->sites.items[site->index].number = table->rows;
	return table->rows - 1;
}

static void put_hex(struct table *table, uint64_t high, uint64_t low)
{
	char room[FIELDS_HEX_MAX];

	table_text(table, fields_hex(room, high, low));
}

static void put_chain(struct table *table, const struct chain *chain)
{
	if (chain) {
		put_hex(table, chain->high, chain->low);
		put_hex(table, 0, chain->span);
		put_hex(table, 0, chain->parent);
	} else {
		table_null(table);
		table_null(table);
		table_null(table);
	}
}

/* From flag to custom_args: the fields of a HiTrace marker. */
static void put_marker(struct rows *rows, const struct event *event, struct str tags)
{
	struct table *table = &rows->tables[TABLE_CALLSTACK];
	bool has_custom_category = event->track->kind == TRACK_ASYNC && !tags.len;
	struct str flag = STR("");
	struct arg arg;

	rows->text.len = 0;
	for (struct str args = event->args; args_next(&args, &arg);) {
		if (arg.text.len && str_equal(arg.key, STR(MARKER_ARG_TAGS))) {
			tags = arg.text;
		} else if (event->chain && str_equal(arg.key, STR(MARKER_ARG_ROLE))) {
			flag = str_equal(arg.text, STR("client")) ? STR("C") : STR("S");
		} else {
			buf_add(&rows->text, ",", rows->text.len > 0);
			buf_add(&rows->text, arg.key.text, arg.key.len);
			buf_add(&rows->text, "=", 1);
			args_format_value(&rows->text, &arg);
		}
	}
	table_text_if_any(table, flag);
	put_level(table, event->site);
	table_text_if_any(table, tags);
	table_text_if_any(table, has_custom_category ? event->site->category : STR(""));
	table_text_if_any(table, buf_str(&rows->text));
}

/* `parent` is -1 for a root. */
static void add_slice(struct rows *rows, const struct event *event, uint32_t itid, int64_t parent)
{
	struct table *table = &rows->tables[TABLE_CALLSTACK];
	bool is_async = event->track->kind == TRACK_ASYNC;
	int64_t starter =
		is_async && event->other ? rows_itid(rows, event->other, event->ts_ns) : NO_ID;
	struct site_row site = site_of(rows, event->site);
	struct str args = rows_args(rows, event, NULL);

	rows_add_args(rows, table->rows, args);
	table_id(table);
	table_int(table, event->ts_ns);
	table_int(table, event->kind == EVENT_BEGIN ? event->dur_ns : 0);
	table_int(table, itid);
	table_text_if_any(table, event->site->category);
	table_text(table, event->site->name);
	table_int(table, event->depth);
	table_int_if(table, is_async, event->integer);
	table_int(table, site.colour);
	table_int(table, parent < 0 ? starter : parent);
	table_int_if(table, args.len, table->rows);
	put_chain(table, event->chain);
	put_marker(rows, event, site.tags);
	table_int(table, starter);
	table_int_if(table, parent >= 0, parent);
	rows_put_pid_tid(table, event->track);
	table_int(table, event->track->index);
	table_int_if(table, site.source_id >= 0, site.source_id);
	table_int(table, event->kind == EVENT_INSTANT);
	table_int_if(table, event->track->kind == TRACK_STEPS, event->integer);
	table_end_row(table);
}

static void add_interrupt(struct rows *rows, const struct event *event)
{
	struct table *table = &rows->tables[TABLE_IRQ];
	int64_t argset = rows_new_argset(rows, event);

	table_id(table);
	table_int(table, event->ts_ns);
	table_int(table, event->kind == EVENT_BEGIN ? event->dur_ns : 0);
	table_int(table, event->track->real_tid);
	table_text_if_any(table, event->site->category);
	table_text(table, event->site->name);
	table_int(table, event->depth);
	table_int_if(table, argset >= 0, argset);
	table_int(table, rows_site_id(rows, event->site));
	table_int(table, event->kind == EVENT_INSTANT);
	table_end_row(table);
}

void rows_add_handoff(struct rows *rows, const struct event *event)
{
	struct table *table = &rows->tables[TABLE_HANDOFF];
	bool is_end = event->kind == EVENT_END;
	const struct track *other = is_end ? event->ender : event->other;
	const struct site *site = is_end ? NULL : event->site;
	int64_t argset = is_end ? -1 : rows_new_argset(rows, event);

	rows_track(rows, event->track, event->ts_ns);
	if (other)
		rows_track(rows, other, event->ts_ns);
	table_id(table);
	table_int(table, event->ts_ns);
	table_text(table, str_from(schema_handoff_kinds[event->kind]));
	table_int(table, event->track->index);
	table_int_if(table, other, other ? other->index : 0);
	table_int(table, event->integer);
	table_int(table, event->cpu);
	table_int(table, event->priority);
	table_int(table, event->depth);
	table_int(table, rows->tables[TABLE_CALLSTACK].rows);
	table_int_if(table, site, site ? rows_site_id(rows, site) : 0);
	table_int_if(table, argset >= 0, argset);
	table_end_row(table);
}

static void begin_slice(struct rows *rows, const struct event *event)
{
	struct track_row *row = rows_track(rows, event->track, event->ts_ns);
	int64_t id = rows->tables[TABLE_CALLSTACK].rows;
	int64_t parent = row->open.len ? row->open.items[row->open.len - 1] : -1;

	ARRAY_PUSH(row->open, id);
	add_slice(rows, event, row->itid, parent);
	if (event->track->process)
		rows_process(rows, event->track->process, event->ts_ns)->slices++;
	for (uint32_t i = 0; i < event->flows_out_len; i++)
		map_put(&rows->arrows, event->flows_out[i], 0, (void *)(intptr_t)(id + 1));
}

static void end_slice(struct rows *rows, const struct event *event)
{
	struct table *table = &rows->tables[TABLE_FLOW];
	struct track_row *row = &rows->tracks.items[event->track->index];
	int64_t id = row->open.items[--row->open.len];

	for (uint32_t i = 0; i < event->flows_in_len; i++) {
		intptr_t origin = (intptr_t)map_remove(&rows->arrows, event->flows_in[i], 0);

		table_id(table);
		table_int_if(table, origin, origin - 1);
		table_int(table, id);
		table_end_row(table);
	}
}

void rows_add_slice_event(struct rows *rows, const struct event *event)
{
	if (event->track->kind == TRACK_CPU) {
		if (event->kind != EVENT_END)
			add_interrupt(rows, event);
		return;
	}
	if (event->kind != EVENT_END)
		begin_slice(rows, event);
	if (event->kind != EVENT_BEGIN)
		end_slice(rows, event);
	if (event->kind == EVENT_END && event->ender)
		rows_add_handoff(rows, event);
}
