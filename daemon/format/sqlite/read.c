/* read.c - opens a database that weft wrote, and reads its processes, tracks and account. */
#include "format/metadata.h"
#include "format/sqlite/loader.h"

enum {
	APPLICATION_OFFSET = 68, /* in the file's header */
	ANCESTORS_MAX = 3,
	/* Of the file. Far more than one, since a stack is read again for each of its samples. */
	ROWS_PER_BYTE = 32,
};

bool sqlite_recognises(struct str head)
{
	return str_starts(head, STR("SQLite format 3\0"));
}

/* With every table declared just as weft declares it, none is a view, a virtual table or has a
 * computed column, so no SQL of the file's own ever runs. Triggers run only on a write. */
static void check_tables(struct loader *loader)
{
	sqlite3_stmt *theirs = loader_prepare(loader, "SELECT 1 FROM sqlite_master WHERE sql = ?");
	sqlite3_stmt *ours = NULL;
	sqlite3 *model;
	int r = sqlite_open(&model, NULL, SQLITE_OPEN_READWRITE);

	if (!r)
		r = sqlite_create(model);
	if (!r)
		r = sqlite_errno(model,
				 sqlite3_prepare_v2(
					 model,
					 "SELECT name, sql FROM sqlite_master WHERE type = 'table'",
					 -1, &ours, NULL));
	if (!loader->error)
		loader->error = r;
	while (!loader->error && sqlite3_step(ours) == SQLITE_ROW) {
		sqlite3_reset(theirs);
		sqlite3_bind_value(theirs, 1, sqlite3_column_value(ours, 1));
		if (!loader_next(loader, theirs) && !loader->error)
			loader->error = reader_fail(
				loader->reader,
				"its table '%s' is missing or not as this weft writes it (convert the "
				"trace again, or ask the database with 'weft query')",
				sqlite3_column_text(ours, 0));
	}
	sqlite3_finalize(ours);
	sqlite3_close(model);
}

static struct str keep(struct loader *loader, sqlite3_stmt *row, int column)
{
	return trace_keep(loader->input->trace, column_str(row, column));
}

static struct process *process_at(struct loader *loader, sqlite3_stmt *row, int column)
{
	return column_is_set(row, column)
		       ? input_process(loader->input, sqlite3_column_int(row, column))
		       : NULL;
}

static void read_processes(struct loader *loader)
{
	sqlite3_stmt *row = loader_prepare(
		loader,
		"SELECT owner_pid, pid, name, label, cgroup, real_pid, parent_pid, is_device,"
		" sort_index FROM process NOT INDEXED");

	while (loader_next(loader, row)) {
		struct process *owner = process_at(loader, row, 0);
		struct process *process = input_process(loader->input, sqlite3_column_int(row, 1));

		if (owner && owner->index < process->index && !owner->owner)
			process->owner = owner;
		process->name = keep(loader, row, 2);
		process->label = keep(loader, row, 3);
		process->cgroup = keep(loader, row, 4);
		process->real_pid = sqlite3_column_int(row, 5);
		process->parent_pid = sqlite3_column_int(row, 6);
		process->is_device = sqlite3_column_int(row, 7);
		process->has_sort_index = column_is_set(row, 8);
		process->sort_index = sqlite3_column_int(row, 8);
	}
}

static struct track *new_track(struct loader *loader, enum track_kind kind, struct process *process,
			       int32_t tid, int64_t id)
{
	if (kind == TRACK_THREAD)
		return process ? process_new_thread(process, tid)
			       : input_idle_thread(loader->input);
	/* Tracks of one name are distinct here, so the trace files this one under its id. */
	return input_track(loader->input, kind, process, NULL,
			   (struct str){ (const char *)&id, sizeof(id) });
}

static void read_tracks(struct loader *loader)
{
	sqlite3_stmt *row = loader_prepare(
		loader, "SELECT id, kind, pid, tid, name, unit, lane, sort_index, itid, real_tid"
			" FROM track NOT INDEXED");

	while (loader_next(loader, row)) {
		int64_t id = sqlite3_column_int64(row, 0);
		int32_t tid = sqlite3_column_int(row, 3);
		unsigned kind =
			loader_kind(loader, column_str(row, 1), schema_track_kinds, TRACK_CPU);
		struct track *track = new_track(loader, kind, process_at(loader, row, 2), tid, id);

		if (map_get(&loader->tracks, id, BY_ID))
			loader_damaged(loader, "a track is there twice");
		track->name = keep(loader, row, 4);
		track->unit = keep(loader, row, 5);
		track->lane = sqlite3_column_int(row, 6);
		track->has_sort_index = column_is_set(row, 7);
		track->sort_index = sqlite3_column_int(row, 7);
		map_put(&loader->tracks, id, BY_ID, track);
		if (kind != TRACK_THREAD)
			continue;
		track->real_tid = sqlite3_column_int(row, 9);
		map_put(&loader->tracks, sqlite3_column_int64(row, 8), BY_ITID, track);
		map_put(&loader->tracks, tid, BY_TID, track);
	}
}

static void read_parents(struct loader *loader)
{
	sqlite3_stmt *row = loader_prepare(loader, "SELECT id, parent_id FROM track NOT INDEXED");

	while (loader_next(loader, row)) {
		struct track *track = loader_track(loader, row, 0, BY_ID);

		if (track && track->kind != TRACK_THREAD)
			track->parent = loader_track(loader, row, 1, BY_ID);
	}
	map_for_each (entry, &loader->tracks) {
		const struct track *track = entry->value;

		for (int i = 0; track && i <= ANCESTORS_MAX; i++)
			track = track->parent;
		if (track)
			loader_damaged(loader, "its tracks are nested too deeply");
	}
}

static void read_range(struct loader *loader)
{
	sqlite3_stmt *row = loader_prepare(loader, "SELECT start_ts, end_ts FROM trace_range");

	loader->input->has_end = loader_next(loader, row);
	if (!loader->input->has_end)
		return;
	loader->start_ns = sqlite3_column_int64(row, 0);
	loader->input->end_ns = sqlite3_column_int64(row, 1);
}

/* Returns whether `meta` has this name; `row` is then at its value. */
static bool find_meta(struct loader *loader, sqlite3_stmt *row, const char *name)
{
	sqlite3_reset(row);
	while (loader_next(loader, row))
		if (str_equal(column_str(row, 0), str_from(name)))
			return true;
	return false;
}

static cJSON *read_object(struct loader *loader, sqlite3_stmt *row, const char *name)
{
	cJSON *object = find_meta(loader, row, name) ? cJSON_Parse(column_str(row, 1).text) : NULL;

	if (!cJSON_IsObject(object))
		loader_damaged(loader, "its summary or metadata is no JSON object");
	return object;
}

static void read_account(struct loader *loader)
{
	sqlite3_stmt *row = loader_prepare(loader, "SELECT name, value FROM meta");
	struct input *input = loader->input;
	cJSON *summary = read_object(loader, row, "summary");
	cJSON *metadata = read_object(loader, row, "metadata");

	input->has_wall_clock = find_meta(loader, row, "wall_offset_ns");
	if (input->has_wall_clock)
		input->wall_offset_ns = sqlite3_column_int64(row, 1);
	if (!loader->error) {
		input_restore_summary(input, summary);
		metadata_merge(input, metadata);
	}
	cJSON_Delete(summary);
	cJSON_Delete(metadata);
}

static bool is_ours(struct str head)
{
	size_t skipped = MIN(head.len, APPLICATION_OFFSET);

	return str_starts((struct str){ head.text + skipped, head.len - skipped },
			  STR(SCHEMA_APPLICATION));
}

int sqlite_read(struct reader *reader, struct input *input)
{
	if (!is_ours(reader->data))
		return reader_fail(reader,
				   "it is a SQLite database that weft did not write (ask it "
				   "with 'weft query', or give the trace that it was made from)");
	if (!reader->path)
		return reader_fail(
			reader, "it is a SQLite database, which cannot be read from a pipe "
				"or while compressed (save it as a plain file, and give its path)");

	struct loader loader = { reader, input, .rows_left = ROWS_PER_BYTE * reader->file_bytes };

	loader.error = sqlite_open(&loader.db, reader->path, SQLITE_OPEN_READONLY);
	/* One transaction sees one state of the file, and takes its lock only once. */
	loader_next(&loader, loader_prepare(&loader, "BEGIN"));
	loader_next(&loader, loader_prepare(&loader, "PRAGMA cell_size_check = ON"));
	check_tables(&loader);
	loader.find_word =
		loader_prepare(&loader, "SELECT data FROM data_dict NOT INDEXED WHERE id = ?");
	read_processes(&loader);
	read_tracks(&loader);
	read_parents(&loader);
	read_range(&loader);
	loader_read_events(&loader);
	read_account(&loader);
	loader_close(&loader);
	return loader.error;
}
