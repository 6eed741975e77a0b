/* tasks.c - from the bare tids of trace text to threads in their processes. */
#include "format/systrace/parser.h"

struct task *tasks_get(struct systrace_parser *parser, int32_t tid)
{
	struct task *task = map_get(&parser->tasks, tid, 0);

	if (!task) {
		task = MEM_NEW(struct task);
		task->tid = task->pid = tid;
		map_put(&parser->tasks, tid, 0, task);
	}
	return task;
}

void tasks_place(struct task *task, int32_t pid, enum evidence evidence, bool follow)
{
	if (pid <= 0 || evidence < task->evidence ||
	    (evidence == task->evidence && (!follow || evidence == EVIDENCE_HINT)))
		return;
	task->pid = pid;
	task->evidence = evidence;
}

void tasks_name(struct systrace_parser *parser, struct task *task, struct str comm)
{
	if (!comm.len || str_equal(comm, STR("<...>")))
		return;
	comm = parser_text(parser, 0, comm);
	task->name.len = 0;
	buf_add(&task->name, comm.text, comm.len);
}

static void give_name(struct systrace_parser *parser, struct task *task)
{
	struct track *track = task->track;

	if (!track || !track->process || !task->name.len)
		return;
	if (!track->name.len)
		track->name = trace_keep(parser->input->trace, buf_str(&task->name));
	if (!track->process->name.len && track->real_tid == track->process->real_pid)
		track->process->name = track->name;
}

struct track *tasks_track(struct systrace_parser *parser, struct task *task)
{
	if (!task->tid)
		return input_idle_thread(parser->input);
	if (!task->track || task->track->process->input_pid != task->pid) {
		give_name(parser, task);
		task->track = process_thread(input_process(parser->input, task->pid), task->tid);
	}
	return task->track;
}

void tasks_adopt(struct systrace_parser *parser)
{
	const struct trace *trace = parser->input->trace;

	for (size_t i = 0; i < trace->tracks.len; i++) {
		struct track *track = trace->tracks.items[i];

		if (track->kind != TRACK_THREAD || !track->process ||
		    track->process->input != parser->input)
			continue;

		struct task *task = tasks_get(parser, track->input_tid);
		tasks_place(task, track->process->input_pid, EVIDENCE_COLUMN, false);
		if (task->pid == track->process->input_pid)
			task->track = track;
	}
}

void tasks_finish(struct systrace_parser *parser)
{
	map_for_each (entry, &parser->tasks)
		give_name(parser, entry->value);
}

void tasks_free(struct systrace_parser *parser)
{
	map_for_each (entry, &parser->tasks) {
		struct task *task = entry->value;

		buf_free(&task->name);
		free(task);
	}
	map_free(&parser->tasks);
}
