#include "source/kernel/tasks.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/errand.h"
#include "base/file.h"
#include "source/kernel/procfs.h"
#include "source/proc.h"

#define LINGER_NS NS_PER_S /* a thread still runs for a moment after its exit is told */
#define COMMAND_PATIENCE_NS (200 * NS_PER_MS)
#define ROLL_CALL_TICKS 30
#define MAPS_MAX (16 * MIB)

static void set_name(char out[TASK_NAME_SIZE], struct str name)
{
	snprintf(out, TASK_NAME_SIZE, "%.*s", STR_FORMAT(name));
}

static void set_text(char **text, const char *value)
{
	free(*text);
	*text = value ? mem_copy(value, strlen(value)) : NULL;
}

char *tasks_read(struct tasks *tasks, int32_t pid, const char *file)
{
	tasks->text.len = 0;
	return tasks->has_proc ? proc_load(&tasks->text, pid, file) : buf_text(&tasks->text);
}

/* These files need the process's memory, which a stuck process can keep locked. A daemon that
 * serves one command has nobody else to keep waiting, and is racing that command's children. */
static char *read_memory(struct tasks *tasks, int32_t pid, const char *file, size_t limit)
{
	char *path = mem_printf("/proc/%d/%s", pid, file);

	tasks->text.len = 0;
	if (tasks->has_proc && tasks->root)
		file_load(path, limit, &tasks->text);
	else if (tasks->has_proc)
		errand_load(path, limit, &tasks->text, COMMAND_PATIENCE_NS);
	free(path);
	return buf_text(&tasks->text);
}

void tasks_read_maps(struct tasks *tasks, struct group *group)
{
	maps_parse(&group->maps, &tasks->modules, read_memory(tasks, group->pid, "maps", MAPS_MAX));
}

void task_describe(struct task *task, struct lane *lane, int64_t ts_ns)
{
	const struct group *group = task->group;
	struct kernel_record record = {
		KERNEL_THREAD,
		ts_ns,
		.thread = { task->tid, group->pid, task->inner_tid, group->parent_pid,
			    group->born_ns, group->image_ns },
		.texts = { str_from(task->name), str_from(group->name) },
	};

	lane_describe(lane, &task->names[lane->which], &record);
}

static void write_life(struct tasks *tasks, struct task *task, enum kernel_kind kind, int64_t ts_ns,
		       int64_t last_seen_ns)
{
	struct group *group = task->group;
	struct kernel_record record = { kind, ts_ns, .life = { 0, group->start_ns, last_seen_ns },
					.texts = { str_from(group->command),
						   str_from(group->program) } };

	if (!tasks->lives || !group->start_ns)
		return;
	lane_reserve(tasks->lives,
		     TASK_BYTES_MAX + KERNEL_FIELDS_MAX + 2 * (size_t)KERNEL_TEXT_MAX);
	record.life.thread = task_number(task, tasks->lives, ts_ns);
	lane_write(tasks->lives, &record);
}

static void start_life(struct tasks *tasks, struct task *task, int64_t ts_ns)
{
	if (!tasks->lives || !task->group->is_watched)
		return;
	task->group->start_ns = ts_ns;
	write_life(tasks, task, KERNEL_START, ts_ns, 0);
}

static struct group *add_group(struct tasks *tasks, int32_t pid, int32_t parent_pid)
{
	struct group *group = MEM_NEW(struct group);

	group->pid = pid;
	group->parent_pid = parent_pid;
	list_init(&group->unread_link);
	map_put(&tasks->by_pid, pid, 0, group);
	return group;
}

/* A thread that calls exec gives up its number without an exit. */
static bool is_live(const struct task *task)
{
	return !task->exited_ns && task->image_ns == task->group->image_ns;
}

static void free_task(struct tasks *tasks, struct task *task)
{
	struct group *group = task->group;

	group->live_tasks -= is_live(task);
	tasks->recent[(uint32_t)task->tid % TASKS_RECENT] = NULL;
	free(task);
	if (--group->tasks)
		return;
	if (map_get(&tasks->by_pid, group->pid, 0) == group)
		map_remove(&tasks->by_pid, group->pid, 0);
	list_remove(&group->unread_link);
	maps_clear(&group->maps);
	free(group->command);
	free(group->program);
	free(group);
}

static struct task *add_task(struct tasks *tasks, struct group *group, int32_t tid, struct str name)
{
	struct task *task = MEM_NEW(struct task), *old = tasks_find(tasks, tid);

	*task = (struct task){ .tid = tid, .group = group, .image_ns = group->image_ns };
	set_name(task->name, name);
	if (tid == group->pid || !*group->name)
		set_name(group->name, name);
	group->tasks++;
	group->live_tasks++;
	map_put(&tasks->by_tid, tid, 0, task);
	if (old)
		free_task(tasks, old);
	return task;
}

static bool is_watched(struct tasks *tasks, const struct group *group, const struct group *parent)
{
	if (!tasks->root)
		return true;
	if (group->pid == tasks->root || group->pid == getpid())
		return false;
	return tasks->sees_only_tree || group->parent_pid == tasks->root ||
	       (parent && parent->is_watched);
}

/* NOLINTNEXTLINE(misc-no-recursion): up the line of parents, each of which is asked about once */
struct task *tasks_discover(struct tasks *tasks, int32_t tid, int32_t pid, struct str name)
{
	struct procfs_status status = { .pid = pid > 0 ? pid : tid };

	set_name(status.name, name);
	procfs_parse_status(tasks_read(tasks, tid, "status"), &status);

	struct group *group = map_get(&tasks->by_pid, status.pid, 0);
	bool is_new = !group;
	if (is_new)
		group = add_group(tasks, status.pid, status.parent_pid);

	struct task *task = add_task(tasks, group, tid, str_from(status.name));
	task->inner_tid = status.inner_tid;
	if (!is_new)
		return task;
	if (tid != group->pid)
		tasks_get(tasks, group->pid, group->pid);

	bool needs_parent = tasks->root && !tasks->sees_only_tree && group->parent_pid > 0;
	group->is_watched = is_watched(
		tasks, group, needs_parent ? tasks_get(tasks, group->parent_pid, 0)->group : NULL);
	return task;
}

/* Its number in its own namespace is how its spans are found, and /proc has it only while it lives.
 */
static void learn_inner_tid(struct tasks *tasks, struct task *task)
{
	struct procfs_status status = { 0 };

	if (task->group->shares_pids || !task->group->is_watched)
		return;
	procfs_parse_status(tasks_read(tasks, task->tid, "status"), &status);
	task->inner_tid = status.inner_tid;
	task->group->shares_pids = status.pid && !status.inner_tid;
}

void tasks_fork(struct tasks *tasks, struct task *parent, int32_t tid, int32_t pid, int64_t ts_ns)
{
	struct group *from = parent->group;

	if (tid != pid) {
		learn_inner_tid(tasks, add_task(tasks, from, tid, str_from(parent->name)));
		return;
	}

	struct group *group = add_group(tasks, pid, from->pid);
	group->born_ns = ts_ns;
	group->is_watched = is_watched(tasks, group, from);
	if (group->is_watched) {
		set_text(&group->command, from->command);
		set_text(&group->program, from->program);
		maps_copy(&group->maps, &from->maps);
	}
	start_life(tasks, add_task(tasks, group, tid, str_from(parent->name)), ts_ns);
}

void task_rename(struct task *task, struct str name)
{
	set_name(task->name, name);
	if (task->tid == task->group->pid)
		set_name(task->group->name, name);
	memset(task->names, 0, sizeof(task->names));
}

void tasks_exec(struct tasks *tasks, struct task *task, struct str name, int64_t ts_ns)
{
	struct group *group = task->group;

	/* Whichever thread called exec is now the only one, and has the first one's number. */
	task->exited_ns = 0;
	group->live_tasks = 1;
	group->image_ns = task->image_ns = ts_ns;
	task_rename(task, name);
	set_text(&group->command, NULL);
	set_text(&group->program, NULL);
	maps_clear(&group->maps);
	if (!group->start_ns)
		start_life(tasks, task, ts_ns);
	if (group->start_ns && list_empty(&group->unread_link))
		list_append(&tasks->unread, &group->unread_link);
}

static void end_life(struct tasks *tasks, struct task *task, int64_t ts_ns, int64_t last_seen_ns)
{
	write_life(tasks, task, KERNEL_EXIT, ts_ns, last_seen_ns);
	task->group->start_ns = 0;
	list_remove(&task->group->unread_link);
}

static void end_task(struct tasks *tasks, struct task *task, int64_t ts_ns, int64_t last_seen_ns)
{
	struct group *group = task->group;
	bool was_live = is_live(task);

	if (!task->exited_ns)
		task->exited_ns = ts_ns;
	if (was_live && !--group->live_tasks)
		end_life(tasks, task, ts_ns, last_seen_ns);
}

void tasks_exit(struct tasks *tasks, struct task *task, int64_t ts_ns)
{
	end_task(tasks, task, ts_ns, 0);
}

void tasks_set_command(struct tasks *tasks, struct group *group, struct str words)
{
	struct task *task = tasks_find(tasks, group->pid);

	if (list_empty(&group->unread_link))
		return;
	list_remove(&group->unread_link);
	group->command = procfs_command(words, KERNEL_TEXT_MAX);
	if (task && task->group == group)
		write_life(tasks, task, KERNEL_COMMAND, group->image_ns, 0);
}

/* An exec is told before the new program has its arguments. */
bool tasks_read_commands(struct tasks *tasks, int64_t now_ns)
{
	list_for_each (struct group, group, &tasks->unread, unread_link) {
		read_memory(tasks, group->pid, "cmdline", KERNEL_TEXT_MAX);
		if (tasks->text.len || now_ns - group->image_ns >= COMMAND_PATIENCE_NS)
			tasks_set_command(tasks, group, buf_str(&tasks->text));
	}
	return !list_empty(&tasks->unread);
}

void tasks_tick(struct tasks *tasks, int64_t now_ns)
{
	bool calls_roll = ++tasks->ticks % ROLL_CALL_TICKS == 0;
	ARRAY(struct task *) dead = { 0 };

	map_for_each (entry, &tasks->by_tid) {
		struct task *task = entry->value;

		/* It was missing a second ago, and no record of its exit has come since. */
		if (task->is_missing)
			end_task(tasks, task, now_ns, task->group->seen_ns);
		task->is_missing = calls_roll && kill(task->tid, 0) < 0 && errno == ESRCH;
		if (task->exited_ns && now_ns - task->exited_ns > LINGER_NS)
			ARRAY_PUSH(dead, task);
	}
	for (size_t i = 0; i < dead.len; i++)
		free_task(tasks, map_remove(&tasks->by_tid, dead.items[i]->tid, 0));
	free(dead.items);
}

void tasks_keep_lives(struct tasks *tasks, struct lane *lane)
{
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);

	if (!lane)
		map_for_each (entry, &tasks->by_tid)
			end_life(tasks, entry->value, now_ns, now_ns);
	tasks->lives = lane;
}

void tasks_init(struct tasks *tasks)
{
	char self[16] = "";

	list_init(&tasks->unread);
	tasks->has_proc = readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
			  strtol(self, NULL, 10) == getpid();
}

void tasks_free(struct tasks *tasks)
{
	map_for_each (entry, &tasks->by_tid)
		free_task(tasks, entry->value);
	map_free(&tasks->by_tid);
	map_free(&tasks->by_pid);
	map_free(&tasks->modules);
	buf_free(&tasks->text);
}
