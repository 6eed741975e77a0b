/* lines_json.c - the lines that are Chrome JSON events. */
#include "format/chrome/parse.h"
#include "source/lines_private.h"
#include "trace/fields.h"

/* No machine has been up for 31 years: from here on a time counts from the Unix epoch. */
#define EPOCH_TIMES_NS (NS_PER_S * NS_PER_S)

static const uint8_t kinds[128] = {
	['B'] = WIRE_KIND_BEGIN,	['E'] = WIRE_KIND_END,
	['X'] = WEFT_KIND_COMPLETE,	['C'] = WEFT_KIND_COUNTER,
	['i'] = WEFT_KIND_INSTANT,	['I'] = WEFT_KIND_INSTANT,
	['R'] = WEFT_KIND_INSTANT,	['b'] = WIRE_KIND_NESTED_BEGIN,
	['e'] = WIRE_KIND_NESTED_END,	['n'] = WIRE_KIND_NESTED_INSTANT,
	['S'] = WEFT_KIND_ASYNC_BEGIN,	['F'] = WEFT_KIND_ASYNC_END,
	['s'] = WEFT_KIND_FLOW_OUT,	['t'] = WEFT_KIND_FLOW_STEP,
	['f'] = WIRE_KIND_FLOW_TO_NEXT,
};

static struct emitter_thread *thread_of(struct lines *lines, const struct chrome_id *tid)
{
	if (tid->number)
		return emitter_thread(lines->process->emitter, tid->number);
	return tid->text.len ? emitter_row(lines->process->emitter, tid->text)
			     : lines_thread(lines);
}

/* Other metadata only steers a viewer, and leaves no event out. */
static const char *take_metadata(struct lines *lines, const struct chrome_fields *fields)
{
	bool of_process = str_equal(fields->name, STR("process_name"));
	struct arg name;

	if (!of_process && !str_equal(fields->name, STR("thread_name")))
		return NULL;
	if (!args_find(fields->args, STR("name"), &name) || name.type != ARG_TEXT)
		return "it lacks \"args\":{\"name\":TEXT}";
	if (of_process)
		emitter_rename(lines->process->emitter, name.text);
	else
		emitter_name_thread(thread_of(lines, &fields->tid), name.text);
	return NULL;
}

static bool set_value(struct emitter_event *event, struct arg *value)
{
	if (value->type == ARG_TEXT)
		chrome_parse_number(value->text, value);
	event->is_real = value->type == ARG_REAL || value->type == ARG_UINT;
	event->value = value->bits;
	if (value->type == ARG_UINT)
		event->real = (double)value->bits;
	return value->type <= ARG_BOOL;
}

/* Each argument is a counter, named as `weft convert` names it. */
static const char *take_counters(struct lines *lines, struct emitter_thread *thread,
				 const struct chrome_fields *fields, struct emitter_event *event)
{
	const char *const no_number = "a counter needs numbers, as in \"args\":{\"value\":1}";
	const char *why = fields->args.len ? NULL : no_number;
	struct buf *name = &lines->scratch->name;
	struct arg value;

	event->args = STR("");
	for (struct str values = fields->args; args_next(&values, &value);) {
		name->len = 0;
		buf_add(name, fields->name.text, fields->name.len);
		if (fields->id.len)
			buf_printf(name, " id: %.*s", STR_FORMAT(fields->id));
		if (value.key.len && !str_equal(value.key, STR("value")))
			buf_printf(name, " %.*s", STR_FORMAT(value.key));
		event->name = buf_str(name);

		const char *fault =
			set_value(event, &value) ? lines_emit(lines, thread, event) : no_number;
		why = why ? why : fault;
	}
	return why;
}

static void set_time(struct emitter_event *event, const struct chrome_fields *fields)
{
	event->has_time = fields->has_ts;
	event->time_ns = fields->ts_ns;
	if (fields->ts_ns >= EPOCH_TIMES_NS) {
		/* Two clocks are never read at one moment, so each line's own difference would
		 * move spans that touch across each other. It is renewed only after a step. */
		static int64_t offset_ns;
		struct clock_point now = clock_read(false);

		if (llabs(now.unix_ns - now.monotonic_ns - offset_ns) > NS_PER_MS)
			offset_ns = now.unix_ns - now.monotonic_ns;
		event->time_ns -= offset_ns;
	}
	if (event->kind != WEFT_KIND_COMPLETE)
		return;
	event->value = fields->dur_ns;
	if (!event->has_time)
		event->time_ns = units_now_ns(CLOCK_MONOTONIC) - fields->dur_ns;
	event->has_time = true;
}

/* Returns NULL, or why the event has no meaning. */
static const char *set_kind(struct emitter_event *event, const struct chrome_fields *fields)
{
	event->kind = kinds[(uint8_t)fields->phase < COUNT_OF(kinds) ? (uint8_t)fields->phase : 0];
	if (!event->kind)
		return "its \"ph\" is not one of B E X i C b e n S F s t f M";
	if (strchr("benSFstf", fields->phase)) {
		if (!fields->id.len)
			return "it needs an \"id\"";
		event->value = chrome_id_bits(fields->id);
	}
	if (event->kind == WEFT_KIND_COMPLETE && (!fields->has_dur || fields->dur_ns < 0))
		return "it needs a \"dur\" that is not negative";
	if (event->kind == WIRE_KIND_FLOW_TO_NEXT && fields->binds_enclosing)
		event->kind = WEFT_KIND_FLOW_IN;
	if (event->kind == WEFT_KIND_INSTANT)
		event->scope = fields->scope == 'g'   ? WEFT_SCOPE_OF_HOST
			       : fields->scope == 'p' ? WEFT_SCOPE_OF_PROCESS
						      : 0;
	return NULL;
}

/* The newer style of flow: "bind_id" with "flow_in" or "flow_out" on the span itself. */
static void add_flow(struct lines *lines, struct emitter_thread *thread,
		     const struct chrome_fields *fields, struct emitter_event flow)
{
	flow.kind = !fields->flow_out ? WEFT_KIND_FLOW_IN
		    : fields->flow_in ? WEFT_KIND_FLOW_STEP
				      : WEFT_KIND_FLOW_OUT;
	flow.value = chrome_id_bits(fields->bind_id);
	flow.args = STR("");
	lines_emit(lines, thread, &flow);
}

static const char *take_event(struct lines *lines, const struct chrome_fields *fields)
{
	struct emitter_event event = { .level = LEVEL_INFO,
				       .category = fields->category,
				       .name = fields->name,
				       .args = fields->args };
	const char *why = set_kind(&event, fields);
	struct arg level;

	if (why)
		return why;
	if (args_find(fields->weft, STR("level"), &level) &&
	    fields_parse_level(level.text, &event.level) < 0)
		return "its level is not debug, info, critical or commercial";
	set_time(&event, fields);

	struct emitter_thread *thread = thread_of(lines, &fields->tid);
	if (event.kind == WEFT_KIND_COUNTER)
		return take_counters(lines, thread, fields, &event);
	why = lines_emit(lines, thread, &event);
	if (fields->bind_id.len && (fields->flow_in || fields->flow_out))
		add_flow(lines, thread, fields, event);
	return why;
}

const char *lines_take_json(struct lines *lines, struct str line)
{
	struct lines_scratch *scratch = lines->scratch;

	if (!scratch->json)
		scratch->json = chrome_parser_new();

	const struct chrome_fields *fields = chrome_parse_line(scratch->json, line);
	if (!fields)
		return "it is not one whole JSON object";
	if (fields->is_broken)
		return "its \"ph\" is not one letter, or its \"ts\" or \"dur\" is not a time";
	if (fields->is_empty)
		return NULL;
	return fields->phase == 'M' ? take_metadata(lines, fields) : take_event(lines, fields);
}
