/* owners.c - the process, thread and track tables: all that had an event in the window. */
#include "format/sqlite/rows.h"

struct process_row *rows_process(struct rows *rows, const struct process *process, int64_t ts_ns)
{
	struct process_row *row = ARRAY_AT(rows->processes, process->index);

	if (!row->process)
		*row = (struct process_row){ .process = process, .start_ns = ts_ns };
	return row;
}

static uint32_t find_itid(struct rows *rows, const struct track *track, int64_t ts_ns)
{
	if (!track->process)
		return 0;

	struct process_row *process = rows_process(rows, track->process, ts_ns);
	bool is_main = !track_has_tid(track) || track->tid == track->process->pid;
	uint32_t itid = is_main ? process->main_itid : 0;

	if (!itid) {
		itid = rows->threads.len;
		ARRAY_PUSH(rows->threads,
			   (struct thread_row){ .process = track->process, .start_ns = ts_ns });
		process->threads++;
	}
	if (is_main)
		process->main_itid = itid;
	if (track_has_tid(track))
		rows->threads.items[itid].track = track;
	return itid;
}

static void add_track(struct rows *rows, const struct track *track, uint32_t itid)
{
	struct table *table = &rows->tables[TABLE_TRACK];

	table_int(table, track->index);
	table_text(table, str_from(schema_track_kinds[track->kind]));
	table_text_if_any(table, track->name);
	table_text_if_any(table, track->unit);
	table_int(table, rows_ipid(track->process));
	rows_put_pid_tid(table, track);
	table_int_if(table, track->parent, track->parent ? track->parent->index : 0);
	table_int(table, track->lane);
	table_int_if(table, track_has_tid(track), itid);
	table_int_if(table, track_has_tid(track), track->real_tid);
	table_int_if(table, track->has_sort_index, track->sort_index);
	table_end_row(table);
}

struct track_row *rows_track(struct rows *rows, const struct track *track, int64_t ts_ns)
{
	const struct track *at = track;

	do {
		struct track_row *row = ARRAY_AT(rows->tracks, at->index);

		if (row->track)
			break;
		row->track = at;
		row->itid = find_itid(rows, at, ts_ns);
		add_track(rows, at, row->itid);
	} while ((at = at->parent));
	return &rows->tracks.items[track->index];
}

uint32_t rows_itid(struct rows *rows, const struct track *track, int64_t ts_ns)
{
	return rows_track(rows, track, ts_ns)->itid;
}

static void add_thread(struct table *table, int64_t itid, const struct thread_row *row)
{
	const struct process *process = row->process;
	const struct track *track = row->track;
	bool is_main = !track || track->tid == process->pid;

	table_int(table, itid);
	table_int(table, itid);
	table_int(table, track ? track->tid : process->pid);
	table_text_if_any(table,
			  track && (track->name.len || !is_main) ? track->name : process->name);
	table_int(table, row->start_ns);
	table_null(table);
	table_int(table, rows_ipid(process));
	table_int(table, is_main);
	table_int(table, row->switches);
	table_int(table, process->pid);
	table_int(table, track ? track->real_tid : process->real_pid);
	table_end_row(table);
}

static void add_process(struct table *table, const struct process_row *row)
{
	const struct process *process = row->process;

	table_int(table, rows_ipid(process));
	table_int(table, rows_ipid(process));
	table_int(table, process->pid);
	table_text_if_any(table, process->name);
	table_int(table, row->start_ns);
	table_int(table, row->switches);
	table_int(table, row->threads);
	table_int(table, row->slices);
	table_int(table, row->values);
	table_int(table, process->real_pid);
	table_int_if(table, process->parent_pid, process->parent_pid);
	table_text_if_any(table, process->label);
	table_text_if_any(table, process->cgroup);
	table_int(table, (int64_t)process->counts.kept);
	table_int(table, (int64_t)process->counts.overwritten);
	table_int(table, (int64_t)process->counts.lost);
	table_int(table, process->is_device);
	table_int_if(table, process->owner, process->owner ? process->owner->pid : 0);
	table_int_if(table, process->has_sort_index, process->sort_index);
	table_end_row(table);
}

void rows_finish_owners(struct rows *rows)
{
	for (size_t itid = 1; itid < rows->threads.len; itid++)
		add_thread(&rows->tables[TABLE_THREAD], (int64_t)itid, &rows->threads.items[itid]);
	for (size_t i = 0; i < rows->processes.len; i++)
		if (rows->processes.items[i].process)
			add_process(&rows->tables[TABLE_PROCESS], &rows->processes.items[i]);
}
