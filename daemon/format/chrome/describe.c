#include "format/chrome/describe.h"

#include "format/chrome/dialect.h"
#include "format/chrome/print.h"
#include "trace/fields.h"

/* Kineto's order of rows: hosts by pid, then devices, its overhead, and the iterations. */
enum {
	DEVICE_SORT_INDEX = 5000000,
	OVERHEAD_SORT_INDEX = 16777226,
	STEPS_SORT_INDEX = 536870912,
	OVERHEAD_PID = -1,
};

static struct str format_place(int32_t pid, int32_t tid)
{
	return str_from(mem_printf(",\"pid\":%d,\"tid\":%d,\"ts\":", pid, tid));
}

static void open_metadata(struct buf *out, const char *name, int32_t pid, int32_t tid)
{
	buf_printf(out,
		   "{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":0.000,\"args\":{",
		   name, pid, tid);
}

static void close_metadata(struct buf *out, bool derived)
{
	buf_printf(out, "}%s},\n", derived ? CHROME_DERIVED : "");
}

static void add_text(struct buf *out, const char *key, struct str text)
{
	chrome_add_key(out, str_from(key));
	chrome_add_string(out, text);
}

static void add_int(struct buf *out, const char *key, int64_t value)
{
	chrome_add_key(out, str_from(key));
	chrome_add_int(out, value);
}

static void write_name(struct buf *out, const char *what, int32_t pid, int32_t tid, struct str name,
		       bool derived)
{
	open_metadata(out, what, pid, tid);
	add_text(out, "name", name);
	close_metadata(out, derived);
}

static void write_order(struct buf *out, const char *what, int32_t pid, int32_t tid, int64_t index,
			bool derived)
{
	open_metadata(out, what, pid, tid);
	add_int(out, "sort_index", index);
	close_metadata(out, derived);
}

void chrome_describe_overhead(struct buf *out)
{
	write_name(out, "process_name", OVERHEAD_PID, 0, STR("weft overhead"), true);
	write_order(out, "process_sort_index", OVERHEAD_PID, 0, OVERHEAD_SORT_INDEX, true);
}

static void write_identity(struct buf *out, const struct process *process)
{
	open_metadata(out, "weft_process", process->pid, process->pid);
	add_int(out, "real_pid", process->real_pid);
	if (process->inner_pid)
		add_int(out, "inner_pid", process->inner_pid);
	if (process->parent_pid)
		add_int(out, "parent_pid", process->parent_pid);
	if (process->cgroup.len)
		add_text(out, "cgroup", process->cgroup);
	if (process->is_device)
		CHROME_ADD(out, ",\"device\":true");
	if (process->owner)
		add_int(out, "owner", process->owner->pid);
	close_metadata(out, false);
}

/* Kineto gives these events the tid 0, which Perfetto would take for the idle thread. */
static void describe_process(struct buf *out, const struct process *process)
{
	int32_t pid = process->pid;
	int64_t usual_order =
		process->is_device ? DEVICE_SORT_INDEX + (pid & 0xfffff) : (int64_t)pid;

	write_identity(out, process);
	if (process->name.len)
		write_name(out, "process_name", pid, pid, process->name, false);
	if (process->label.len || !process->is_device) {
		open_metadata(out, "process_labels", pid, pid);
		add_text(out, "labels", process->label.len ? process->label : STR("CPU"));
		close_metadata(out, !process->label.len);
	}
	write_order(out, "process_sort_index", pid, pid,
		    process->has_sort_index ? process->sort_index : usual_order,
		    !process->has_sort_index);
}

static void write_kind(struct buf *out, const struct track *track)
{
	open_metadata(out, "weft_track", chrome_pid(track), track->tid);
	add_text(out, "kind",
		 str_from(track->kind == TRACK_THREAD	 ? "thread"
			  : track->kind == TRACK_VIRTUAL ? "virtual"
							 : "steps"));
	add_int(out, "real_tid", track->real_tid);

	if (track->parent) {
		add_int(out, "parent", track->parent->tid);
		add_int(out, "lane", track->lane);
	}
	close_metadata(out, false);
}

/* A viewer would show only the number that was made up for it. */
static void write_real_tid(struct buf *out, const struct track *track)
{
	open_metadata(out, "thread_name", chrome_pid(track), track->tid);
	buf_printf(out, "\"name\":\"thread %d\"", track->real_tid);
	close_metadata(out, true);
}

static void describe_thread(struct buf *out, const struct track *track)
{
	int32_t pid = chrome_pid(track), tid = track->tid;

	if (track->kind != TRACK_THREAD || tid != track->real_tid)
		write_kind(out, track);
	if (track->name.len)
		write_name(out, "thread_name", pid, tid, track->name, false);
	else if (tid != track->real_tid)
		write_real_tid(out, track);
	write_order(out, "thread_sort_index", pid, tid,
		    track->has_sort_index ? track->sort_index : tid, !track->has_sort_index);
	if (track->kind == TRACK_STEPS)
		buf_printf(
			out,
			"{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":\"Spans\",\"tid\":0,"
			"\"ts\":0.000,\"args\":{\"sort_index\":%d}" CHROME_DERIVED "},\n",
			STEPS_SORT_INDEX);
}

/* NOLINTNEXTLINE(misc-no-recursion): a counter's parent may be an overflow of a thread, no more */
struct chrome_row *chrome_describe_track(struct chrome_descriptions *all, const struct track *track)
{
	struct chrome_row *row = *ARRAY_AT(all->rows, track->index);

	if (row)
		return row;
	if (track->process && !*ARRAY_AT(all->processes, track->process->index)) {
		all->processes.items[track->process->index] = true;
		describe_process(all->out, track->process);
	}
	if (track->parent)
		chrome_describe_track(all, track->parent);
	if (track_has_tid(track) && track->process)
		describe_thread(all->out, track);

	int32_t pid = chrome_pid(track);
	row = all->rows.items[track->index] = MEM_NEW(struct chrome_row);
	row->place = format_place(pid, track_has_tid(track) ? track->tid
				       : track->parent	    ? track->parent->tid
							    : pid);
	return row;
}

struct str chrome_overhead_place(struct chrome_descriptions *all, const struct track *track)
{
	struct chrome_row *row = chrome_row(all, track);

	if (!row->overhead_place.len) {
		row->overhead_place = format_place(OVERHEAD_PID, track->tid);
		if (track->process)
			write_name(all->out, "thread_name", OVERHEAD_PID, track->tid,
				   track->process->name, true);
	}
	return row->overhead_place;
}

static void add_source(struct buf *out, const struct site *site)
{
	add_text(out, "level", str_from(fields_level_name(site->level)));
	if (site->file.len)
		add_text(out, "file", site->file);
	if (site->line)
		add_int(out, "line", site->line);
}

static void declare_site(struct chrome_descriptions *all, const struct chrome_row *row)
{
	buf_printf(all->out, "{\"ph\":\"M\",\"name\":\"weft_site\"%s0.000,\"args\":{%s,%s}},\n",
		   row->place.text, buf_text(&all->text), buf_text(&all->source));
}

/* A site says once where it is. Its events then need nothing if it is the first of its category and
 * name, and else its number. A site with no index is spelled out in each event. */
static void settle_source(struct chrome_descriptions *all, const struct site *site,
			  const struct chrome_row *row)
{
	uint64_t a = str_hash(buf_str(&all->text), 0), b = str_hash(buf_str(&all->text), 1);
	bool is_first = !map_get(&all->names, a, b);
	bool is_implied = is_first && site->level == LEVEL_INFO && !site->file.len && !site->line;

	if (!is_implied)
		add_source(&all->source, site);
	if (!site->index)
		return;
	if (is_first)
		map_put(&all->names, a, b, all);
	else
		add_int(&all->source, "site", ++all->numbered);
	if (!is_implied)
		declare_site(all, row);
	all->source.len = 0;
	if (!is_first)
		add_int(&all->source, "site", all->numbered);
}

const struct chrome_label *chrome_describe_site(struct chrome_descriptions *all,
						const struct site *site,
						const struct chrome_row *row)
{
	all->text.len = all->source.len = 0;
	add_text(&all->text, "cat", site->category);
	add_text(&all->text, "name", site->name);
	settle_source(all, site, row);
	all->passing =
		(struct chrome_label){ buf_str(&all->text), buf_str(&all->source),
				       str_equal(site->category, STR(CHROME_OVERHEAD_CATEGORY)) };
	if (!site->index)
		return &all->passing;

	struct chrome_label *label = ARRAY_AT(all->labels, site->index);
	*label = all->passing;
	label->text = str_copy(label->text);
	label->source = label->source.len ? str_copy(label->source) : (struct str){ 0 };
	return label;
}

static void row_free(struct chrome_row *row)
{
	if (!row)
		return;
	free((char *)row->place.text);
	free((char *)row->overhead_place.text);
	free(row->open.items);
	free(row);
}

void chrome_descriptions_free(struct chrome_descriptions *all)
{
	for (size_t i = 0; i < all->labels.len; i++) {
		free((char *)all->labels.items[i].text.text);
		free((char *)all->labels.items[i].source.text);
	}
	for (size_t i = 0; i < all->rows.len; i++)
		row_free(all->rows.items[i]);
	free(all->labels.items);
	free(all->rows.items);
	free(all->processes.items);
	map_free(&all->names);
	buf_free(&all->text);
	buf_free(&all->source);
}
