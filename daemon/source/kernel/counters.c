#include "source/kernel/counters.h"

#include <dirent.h>

#include "base/file.h"
#include "source/kernel/procfs.h"
#include "trace/kernel/sources.h"

#define WHOLE_ROUNDS 60
#define UNKNOWN UINT64_MAX

struct round {
	struct counters *counters;
	int64_t ts_ns;
	struct map throttled; /* by cgroup */
	struct buf text;
};

static const char *load(struct round *round, char *path)
{
	round->text.len = 0;
	file_load(path, 65536, &round->text);
	free(path);
	return buf_text(&round->text);
}

static void write_changes(struct round *round, struct task *task, uint64_t *old,
			  const uint64_t *now, bool whole)
{
	struct lane *lane = round->counters->lane;

	for (size_t i = 0; i < KERNEL_COUNTERS; i++) {
		if (now[i] == UNKNOWN || (now[i] == old[i] && !whole))
			continue;
		old[i] = now[i];
		lane_reserve(lane, TASK_BYTES_MAX + KERNEL_FIELDS_MAX);

		uint32_t thread = task_number(task, lane, round->ts_ns);
		lane_write(lane, &(struct kernel_record){ KERNEL_COUNTER, round->ts_ns,
							  .counter = { thread, i, now[i] } });
	}
}

/* A limit may be set on any cgroup above the process's own. */
static uint64_t read_throttled(struct round *round, struct str cgroup)
{
	uint64_t most_ns = 0, value;

	while (cgroup.len) {
		const char *text =
			load(round, mem_printf("/sys/fs/cgroup%.*s/cpu.stat", STR_FORMAT(cgroup)));
		const char *slash = memrchr(cgroup.text, '/', cgroup.len);

		if (procfs_number(text, "throttled_usec ", &value))
			most_ns = MAX(most_ns, value * NS_PER_US);
		else if (procfs_number(text, "throttled_time ", &value))
			most_ns = MAX(most_ns, value);
		cgroup.len = slash ? (size_t)(slash - cgroup.text) : 0;
	}
	return most_ns ? most_ns : UNKNOWN;
}

static uint64_t throttled_ns(struct round *round, struct group *group)
{
	char *path = procfs_cpu_cgroup(tasks_read(round->counters->tasks, group->pid, "cgroup"));
	struct str cgroup = str_from(path);
	uint64_t *ns = map_get(&round->throttled, str_hash(cgroup, 0), 0);

	if (!ns) {
		map_put(&round->throttled, str_hash(cgroup, 0), 0, ns = MEM_NEW(uint64_t));
		*ns = read_throttled(round, cgroup);
	}
	free(path);
	return *ns;
}

static void read_process(struct round *round, struct task *task)
{
	struct counters *counters = round->counters;
	struct group *group = task->group;
	bool whole = group->counted_round < counters->whole_round;
	uint64_t now[KERNEL_COUNTERS];

	group->counted_round = counters->round;
	memset(now, 0xff, sizeof(now));
	if (!procfs_parse_stat(tasks_read(counters->tasks, group->pid, "stat"), now))
		return;
	if (!(counters->sources & KERNEL_SOURCE_MEM))
		now[COUNTER_RSS] = now[COUNTER_MINOR_FAULTS] = now[COUNTER_MAJOR_FAULTS] = UNKNOWN;
	else if (whole || now[COUNTER_CPU_TIME] != group->counts[COUNTER_CPU_TIME])
		now[COUNTER_THROTTLED] = throttled_ns(round, group);
	if (counters->sources & KERNEL_SOURCE_IO) {
		const char *text = tasks_read(counters->tasks, group->pid, "io");

		procfs_number(text, "rchar:", &now[COUNTER_READ]);
		procfs_number(text, "wchar:", &now[COUNTER_WRITTEN]);
		procfs_number(text, "read_bytes:", &now[COUNTER_DISK_READ]);
		procfs_number(text, "write_bytes:", &now[COUNTER_DISK_WRITTEN]);
	}
	write_changes(round, task, group->counts, now, whole);
}

/* The kernel gives a total since boot, which would be drawn as a flat line. */
static void read_host(struct round *round)
{
	static const char *const names[] = { "cpu", "memory", "io" };
	struct counters *counters = round->counters;
	uint64_t now[KERNEL_COUNTERS], total_us;

	memset(now, 0xff, sizeof(now));
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		size_t which = COUNTER_CPU_PRESSURE + i;
		struct stall *last = &counters->stalls[i];
		uint64_t interval_us = (round->ts_ns - last->ts_ns) / NS_PER_US;

		if (!(counters->sources &
		      (which == COUNTER_IO_PRESSURE ? KERNEL_SOURCE_IO : KERNEL_SOURCE_MEM)) ||
		    !procfs_number(load(round, mem_printf("/proc/pressure/%s", names[i])),
				   "total=", &total_us)) {
			last->ts_ns = 0;
			continue;
		}
		if (last->ts_ns && interval_us)
			now[which] =
				MIN(100, ((total_us - last->total_us) * 100 + interval_us / 2) /
						 interval_us);
		*last = (struct stall){ round->ts_ns, total_us };
	}
	/* A share needs two readings, so the round after a whole one is whole too. */
	write_changes(round, NULL, counters->host, now,
		      counters->round - counters->whole_round <= 1);
}

/* Later ones are told by the kernel as they start. */
static void discover_all(struct tasks *tasks)
{
	DIR *proc = opendir("/proc");

	for (struct dirent *entry; proc && (entry = readdir(proc));) {
		int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0)
			tasks_get(tasks, pid, pid);
	}
	if (proc)
		closedir(proc);
}

void counters_poll(struct counters *counters, bool whole)
{
	struct round round = { counters, units_now_ns(CLOCK_BOOTTIME) };
	struct tasks *tasks = counters->tasks;

	if (++counters->round - counters->whole_round >= WHOLE_ROUNDS || whole ||
	    counters->is_whole_due) {
		counters->is_whole_due = false;
		counters->whole_round = counters->round;
		if (!tasks->root)
			discover_all(tasks);
	}
	read_host(&round);
	map_for_each (entry, &tasks->by_tid) {
		struct task *task = entry->value;
		struct group *group = task->group;

		/* The first thread may have exited, so any other will do. */
		if (group->is_watched && !task->exited_ns &&
		    group->counted_round != counters->round)
			read_process(&round, task);
	}
	map_for_each (entry, &round.throttled)
		free(entry->value);
	map_free(&round.throttled);
	buf_free(&round.text);
}
