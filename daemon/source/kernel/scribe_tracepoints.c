/* scribe_tracepoints.c - the scheduler's tracepoints, and those of interrupts. */
#include <stdio.h>

#include "source/kernel/scribe.h"

#define IN_INTERRUPT (0x08 | 0x10 | 0x40) /* in common_flags: hard, soft or non-maskable */

enum {
	SWITCH,
	WAKING,
	WAKEUP_NEW
};
enum {
	HARD_ENTRY,
	HARD_EXIT,
	SOFT_ENTRY,
	SOFT_EXIT
};

/* Positions in the lists of fields below. */
enum {
	TID,
	NAME,
	PRIORITY,
	STATE_OR_CPU,
	FROM_TID,
	FROM_NAME_OR_FLAGS
};
enum {
	NUMBER,
	NAME_OR_RESULT
};

#define WAKE_FIELDS                                                               \
	{                                                                         \
		"pid", "comm", "prio", "target_cpu", "common_pid", "common_flags" \
	}

static const struct layout_request requests[RING_KINDS][RING_TRACEPOINTS_MAX] = {
	[RING_SCHED] = {
		[SWITCH] = { "sched", "sched_switch",
			     { "next_pid", "next_comm", "next_prio", "prev_state", "prev_pid", "prev_comm" } },
		[WAKING] = { "sched", "sched_waking", WAKE_FIELDS },
		[WAKEUP_NEW] = { "sched", "sched_wakeup_new", WAKE_FIELDS },
	},
	[RING_IRQ] = {
		[HARD_ENTRY] = { "irq", "irq_handler_entry", { "irq", "name" } },
		[HARD_EXIT] = { "irq", "irq_handler_exit", { "irq", "ret" } },
		[SOFT_ENTRY] = { "irq", "softirq_entry", { "vec" } },
		[SOFT_EXIT] = { "irq", "softirq_exit", { "vec" } },
	},
	[RING_EXECS] = { { "sched", "sched_process_exec" } },
};

static const char *const soft_names[] = { "HI",	      "TIMER",	 "NET_TX", "NET_RX",  "BLOCK",
					  "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };

int scribe_find_tracepoints(struct scribe *scribe, enum ring_kind kind,
			    uint64_t ids[RING_TRACEPOINTS_MAX])
{
	size_t count = 0;

	while (count < RING_TRACEPOINTS_MAX && requests[kind][count].name)
		count++;

	int r = layouts_read(scribe->layouts[kind], requests[kind], count);
	for (size_t i = 0; r == 0 && i < count; i++)
		ids[i] = scribe->layouts[kind][i].id;
	return r;
}

static inline struct task *task_in(struct scribe *scribe, struct str raw, struct layout_field tid,
				   struct layout_field name)
{
	int32_t number = (int32_t)layout_number(raw, tid);
	struct task *task = number > 0 ? tasks_find(&scribe->tasks, number) : NULL;

	if (LIKELY(task) || number <= 0)
		return task;
	return tasks_discover(&scribe->tasks, number, 0, layout_text(raw, name));
}

static void take_sched(struct scribe *scribe, size_t which, struct str raw,
		       const struct scribe_sample *sample)
{
	const struct layout_field *fields = scribe->layouts[RING_SCHED][which].fields;
	struct task *other = task_in(scribe, raw, fields[TID], fields[NAME]), *thread = NULL;
	struct kernel_record record;

	record.kind = which == SWITCH ? KERNEL_SWITCH : KERNEL_WAKEUP;
	record.ts_ns = sample->origin.ts_ns;
	record.sched.cpu = sample->cpu;
	record.sched.id = layout_number(raw, fields[STATE_OR_CPU]);
	record.sched.priority = (uint16_t)layout_number(raw, fields[PRIORITY]);
	/* An interrupt only borrows the thread that it finds running, which is not the waker. */
	if (which == SWITCH)
		thread = task_in(scribe, raw, fields[FROM_TID], fields[FROM_NAME_OR_FLAGS]);
	else if (!(layout_number(raw, fields[FROM_NAME_OR_FLAGS]) & IN_INTERRUPT))
		thread = task_in(scribe, raw, fields[FROM_TID], (struct layout_field){ 0 });
	scribe_sched(scribe, &record, thread, other);
}

/* It is written whole, at its end, so that no loss or eviction can give it a wrong length. */
static void take_interrupt(struct scribe *scribe, size_t which, struct str raw,
			   const struct scribe_sample *sample)
{
	const struct layout_field *fields = scribe->layouts[RING_IRQ][which].fields;
	struct scribe_cpu *cpu = ARRAY_AT(scribe->cpus, sample->cpu);
	struct interrupt *open = which <= HARD_EXIT ? &cpu->hard : &cpu->soft;
	struct lane *lane = &scribe->lanes[KERNEL_LANE_CPUS];
	uint64_t number = layout_number(raw, fields[NUMBER]);
	int64_t ts_ns = sample->origin.ts_ns;

	if (which == HARD_ENTRY || which == SOFT_ENTRY) {
		struct str name = which == HARD_ENTRY ? layout_text(raw, fields[NAME_OR_RESULT])
				  : number < COUNT_OF(soft_names) ? str_from(soft_names[number])
								  : STR("");

		*open = (struct interrupt){ ts_ns, number };
		snprintf(open->name, sizeof(open->name), "%.*s",
			 STR_FORMAT(name.len ? name : STR("(unnamed)")));
		return;
	}
	if (open->since_ns && open->number == number) {
		bool is_hard = which == HARD_EXIT;

		lane_reserve(lane, KERNEL_FIELDS_MAX + sizeof(open->name));
		lane_write(lane,
			   &(struct kernel_record){
				   is_hard ? KERNEL_IRQ : KERNEL_SOFTIRQ, ts_ns,
				   .irq = { sample->cpu, number, ts_ns - open->since_ns,
					    is_hard && layout_number(raw, fields[NAME_OR_RESULT]) },
				   .texts = { str_from(open->name) } });
	}
	open->since_ns = 0;
}

/* The body is a length and then the tracepoint's fields, the first of which is its id. */
void scribe_tracepoint(struct scribe *scribe, enum ring_kind kind,
		       const struct scribe_sample *sample)
{
	struct str raw = { sample->body.text + sizeof(uint32_t),
			   sample->body.len - sizeof(uint32_t) };
	uint16_t id;
	size_t which = 0;

	memcpy(&id, raw.text, sizeof(id));
	while (which < RING_TRACEPOINTS_MAX && scribe->layouts[kind][which].id != id)
		which++;
	if (which < RING_TRACEPOINTS_MAX)
		(kind == RING_SCHED ? take_sched : take_interrupt)(scribe, which, raw, sample);
}
