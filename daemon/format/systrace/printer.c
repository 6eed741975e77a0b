#include "format/systrace/printer.h"

#include <inttypes.h>

#include "base/units.h"
#include "format/systrace/line.h"

enum {
	DEFAULT_PRIORITY = 120,
	SPARE_TIDS = INT32_MAX - (1 << 24), /* and down from there; spare pids lie above */
};

void printer_add_unsigned(struct buf *out, uint64_t value, size_t width)
{
	char digits[20];
	size_t len = 0;

	do {
		digits[sizeof(digits) - ++len] = (char)('0' + value % 10);
		value /= 10;
	} while (value || len < width);
	buf_add(out, digits + sizeof(digits) - len, len);
}

void printer_add_signed(struct buf *out, int64_t value)
{
	buf_add(out, "-", value < 0);
	printer_add_unsigned(out, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

int32_t printer_pid(const struct process *process)
{
	if (!process)
		return INT32_MAX;
	return process->pid > 0 ? process->pid : INT32_MAX - 1 - (int32_t)process->index;
}

static bool is_idle(const struct track *track)
{
	return !track || (track->kind == TRACK_THREAD && !track->process);
}

static bool is_main(const struct track *track)
{
	return !track_has_tid(track) || (track->process && track->tid == track->process->pid);
}

static int32_t tid_of(const struct track *track)
{
	if (is_idle(track))
		return 0;
	if (is_main(track))
		return printer_pid(track->process);
	return track->tid > 0 ? track->tid : SPARE_TIDS - (int32_t)track->index;
}

static void add_comm(struct buf *out, const struct track *track)
{
	struct str name = track_has_tid(track) ? track->name : STR("");

	if (!name.len && is_main(track))
		name = track->process ? track->process->name : STR("host");
	if (name.len)
		line_escape(out, name, LINE_COMM);
	else
		printer_add(out, STR("<...>"));
}

/* On first sight it says which process the thread is in: it may never have a line of its own. */
static struct systrace_task *task_of(struct systrace_printer *printer, struct buf *out,
				     const struct track *track)
{
	struct systrace_task *task = ARRAY_AT(printer->tasks, track->index);

	if (!task->columns.len) {
		int32_t pid = printer_pid(track->process);

		printer_add(&task->columns, STR(" "));
		add_comm(&task->columns, track);
		buf_printf(&task->columns, "-%d (%7d) [", tid_of(track), pid);
		if (out)
			buf_printf(out, LINE_THREAD "%d %d\n", pid, tid_of(track));
	}
	return task;
}

void printer_start_line(struct systrace_printer *printer, struct buf *out,
			const struct track *track, uint32_t cpu, int64_t ts_ns)
{
	printer_add(out, is_idle(track) ? STR(" <idle>-0 (-------) [")
					: buf_str(&task_of(printer, NULL, track)->columns));
	printer_add_unsigned(out, cpu, 3);
	printer_add(out, STR("] .... "));
	printer_add_unsigned(out, ts_ns / NS_PER_S, 0);
	printer_add(out, STR("."));
	printer_add_unsigned(out, ts_ns % NS_PER_S, 9);
	printer_add(out, STR(": "));
}

void systrace_print_header(struct buf *out)
{
	printer_add(out, STR("# tracer: nop\n#\n" LINE_ESCAPES "\n#\n"));
}

/* "comm=a pid=1 prio=120", with `side` before each key. */
static void add_task(struct buf *out, struct str side, const struct track *track, uint32_t cpu,
		     int priority)
{
	printer_add(out, side);
	printer_add(out, STR("comm="));
	if (is_idle(track)) {
		printer_add(out, STR("swapper/"));
		printer_add_unsigned(out, cpu, 0);
	} else {
		add_comm(out, track);
	}
	printer_add(out, STR(" "));
	printer_add(out, side);
	printer_add(out, STR("pid="));
	printer_add_unsigned(out, tid_of(track), 0);
	printer_add(out, STR(" "));
	printer_add(out, side);
	printer_add(out, STR("prio="));
	printer_add_signed(out, priority);
}

static void note_name(struct systrace_printer *printer, const struct track *track)
{
	if (is_idle(track))
		return;

	struct str name = track->name.len || !track->process ? track->name : track->process->name;
	if (name.len && memchr(name.text, ' ', name.len))
		ARRAY_AT(printer->tasks, track->index)->cut_short = track;
}

/* Perfetto ends the name in a field at its first space, and keeps the last name that it read. */
void systrace_print_footer(struct systrace_printer *printer, struct buf *out)
{
	for (size_t i = 0; i < printer->tasks.len; i++) {
		if (!printer->tasks.items[i].cut_short)
			continue;
		printer_start_line(printer, out, printer->tasks.items[i].cut_short, 0,
				   printer->last_ns);
		printer_add(out, STR(LINE_NAME_EVENT ": as on this line\n"));
	}
}

static void print_scheduling(struct systrace_printer *printer, struct buf *out,
			     const struct event *event, int64_t ts_ns)
{
	printer->last_ns = ts_ns;
	note_name(printer, event->track);
	note_name(printer, event->other);
	if (!is_idle(event->other)) {
		struct systrace_task *other = task_of(printer, out, event->other);

		other->has_priority = true;
		other->priority = event->priority;
	}
	printer_start_line(printer, out, event->track, event->cpu, ts_ns);
	if (event->kind == EVENT_WAKEUP) {
		printer_add(out, STR("sched_waking: "));
		add_task(out, STR(""), event->other, event->id, event->priority);
		printer_add(out, STR(" target_cpu="));
		printer_add_unsigned(out, event->id, 3);
		return;
	}

	const struct systrace_task *task = ARRAY_AT(printer->tasks, event->track->index);
	printer_add(out, STR("sched_switch: "));
	add_task(out, STR("prev_"), event->track, event->cpu,
		 task->has_priority ? task->priority : DEFAULT_PRIORITY);
	printer_add(out, STR(" prev_state="));
	line_add_state(out, event->id);
	printer_add(out, STR(" ==> "));
	add_task(out, STR("next_"), event->other, event->cpu, event->priority);
	map_put(&printer->running, event->cpu, 0, event->other);
}

static int64_t number_in(struct str args, struct str key)
{
	struct arg arg;

	return args_find(args, key, &arg) && arg.type <= ARG_UINT ? arg.integer : 0;
}

static void print_interrupt(struct systrace_printer *printer, struct buf *out,
			    const struct event *event, int64_t ts_ns)
{
	uint32_t cpu = event->track->real_tid;
	const char *edge = event->kind == EVENT_BEGIN ? "entry" : "exit";
	struct arg result;

	printer_start_line(printer, out, map_get(&printer->running, cpu, 0), cpu, ts_ns);
	if (str_equal(event->site->category, STR(SYSTRACE_SOFTIRQ))) {
		buf_printf(out, "softirq_%s: vec=%" PRId64 " [action=", edge,
			   number_in(event->args, STR("vec")));
		line_escape(out, event->site->name, LINE_COMM);
		printer_add(out, STR("]"));
		return;
	}
	if (str_equal(event->site->category, STR(SYSTRACE_IPI))) {
		buf_printf(out, "ipi_%s: (", edge);
		line_escape(out, event->site->name, LINE_COMM);
		printer_add(out, STR(")"));
		return;
	}
	buf_printf(out, "irq_handler_%s: irq=%" PRId64, edge, number_in(event->args, STR("irq")));
	if (event->kind == EVENT_BEGIN) {
		printer_add(out, STR(" name="));
		line_escape(out, event->site->name, LINE_COMM);
	} else {
		bool unhandled = args_find(event->args, STR("ret"), &result) &&
				 (result.type == ARG_TEXT ? str_equal(result.text, STR("unhandled"))
							  : !result.bits);

		printer_add(out, unhandled ? STR(" ret=unhandled") : STR(" ret=handled"));
	}
}

bool systrace_print_kernel(struct systrace_printer *printer, struct buf *out,
			   const struct event *event, int64_t ts_ns)
{
	if (event->kind == EVENT_SWITCH || event->kind == EVENT_WAKEUP)
		print_scheduling(printer, out, event, ts_ns);
	else if (event->kind <= EVENT_END && event->track->kind == TRACK_CPU)
		print_interrupt(printer, out, event, ts_ns);
	else
		return false;
	printer_add(out, STR("\n"));
	return true;
}

void systrace_printer_free(struct systrace_printer *printer)
{
	for (size_t i = 0; i < printer->tasks.len; i++)
		buf_free(&printer->tasks.items[i].columns);
	free(printer->tasks.items);
	map_free(&printer->running);
	*printer = (struct systrace_printer){ 0 };
}
