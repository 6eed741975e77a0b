/* scribe.c - the records that perf itself defines. */
#include "source/kernel/scribe.h"

#include "base/file.h"
#include "source/kernel/arguments.h"
#include "trace/decode/symbols.h"

#define DEFAULT_PRIORITY 120
#define STATE_RUNNABLE 0
#define STATE_SLEEPING 1
#define STATE_DEAD 0x10

struct task_body {
	int32_t pid, parent_pid, tid, parent_tid;
};

struct mmap_body {
	int32_t pid, tid;
	uint64_t start, len, offset;
	union {
		struct {
			uint32_t major, minor;
			uint64_t inode, generation;
		};
		struct {
			uint8_t id_len, reserved[3];
			char id[20];
		};
	};
	uint32_t protection, flags;
	char path[];
};

static struct task *shown(const struct scribe *scribe, struct task *task)
{
	return task && (task->group->is_watched || !scribe->hides_outsiders) ? task : NULL;
}

void scribe_sched(struct scribe *scribe, struct kernel_record *record, struct task *thread,
		  struct task *other)
{
	struct lane *lane = &scribe->lanes[KERNEL_LANE_CPUS];

	thread = shown(scribe, thread);
	other = shown(scribe, other);
	if (!other && (!thread || record->kind == KERNEL_WAKEUP))
		return;
	if (!thread && record->kind == KERNEL_SWITCH)
		record->sched.id = STATE_RUNNABLE;
	if (!other)
		record->sched.priority = DEFAULT_PRIORITY;
	lane_reserve(lane, 2 * TASK_BYTES_MAX + KERNEL_FIELDS_MAX);
	record->sched.thread = task_number(thread, lane, record->ts_ns);
	record->sched.other = task_number(other, lane, record->ts_ns);
	lane_write(lane, record);
}

/* The idle thread and those of other pid namespaces are 0, and a reaped one is -1. */
static struct task *task_of(struct scribe *scribe, int32_t tid, int32_t pid)
{
	return tid > 0 ? tasks_get(&scribe->tasks, tid, pid) : NULL;
}

static void switch_to(struct scribe *scribe, const struct scribe_sample *at, struct task *from,
		      uint64_t state, struct task *to)
{
	ARRAY_AT(scribe->cpus, at->cpu)->running_tid = to ? to->tid : 0;
	scribe_sched(
		scribe,
		&(struct kernel_record){
			KERNEL_SWITCH, at->origin.ts_ns,
			.sched = { .cpu = at->cpu, .id = state, .priority = DEFAULT_PRIORITY } },
		from, to);
}

/* Without tracepoints: each thread tells when it comes and goes, and whether it was preempted. */
static void take_switch(struct scribe *scribe, const struct perf_event_header *header,
			const struct scribe_sample *at)
{
	int32_t running_tid = ARRAY_AT(scribe->cpus, at->cpu)->running_tid;
	struct task *task = at->origin.tid < 0 ? tasks_find(&scribe->tasks, running_tid)
					       : task_of(scribe, at->origin.tid, at->origin.pid);
	uint64_t state = header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? STATE_RUNNABLE
			 : task && task->exited_ns			    ? STATE_DEAD
									    : STATE_SLEEPING;
	const int32_t *next = (const int32_t *)at->body.text;

	if (header->misc & PERF_RECORD_MISC_SWITCH_OUT)
		switch_to(scribe, at, task, state,
			  header->type == PERF_RECORD_SWITCH ? NULL
							     : task_of(scribe, next[1], next[0]));
	else if (task && task->tid != running_tid)
		switch_to(scribe, at, NULL, STATE_RUNNABLE, task);
}

static void take_task(struct scribe *scribe, uint32_t type, const struct scribe_sample *at)
{
	const struct task_body *body = (const struct task_body *)at->body.text;
	struct task *task = type == PERF_RECORD_FORK
				    ? task_of(scribe, body->parent_tid, body->parent_pid)
				    : task_of(scribe, body->tid, body->pid);

	if (!task || body->tid <= 0)
		return;
	if (type == PERF_RECORD_FORK) {
		tasks_fork(&scribe->tasks, task, body->tid, body->pid, at->origin.ts_ns);
		return;
	}
	tasks_exit(&scribe->tasks, task, at->origin.ts_ns);
	/* A watch on a thread ends before its last switch, as it begins after its first. */
	if (scribe->has_half_switches)
		switch_to(scribe, at, task, STATE_DEAD, NULL);
}

static void take_name(struct scribe *scribe, bool is_exec, const struct scribe_sample *at)
{
	const int32_t *ids = (const int32_t *)at->body.text;
	struct task *task = task_of(scribe, ids[1], ids[0]);
	struct str name = str_from((const char *)(ids + 2));

	if (task && is_exec)
		tasks_exec(&scribe->tasks, task, name, at->origin.ts_ns);
	else if (task)
		task_rename(task, name);
	if (task && is_exec && scribe->has_half_switches &&
	    ARRAY_AT(scribe->cpus, at->cpu)->running_tid != task->tid)
		switch_to(scribe, at, NULL, STATE_RUNNABLE, task);
}

static void take_mapping(struct scribe *scribe, bool has_id, const struct mmap_body *body)
{
	struct task *task = task_of(scribe, body->tid, body->pid);
	struct group *group = task ? task->group : NULL;
	struct module like = { .path = str_from(body->path) };

	if (!group || !group->is_watched)
		return;
	/* The first after an exec is the program itself. */
	if (group->image_ns && !group->program) {
		group->program = mem_printf("%s", body->path);
		group->maps.is_known = scribe->keeps_maps;
	}
	if (!group->maps.is_known)
		return;
	if (has_id)
		like.build_id = (struct str){ body->id, MIN(body->id_len, sizeof(body->id)) };
	else
		like.inode = body->inode;
	maps_add(&group->maps, &scribe->tasks.modules,
		 (struct mapping){ body->start, body->start + body->len, body->offset }, &like);
}

static void take_arguments(struct scribe *scribe, const struct scribe_sample *at)
{
	struct task *task = task_of(scribe, at->origin.tid, at->origin.pid);
	struct str words;

	if (task && arguments_find(at->body, KERNEL_TEXT_MAX, &words))
		tasks_set_command(&scribe->tasks, task->group, words);
}

static struct lane *lane_of(struct scribe *scribe, const struct ring *ring)
{
	return &scribe->lanes[ring->kind == RING_TASKS	  ? KERNEL_LANE_LIVES
			      : ring->kind == RING_STACKS ? KERNEL_LANE_STACKS
							  : KERNEL_LANE_CPUS];
}

/* After a gap, an exit need not be that of the last entry. */
static void forget_interrupts(struct scribe *scribe, const struct ring *ring)
{
	struct scribe_cpu *cpu = ARRAY_AT(scribe->cpus, ring->cpu);

	if (ring->kind == RING_IRQ)
		cpu->hard.since_ns = cpu->soft.since_ns = 0;
}

void scribe_count_lost(struct scribe *scribe, struct ring *ring, uint64_t told, int64_t ts_ns)
{
	uint64_t lost = ring_newly_lost(ring, told);

	/* A sample of an exec is no event, and /proc stands in for it. */
	if (lost && ring->kind != RING_EXECS)
		lane_lose(lane_of(scribe, ring), lost, ts_ns + scribe->clock_offset_ns);
	if (told)
		forget_interrupts(scribe, ring);
}

void scribe_resume(struct scribe *scribe, const struct ring *ring, int64_t now_ns)
{
	struct lane *lane = lane_of(scribe, ring);

	forget_interrupts(scribe, ring);
	if (ring->kind == RING_TASKS || ring->kind == RING_EXECS) /* no source has only these */
		return;
	lane_reserve(lane, KERNEL_FIELDS_MAX);
	lane_write(lane,
		   &(struct kernel_record){ KERNEL_RESUMED, now_ns, .resumed.cpu = ring->cpu });
}

void scribe_take(struct scribe *scribe, struct ring *ring, int64_t ts_ns)
{
	const struct perf_event_header *header = ring_take(ring);
	const char *start = (const char *)(header + 1);
	size_t origin_size = ring->origin_size, len = header->size - sizeof(*header) - origin_size;
	bool is_sample = header->type == PERF_RECORD_SAMPLE;
	struct scribe_sample at = { ring->cpu,
				    .body = { is_sample ? start + origin_size : start, len } };

	if (origin_size == sizeof(at.origin))
		memcpy(&at.origin, is_sample ? start : start + len, sizeof(at.origin));
	at.origin.ts_ns = ts_ns + scribe->clock_offset_ns;
	switch (header->type) {
	case PERF_RECORD_SAMPLE:
		if (ring->kind == RING_STACKS)
			return scribe_stack(scribe, &at);
		if (ring->kind == RING_EXECS)
			return take_arguments(scribe, &at);
		return scribe_tracepoint(scribe, ring->kind, &at);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return take_switch(scribe, header, &at);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return take_task(scribe, header->type, &at);
	case PERF_RECORD_COMM:
		return take_name(scribe, header->misc & PERF_RECORD_MISC_COMM_EXEC, &at);
	case PERF_RECORD_MMAP2:
		return take_mapping(scribe, header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID,
				    (const struct mmap_body *)start);
	case PERF_RECORD_LOST:
		return scribe_count_lost(scribe, ring, ((const uint64_t *)start)[1], ts_ns);
	default:
		return;
	}
}

void scribe_keep_maps(struct scribe *scribe, bool keep)
{
	scribe->keeps_maps = keep;
	if (keep)
		return;
	map_for_each (entry, &scribe->tasks.by_tid)
		maps_clear(&((struct task *)entry->value)->group->maps);
}

static int64_t read_namespace_offset(void)
{
	struct buf text = { 0 };
	int64_t offset_ns = 0;

	file_load("/proc/self/timens_offsets", 4096, &text);

	char *at = strstr(buf_text(&text), "monotonic");
	if (at) {
		offset_ns = strtoll(at + strlen("monotonic"), &at, 10) * NS_PER_S;
		offset_ns += strtoll(at, NULL, 10);
	}
	buf_free(&text);
	return offset_ns;
}

void scribe_init(struct scribe *scribe, struct store *store)
{
	for (size_t i = 0; i < KERNEL_LANES; i++)
		scribe->lanes[i] = (struct lane){ store, i };
	scribe->namespace_ns = read_namespace_offset();
	scribe->kernel.path = STR(SYMBOLS_KERNEL);
	tasks_init(&scribe->tasks);
}

void scribe_free(struct scribe *scribe)
{
	for (size_t i = 0; i < KERNEL_LANES; i++)
		lane_close(&scribe->lanes[i]);
	tasks_free(&scribe->tasks);
	free(scribe->cpus.items);
}
