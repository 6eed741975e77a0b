/* tasks.h - the host's threads and processes, as far as the kernel's records have named them, and
 * the lives of those processes. Loop thread only. Give it records in the order of their times. */
#pragma once
#include "source/kernel/maps.h"

#define TASK_NAME_SIZE 16
#define TASKS_RECENT 512
#define TASK_BYTES_MAX (KERNEL_FIELDS_MAX + 2 * (size_t)TASK_NAME_SIZE) /* of its description */

/* A process: the kernel's thread group. */
struct group {
	int32_t pid, parent_pid;
	int64_t born_ns, image_ns; /* its fork and its latest exec; 0 if they were not seen */
	int64_t start_ns;	   /* of its span; 0 if it has none, or that has ended */
	int64_t seen_ns;
	unsigned tasks, live_tasks;
	bool is_watched;  /* it is in the command's tree, or there is no command */
	bool shares_pids; /* it is known to be in the daemon's own pid namespace */
	char name[TASK_NAME_SIZE];
	char *command, *program; /* or NULL */
	struct list unread_link; /* while its command line is yet to be read */
	struct maps maps;
	/* For counters.c. */
	uint64_t counts[KERNEL_COUNTERS];
	uint64_t counted_round;
};

struct task {
	int32_t tid, inner_tid;
	struct group *group;
	int64_t exited_ns; /* or 0 */
	int64_t image_ns;  /* its process's, when it was last known to live */
	bool is_missing;
	char name[TASK_NAME_SIZE];
	struct lane_name names[KERNEL_LANES];
};

/* All zeros but for `root`, then tasks_init(). */
struct tasks {
	pid_t root;	     /* only its descendants are watched; or 0 */
	bool sees_only_tree; /* the kernel tells of no others */
	bool has_proc;	     /* and it is that of the daemon's pid namespace */
	struct lane *lives;  /* NULL while they are not wanted */
	struct map by_tid, by_pid, modules;
	struct task *recent[TASKS_RECENT]; /* by tid, in front of `by_tid`: each switch needs two */
	struct list unread;
	struct buf text;
	unsigned ticks;
};

void tasks_init(struct tasks *tasks);
void tasks_free(struct tasks *tasks);
/* Writes lives to `lane` from now on. With NULL, those under way are cut short. */
void tasks_keep_lives(struct tasks *tasks, struct lane *lane);
/* Forgets the dead. Call it once a second. */
void tasks_tick(struct tasks *tasks, int64_t now_ns);

/* Asks /proc about a thread that no record has introduced. If it has gone, `pid` (or 0) and `name`
 * are what is known. */
struct task *tasks_discover(struct tasks *tasks, int32_t tid, int32_t pid, struct str name);

static inline struct task *tasks_find(struct tasks *tasks, int32_t tid)
{
	struct task **recent = &tasks->recent[(uint32_t)tid % TASKS_RECENT];

	if (UNLIKELY(!*recent || (*recent)->tid != tid))
		*recent = map_get(&tasks->by_tid, tid, 0);
	return *recent;
}

static inline struct task *tasks_get(struct tasks *tasks, int32_t tid, int32_t pid)
{
	struct task *task = tasks_find(tasks, tid);

	return task ? task : tasks_discover(tasks, tid, pid, STR(""));
}

void tasks_fork(struct tasks *tasks, struct task *parent, int32_t tid, int32_t pid, int64_t ts_ns);
void task_rename(struct task *task, struct str name);
void tasks_exec(struct tasks *tasks, struct task *task, struct str name, int64_t ts_ns);
void tasks_exit(struct tasks *tasks, struct task *task, int64_t ts_ns);
/* Gives a new program its arguments, each with its NUL, unless it has them. */
void tasks_set_command(struct tasks *tasks, struct group *group, struct str words);
/* Reads those of the others from /proc. Returns true if one was not ready yet. */
bool tasks_read_commands(struct tasks *tasks, int64_t now_ns);

/* The text of /proc/PID/`file`, or an empty one. It lasts until the next call of anything here. */
char *tasks_read(struct tasks *tasks, int32_t pid, const char *file);
/* Learns the mappings that a process had before the kernel began to tell of them. */
void tasks_read_maps(struct tasks *tasks, struct group *group);

void task_describe(struct task *task, struct lane *lane, int64_t ts_ns);

/* Its number in the lane's chunk, which must have room for TASK_BYTES_MAX; 0 for NULL. */
static inline uint32_t task_number(struct task *task, struct lane *lane, int64_t ts_ns)
{
	if (!task)
		return 0;
	if (UNLIKELY(!lane_knows(lane, &task->names[lane->which])))
		task_describe(task, lane, ts_ns);
	task->group->seen_ns = ts_ns;
	return task->names[lane->which].number;
}
