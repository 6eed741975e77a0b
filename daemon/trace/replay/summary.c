/* summary.c - the account of a replay, as it is written into a file and read back from one. */
#include "base/json.h"
#include "trace/replay/replay.h"

static const char *const repair_names[REPAIR_COUNT] = {
	[REPAIR_STRAY_END] = "stray_ends",
	[REPAIR_CROSSED_SPAN] = "crossed_spans",
	[REPAIR_TOO_DEEP] = "too_deep",
	[REPAIR_OUT_OF_ORDER] = "out_of_order",
	[REPAIR_REUSED_PID] = "reused_pids",
	[REPAIR_REUSED_TID] = "reused_tids",
	[REPAIR_UNMATCHED_FLOW] = "unmatched_flows",
	[REPAIR_NONFINITE_COUNTER] = "nonfinite_counters",
	[REPAIR_MALFORMED] = "malformed",
};

const char *repair_name(enum repair repair)
{
	return repair_names[repair];
}

static void add_count(cJSON *object, const char *key, uint64_t count)
{
	json_add_int(object, key, (int64_t)MIN(count, INT64_MAX));
}

static cJSON *add_events(cJSON *object, const struct counts *counts)
{
	cJSON *events = cJSON_AddObjectToObject(object, "events");

	add_count(events, "emitted", counts->kept + counts->overwritten + counts->lost);
	add_count(events, "kept", counts->kept);
	add_count(events, "overwritten", counts->overwritten);
	add_count(events, "lost", counts->lost);
	return events;
}

static void add_process(cJSON *row, const struct process *process)
{
	json_add_int(row, "pid", process->pid);
	json_add_int(row, "real_pid", process->real_pid);
	json_add_str(row, "name", process->name);
	if (process->inner_pid)
		json_add_int(row, "inner_pid", process->inner_pid);
	if (process->parent_pid)
		json_add_int(row, "parent_pid", process->parent_pid);
	if (process->cgroup.len)
		json_add_str(row, "cgroup", process->cgroup);
	add_events(row, &process->counts);
}

cJSON *replay_summary(const struct replay *replay)
{
	const struct trace *trace = replay->trace;
	cJSON *summary = cJSON_CreateObject();

	json_add_str(summary, "version", STR(PACKAGE_VERSION));
	add_count(add_events(summary, &replay->counts), "filtered", replay->filtered);

	cJSON *repairs = cJSON_AddObjectToObject(summary, "repairs");
	cJSON *processes = cJSON_AddArrayToObject(summary, "processes");
	cJSON *notes = cJSON_AddArrayToObject(summary, "notes");

	for (size_t i = 0; i < REPAIR_COUNT; i++)
		add_count(repairs, repair_names[i], replay->repairs[i]);
	for (size_t i = 0; i < trace->processes.len; i++) {
		const struct process *process = trace->processes.items[i];

		if (process->selected && !process->is_device)
			add_process(json_add_row(processes), process);
	}
	for (size_t i = 0; i < trace->notes.len; i++)
		cJSON_AddItemToArray(notes, json_new_str(str_from(trace->notes.items[i])));
	return summary;
}

static uint64_t get_count(const cJSON *object, const char *key)
{
	int64_t count = json_get_int(object, key, 0);

	return MAX(count, 0);
}

static struct counts get_counts(const cJSON *object)
{
	const cJSON *events = json_get(object, "events");

	return (struct counts){ get_count(events, "kept"), get_count(events, "overwritten"),
				get_count(events, "lost") };
}

static void restore_process(struct input *input, const cJSON *row)
{
	int32_t pid = (int32_t)json_get_int(row, "pid", 0);
	struct process *process = input_find_process(input, pid);

	/* One that lost all its events has no track in the file, but keeps its line. */
	if (!process)
		process = input_new_process(input, pid);
	if (!process->name.len)
		process->name = trace_keep(input->trace, str_from(json_get_text(row, "name", "")));
	process->real_pid = (int32_t)json_get_int(row, "real_pid", pid);
	process->inner_pid = (int32_t)json_get_int(row, "inner_pid", 0);
	process->parent_pid = (int32_t)json_get_int(row, "parent_pid", 0);
	process->cgroup = trace_keep(input->trace, str_from(json_get_text(row, "cgroup", "")));
	process->counts = get_counts(row);
}

void input_restore_summary(struct input *input, const cJSON *summary)
{
	const cJSON *processes = json_get(summary, "processes");
	const cJSON *notes = json_get(summary, "notes");
	const cJSON *item;

	input->counts = get_counts(summary);
	input->filtered = get_count(json_get(summary, "events"), "filtered");
	for (size_t i = 0; i < REPAIR_COUNT; i++)
		input->repairs[i] += get_count(json_get(summary, "repairs"), repair_names[i]);
	cJSON_ArrayForEach (item, processes) {
		if (json_get(item, "pid"))
			restore_process(input, item);
	}
	cJSON_ArrayForEach (item, notes) {
		if (cJSON_IsString(item))
			trace_note(input->trace, "%s", item->valuestring);
	}
}
