/* import_kernel.c - turns the kernel's own lines into events: one table row a kind of line. */
#include "format/scan.h"
#include "format/systrace/parser.h"

struct kind {
	const char *event;
	int (*import)(struct systrace_parser *parser, const struct line *line, struct task *task,
		      const struct kind *kind);
	/* A host's counter is named `prefix`, the field `subject`, then `suffix`. Without a
	 * `subject`, the line's first word stands in. */
	const char *prefix, *subject, *suffix, *value, *unit;
};

/* Takes "comm=a pid=1 prio=120", whose keys are these. Returns the thread, or NULL. */
static struct track *take_thread(struct systrace_parser *parser, struct str *s,
				 const struct str keys[3], int16_t *priority)
{
	int32_t tid;
	int64_t number;

	if (!scan_past(s, keys[0]))
		return NULL;

	struct str comm = *s;
	if (!scan_past(s, keys[1]))
		return NULL;
	comm.len -= s->len + keys[1].len;
	if (!scan_id(s, &tid) || !scan_word(s, keys[2]) || !scan_signed(s, &number))
		return NULL;
	*priority = (int16_t)number;

	struct task *task = tasks_get(parser, tid);
	struct track *track = tasks_track(parser, task);
	tasks_name(parser, task, comm);
	return track;
}

static int import_switch(struct systrace_parser *parser, const struct line *line,
			 UNUSED struct task *task, UNUSED const struct kind *kind)
{
	const struct str previous[] = { STR("prev_comm="), STR(" prev_pid="), STR(" prev_prio=") };
	const struct str next[] = { STR("next_comm="), STR(" next_pid="), STR(" next_prio=") };
	struct event event = { .kind = EVENT_SWITCH, .ts_ns = line->ts_ns, .cpu = line->cpu };
	struct str s = line->payload;

	event.track = take_thread(parser, &s, previous, &event.priority);
	if (!event.track || !scan_word(&s, STR(" prev_state=")))
		return LINE_MALFORMED;
	event.id = line_parse_state(scan_until(&s, ' '));
	event.other = take_thread(parser, &s, next, &event.priority);
	return event.other ? input_add(parser->input, &event) : LINE_MALFORMED;
}

static int import_waking(struct systrace_parser *parser, const struct line *line, struct task *task,
			 UNUSED const struct kind *kind)
{
	const struct str keys[] = { STR("comm="), STR(" pid="), STR(" prio=") };
	struct event event = { .kind = EVENT_WAKEUP, .ts_ns = line->ts_ns, .cpu = line->cpu };
	struct str s = line->payload;
	int32_t target;

	event.other = take_thread(parser, &s, keys, &event.priority);
	s = line_field(s, "target_cpu=");
	if (!event.other || !scan_id(&s, &target))
		return LINE_MALFORMED;
	event.id = target;
	event.track = tasks_track(parser, task);
	return input_add(parser->input, &event);
}

/* The same wake-up again, but perhaps from an interrupt on the target CPU, with no waker. */
static int import_wakeup(struct systrace_parser *parser, const struct line *line, struct task *task,
			 const struct kind *kind)
{
	return parser->has_waking ? LINE_READ : import_waking(parser, line, task, kind);
}

/* Begins a span with the parser's arguments or, given no category, ends one. */
static int add_edge(struct systrace_parser *parser, const struct line *line, struct track *track,
		    const char *category, struct str name)
{
	struct site like = {
		.level = LEVEL_INFO,
		.category = str_from(category),
		.name = parser_text(parser, 0, name),
	};
	struct event event = {
		.kind = category ? EVENT_BEGIN : EVENT_END,
		.ts_ns = line->ts_ns,
		.track = track ? track : input_cpu(parser->input, line->cpu),
		.site = category ? trace_site(parser->input->trace, &like) : NULL,
		.args = buf_str(&parser->args),
	};

	return input_add(parser->input, &event);
}

/* "irq=7 name=eth0", "vec=9 [action=RCU]" or "(Timer)". The kind's `prefix` is the category, its
 * `value` the key of the number, and the name lies between `subject` and `suffix`. */
static int import_entry(struct systrace_parser *parser, const struct line *line,
			UNUSED struct task *task, const struct kind *kind)
{
	struct str name = line->payload;
	int64_t number;

	if (kind->value) {
		if (!line_number(name, kind->value, &number))
			return LINE_MALFORMED;
		args_add_int(&parser->args, (struct str){ kind->value, strlen(kind->value) - 1 },
			     number);
	}
	if (!scan_past(&name, str_from(kind->subject)))
		return LINE_MALFORMED;
	name.len -= kind->suffix && name.len && name.text[name.len - 1] == *kind->suffix;
	return add_edge(parser, line, NULL, kind->prefix, name);
}

static int import_exit(struct systrace_parser *parser, const struct line *line,
		       UNUSED struct task *task, UNUSED const struct kind *kind)
{
	struct str result = line_field(line->payload, "ret=");

	if (result.len)
		args_add_text(&parser->args, STR("ret"), result);
	return add_edge(parser, line, NULL, NULL, STR(""));
}

/* The kind's `prefix` is the category on the line that starts the work. */
static int import_work(struct systrace_parser *parser, const struct line *line, struct task *task,
		       const struct kind *kind)
{
	struct str name = line->payload;

	if (!task->tid || (kind->prefix && !scan_past(&name, STR("function "))))
		return LINE_MALFORMED;
	return add_edge(parser, line, tasks_track(parser, task), kind->prefix, name);
}

static int add_counter(struct systrace_parser *parser, const struct line *line,
		       struct process *process, struct str name, const struct kind *kind)
{
	struct site like = { .level = LEVEL_INFO, .category = STR("kernel"), .name = name };
	struct event event = { .kind = EVENT_COUNTER, .ts_ns = line->ts_ns };

	if (!line_number(line->payload, kind->value, &event.integer))
		return LINE_MALFORMED;
	/* Leaving an idle state is -1, which the kernel prints unsigned. */
	if (event.integer == UINT32_MAX && !strcmp(kind->event, "cpu_idle"))
		event.integer = -1;
	event.site = trace_site(parser->input->trace, &like);
	event.track = input_track(parser->input, TRACK_COUNTER, process, NULL, name);
	event.track->unit = str_from(kind->unit);
	return input_add(parser->input, &event);
}

static int import_host_counter(struct systrace_parser *parser, const struct line *line,
			       UNUSED struct task *task, const struct kind *kind)
{
	struct str rest = line->payload;
	struct str subject =
		kind->subject ? line_field(rest, kind->subject) : scan_until(&rest, ' ');

	if (!subject.len)
		return LINE_MALFORMED;
	parser->label.len = 0;
	buf_add(&parser->label, kind->prefix, strlen(kind->prefix));
	buf_add(&parser->label, subject.text, subject.len);
	buf_add(&parser->label, kind->suffix, strlen(kind->suffix));
	return add_counter(parser, line, NULL, buf_str(&parser->label), kind);
}

/* A thread may change another's memory (curr=0); then only its mm_id tells whose it is. */
static struct process *memory_owner(struct systrace_parser *parser, const struct line *line,
				    struct task *task)
{
	int64_t is_own = 1, id;
	bool has_id = line_number(line->payload, "mm_id=", &id);

	line_number(line->payload, "curr=", &is_own);
	if (!is_own)
		return has_id ? map_get(&parser->memories, id, 0) : NULL;

	struct process *process = tasks_track(parser, task)->process;
	if (has_id && process)
		map_put(&parser->memories, id, 0, process);
	return process;
}

static int import_rss(struct systrace_parser *parser, const struct line *line, struct task *task,
		      const struct kind *kind)
{
	static const struct {
		const char *type, *name;
	} members[] = {
		{ "MM_FILEPAGES", "mem.rss.file" },
		{ "MM_ANONPAGES", "mem.rss.anon" },
		{ "MM_SWAPENTS", "mem.swap" },
		{ "MM_SHMEMPAGES", "mem.rss.shmem" },
	};
	struct str type = line_field(line->payload, "type=");
	struct process *process = memory_owner(parser, line, task);
	int64_t member = -1;

	line_number(line->payload, "member=", &member);
	for (size_t i = 0; process && i < COUNT_OF(members); i++)
		if (member == (int64_t)i || str_equal(type, str_from(members[i].type)))
			return add_counter(parser, line, process, str_from(members[i].name), kind);
	return LINE_SKIPPED;
}

static int import_oom_score(struct systrace_parser *parser, const struct line *line,
			    UNUSED struct task *task, const struct kind *kind)
{
	struct str field = line_field(line->payload, "pid=");
	int32_t tid;

	if (!scan_id(&field, &tid))
		return LINE_MALFORMED;
	return add_counter(parser, line, tasks_track(parser, tasks_get(parser, tid))->process,
			   STR("oom_score_adj"), kind);
}

static const struct kind kinds[] = {
	{ "sched_switch", import_switch },
	{ "sched_waking", import_waking },
	{ "sched_wakeup", import_wakeup },
	{ "sched_wakeup_new", import_waking },
	{ "irq_handler_entry", import_entry, SYSTRACE_IRQ, " name=", NULL, "irq=" },
	{ "irq_handler_exit", import_exit },
	{ "softirq_entry", import_entry, SYSTRACE_SOFTIRQ, "[action=", "]", "vec=" },
	{ "softirq_exit", import_exit },
	{ "ipi_entry", import_entry, SYSTRACE_IPI, "(", ")" },
	{ "ipi_exit", import_exit },
	{ "workqueue_execute_start", import_work, "workqueue" },
	{ "workqueue_execute_end", import_work },
	{ "cpu_idle", import_host_counter, "cpu", "cpu_id=", " idle state", "state=" },
	{ "cpu_frequency", import_host_counter, "cpu", "cpu_id=", " frequency", "state=", "kHz" },
	{ "gpu_frequency", import_host_counter, "gpu", "gpu_id=", " frequency", "state=", "kHz" },
	{ "clock_set_rate", import_host_counter, "", NULL, " frequency", "state=", "Hz" },
	{ "clock_enable", import_host_counter, "", NULL, " state", "state=" },
	{ "clock_disable", import_host_counter, "", NULL, " state", "state=" },
	{ "thermal_temperature", import_host_counter, "", "thermal_zone=", " temperature",
	  "temp=", "m°C" },
	{ "cdev_update", import_host_counter, "", "type=", " cooling state", "target=" },
	{ "rss_stat", import_rss, .value = "size=", .unit = "bytes" },
	{ "rss_stat_throttled", import_rss, .value = "size=", .unit = "bytes" },
	{ "oom_score_adj_update", import_oom_score, .value = "oom_score_adj=" },
};

int import_kernel(struct systrace_parser *parser, const struct line *line, struct task *task)
{
	parser->args.len = 0;
	for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
		if (kind->event[0] == line->event.text[0] &&
		    str_equal(str_from(kind->event), line->event))
			return kind->import(parser, line, task, kind);
	if (str_equal(line->event, STR(LINE_FLOW_EVENT)))
		return import_flow(parser, line, task);
	return str_equal(line->event, STR(LINE_NAME_EVENT)) ? LINE_READ : LINE_SKIPPED;
}
