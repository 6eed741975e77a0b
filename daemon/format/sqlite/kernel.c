/* kernel.c - the sched_slice, thread_state, instant, sample and frame tables.
 * States are followed by thread, not by CPU: a trace may hold only some threads' switches. */
#include "format/sqlite/rows.h"
#include "format/systrace/line.h"

enum {
	STATES_ASLEEP = 0xff, /* with none of these bits, a thread is runnable */
	STATES_DEAD = 0x30,
};

static void put_state(struct rows *rows, struct table *table, uint64_t state)
{
	rows->text.len = 0;
	line_add_state(&rows->text, state);
	table_text(table, buf_str(&rows->text));
}

/* `end` is the switch that took it off the CPU, if that was seen. */
static void add_run(struct rows *rows, uint32_t itid, int64_t ts_ns, const struct event *end)
{
	const struct thread_row *thread = &rows->threads.items[itid];
	struct table *table = &rows->tables[TABLE_SCHED];

	table_int(table, thread->sched_id);
	table_int(table, thread->since_ns);
	table_int(table, ts_ns - thread->since_ns);
	table_int(table, ts_ns);
	table_int(table, thread->cpu);
	table_int(table, itid);
	table_int(table, rows_ipid(thread->process));
	if (end)
		put_state(rows, table, end->id);
	else
		table_null(table);
	table_int(table, thread->priority);
	table_end_row(table);
}

static void end_state(struct rows *rows, uint32_t itid, int64_t ts_ns, const struct event *end)
{
	struct thread_row *thread = &rows->threads.items[itid];
	struct table *table = &rows->tables[TABLE_STATE];

	if (!thread->has_state)
		return;
	thread->has_state = false;
	table_int(table, thread->state_id);
	table_int(table, thread->since_ns);
	table_int(table, ts_ns - thread->since_ns);
	table_int_if(table, thread->is_running, thread->cpu);
	table_int(table, itid);
	table_int(table, thread->track->tid);
	table_int(table, thread->process->pid);
	if (thread->is_running)
		table_text(table, STR("Running"));
	else
		put_state(rows, table, thread->state);
	table_end_row(table);
	if (thread->is_running)
		add_run(rows, itid, ts_ns, end);
}

static struct thread_row *begin_state(struct rows *rows, uint32_t itid, int64_t ts_ns,
				      uint64_t state)
{
	struct thread_row *thread = &rows->threads.items[itid];

	thread->has_state = true;
	thread->is_running = false;
	thread->state = state;
	thread->since_ns = ts_ns;
	thread->state_id = rows->next_state++;
	return thread;
}

static void add_switch(struct rows *rows, const struct event *event)
{
	uint32_t previous = rows_itid(rows, event->track, event->ts_ns);
	uint32_t next = rows_itid(rows, event->other, event->ts_ns);

	if (previous) {
		end_state(rows, previous, event->ts_ns, event);
		if (!(event->id & STATES_DEAD))
			begin_state(rows, previous, event->ts_ns, event->id);
	}
	if (!next)
		return;
	end_state(rows, next, event->ts_ns, NULL);

	struct thread_row *thread = begin_state(rows, next, event->ts_ns, 0);
	thread->is_running = true;
	thread->sched_id = rows->next_sched++;
	thread->cpu = event->cpu;
	thread->priority = event->priority;
	thread->switches++;
	rows_process(rows, thread->process, event->ts_ns)->switches++;
}

static void add_wakeup(struct rows *rows, const struct event *event)
{
	struct table *table = &rows->tables[TABLE_INSTANT];
	uint32_t waker = rows_itid(rows, event->track, event->ts_ns);
	uint32_t woken = rows_itid(rows, event->other, event->ts_ns);
	const struct thread_row *thread = &rows->threads.items[woken];

	table_int(table, event->ts_ns);
	table_text(table, STR("sched_waking"));
	table_int(table, woken);
	table_int(table, waker);
	table_text(table, STR("itid"));
	table_real(table, 0);
	table_int(table, event->cpu);
	table_int(table, event->integer);
	table_end_row(table);
	if (woken && (!thread->has_state || (thread->state & STATES_ASLEEP))) {
		end_state(rows, woken, event->ts_ns, NULL);
		begin_state(rows, woken, event->ts_ns, 0);
	}
}

static int64_t stack_of(struct rows *rows, struct str frames)
{
	struct table *table = &rows->tables[TABLE_FRAME];
	int64_t id = rows_recall(&rows->stacks, frames, rows->next_stack);
	struct arg frame;

	if (id != rows->next_stack)
		return id;
	for (int64_t depth = 0; args_next(&frames, &frame); depth++) {
		rows->text.len = 0;
		args_format_value(&rows->text, &frame);
		table_int(table, id);
		table_int(table, depth);
		table_text(table, buf_str(&rows->text));
		table_text_if_any(table, frame.key);
		table_end_row(table);
	}
	return rows->next_stack++;
}

static void add_sample(struct rows *rows, const struct event *event)
{
	struct table *table = &rows->tables[TABLE_SAMPLE];

	rows_track(rows, event->track, event->ts_ns);
	table_id(table);
	table_int(table, event->ts_ns);
	table_int(table, event->cpu);
	rows_put_pid_tid(table, event->track);
	table_int(table, stack_of(rows, event->args));
	table_end_row(table);
}

void rows_add_kernel_event(struct rows *rows, const struct event *event)
{
	if (event->kind == EVENT_SWITCH)
		add_switch(rows, event);
	else if (event->kind == EVENT_WAKEUP)
		add_wakeup(rows, event);
	else if (event->kind == EVENT_SAMPLE)
		add_sample(rows, event);
}

void rows_finish_kernel(struct rows *rows, int64_t end_ns)
{
	for (size_t itid = 1; itid < rows->threads.len; itid++)
		end_state(rows, itid, end_ns, NULL);
}
