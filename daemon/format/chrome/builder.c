#include "format/chrome/builder.h"

#include <ctype.h>

#include "base/units.h"
#include "format/chrome/dialect.h"
#include "format/chrome/nesting.h"
#include "format/chrome/places.h"
#include "trace/fields.h"

/* No machine has been up for 31 years: from here on a time counts from the Unix epoch. */
#define EPOCH_TIMES_NS (NS_PER_S * NS_PER_S)
#define OPEN_DURATION_NS (-NS_PER_US) /* "dur":-1 */

struct chrome_builder {
	struct input *input;
	struct chrome_places places;
	bool is_own_file;
	struct chrome_nesting nesting;
	int64_t earliest_ns;
	uint64_t objects, malformed, first_malformed, negative_durations;
	uint64_t left_out[128]; /* by phase */
	struct {
		const struct track *track;
		int64_t ts_ns, dur_ns;
	} last_whole;

	/* What the current event points to. */
	struct site site;
	struct chain chain;
	struct buf args, name, series;
};

struct chrome_builder *chrome_builder_new(struct input *input)
{
	struct chrome_builder *builder = MEM_NEW(struct chrome_builder);

	builder->input = builder->places.input = input;
	builder->earliest_ns = TIME_NEVER;
	return builder;
}

void chrome_builder_trust_order(struct chrome_builder *builder)
{
	builder->is_own_file = true;
}

static int count_malformed(struct chrome_builder *builder)
{
	if (!builder->malformed++)
		builder->first_malformed = builder->objects;
	return 0;
}

static int leave_out(struct chrome_builder *builder, char phase)
{
	if (!isgraph((uint8_t)phase))
		return count_malformed(builder);
	builder->left_out[(uint8_t)phase]++;
	return 0;
}

static void unquote(struct arg *arg, char quoted)
{
	if (arg->type != ARG_TEXT || quoted == CHROME_AS_WRITTEN)
		return;
	if (quoted == CHROME_QUOTED_POINTER) {
		arg->type = ARG_POINTER;
		arg->bits = chrome_id_bits(arg->text);
	} else {
		chrome_parse_number(arg->text, arg);
	}
}

static void set_args(struct chrome_builder *builder, const struct chrome_fields *fields,
		     struct str args, struct event *event)
{
	struct arg arg;

	if (LIKELY(!args.len))
		return;

	struct str quoted = chrome_arg_text(fields->weft, STR("quoted"));
	builder->args.len = 0;
	for (size_t i = 0; i < quoted.len && args_next(&args, &arg); i++) {
		unquote(&arg, quoted.text[i]);
		args_add(&builder->args, &arg);
	}
	buf_add(&builder->args, args.text, args.len);

	unsigned flags = fields_from_args(&builder->args, &builder->chain);
	/* Only a span can be unfinished; anywhere else these are the caller's own arguments. */
	if (flags && !strchr("XBEbeSF", fields->phase))
		fields_to_args(&builder->args, flags, NULL);
	else
		event->flags |= flags;
	event->args = buf_str(&builder->args);
	event->chain = builder->chain.high || builder->chain.low ? &builder->chain : NULL;
}

/* Fills in what most events have: their thread, site and arguments. */
static void set_usual(struct chrome_builder *builder, const struct chrome_fields *fields,
		      enum event_kind kind, struct event *event)
{
	event->kind = kind;
	if (!event->track)
		event->track = chrome_find_thread(&builder->places, fields);
	if (fields->name.len || (kind != EVENT_END && kind != EVENT_ASYNC_END))
		event->site =
			chrome_find_site(&builder->places, fields, fields->name, &builder->site);
	set_args(builder, fields, fields->args, event);
}

static int add_in_place(struct chrome_builder *builder, const struct chrome_fields *fields,
			struct event *event)
{
	bool is_on_lane = fields->phase == 'b' || fields->phase == 'e' || fields->phase == 'n' ||
			  event->lane.len;

	if (!builder->is_own_file || is_on_lane)
		return input_add(builder->input, event);
	return chrome_nesting_add(&builder->nesting, builder->input, event,
				  chrome_arg_int(fields->weft, STR("inside"), 0));
}

/* The `dur_ns` that keeps a flow with its span, when others begin at the same time. */
static int64_t tie_to(int64_t span_ns)
{
	return span_ns ? span_ns : -1;
}

/* The newer style of flow: "bind_id" with "flow_in" or "flow_out" on the span itself. */
static int add_with_flows(struct chrome_builder *builder, const struct chrome_fields *fields,
			  struct event *span)
{
	int r = add_in_place(builder, fields, span);

	if (LIKELY(!fields->bind_id.len) || !(fields->flow_in || fields->flow_out) || r < 0)
		return r;

	struct event flow = {
		.kind = !fields->flow_out ? EVENT_FLOW_IN
			: fields->flow_in ? EVENT_FLOW_STEP
					  : EVENT_FLOW_OUT,
		.ts_ns = span->ts_ns,
		.dur_ns = span->kind == EVENT_COMPLETE ? tie_to(span->dur_ns) : 0,
		.track = span->track,
		.site = span->site,
		.id = chrome_id_bits(fields->bind_id),
		.lane = span->kind == EVENT_ASYNC_BEGIN ? STR("begun") : (struct str){ 0 },
	};
	return input_add(builder->input, &flow);
}

static int add_whole(struct chrome_builder *builder, const struct chrome_fields *fields,
		     struct event *event)
{
	bool is_open = !fields->has_dur || fields->dur_ns == OPEN_DURATION_NS;

	set_usual(builder, fields, is_open ? EVENT_BEGIN : EVENT_COMPLETE, event);
	builder->negative_durations += !is_open && fields->dur_ns < 0;
	event->dur_ns = MAX(fields->dur_ns, 0);
	if (UNLIKELY(event->track->kind == TRACK_STEPS) &&
	    str_starts(fields->name, STR(CHROME_STEP_PREFIX))) {
		size_t skip = strlen(CHROME_STEP_PREFIX);

		event->id = chrome_id_bits(
			(struct str){ fields->name.text + skip, fields->name.len - skip });
	}
	builder->last_whole.track = is_open ? NULL : event->track;
	builder->last_whole.ts_ns = event->ts_ns;
	builder->last_whole.dur_ns = event->dur_ns;
	return add_with_flows(builder, fields, event);
}

static int add_instant(struct chrome_builder *builder, const struct chrome_fields *fields,
		       struct event *event)
{
	struct input *input = builder->input;

	if (fields->scope == 'g' && !fields->pid.is_number &&
	    str_equal(fields->name, STR(CHROME_WINDOW_END))) {
		input->end_ns = input->has_end ? MAX(input->end_ns, event->ts_ns) : event->ts_ns;
		input->has_end = true;
		return 0;
	}
	if (fields->scope == 'g')
		event->track = input_track(input, TRACK_HOST, NULL, NULL, (struct str){ 0 });
	else if (fields->scope == 'p')
		event->track = input_track(input, TRACK_PROCESS,
					   chrome_find_process(&builder->places, fields), NULL,
					   (struct str){ 0 });
	set_usual(builder, fields, EVENT_INSTANT, event);
	return add_with_flows(builder, fields, event);
}

/* All but its name that scopes an id. */
static uint64_t scope_of(const struct chrome_fields *fields, const struct event *event,
			 struct str category)
{
	uint64_t process = fields->id_is_local ? event->track->process->index + 1 : 0;

	return str_hash(category, str_hash(fields->id_scope, process));
}

static int add_async(struct chrome_builder *builder, const struct chrome_fields *fields,
		     enum event_kind kind, struct event *event)
{
	struct str own_id = chrome_arg_text(fields->weft, STR("id"));

	set_usual(builder, fields, kind, event);
	event->flags |= kind == EVENT_INSTANT ? EVENT_ON_LANE : 0;
	event->lane = chrome_arg_text(fields->weft, STR("lane"));
	event->id = chrome_id_bits(own_id.len ? own_id : fields->id);
	/* In weft's own files the id is the lane's, whatever the category. */
	event->key = scope_of(fields, event, own_id.len ? fields->id : fields->category);
	/* The old style does not nest: each name is a span of its own. */
	if (strchr("STpF", fields->phase))
		event->key = str_hash(fields->name, event->key);
	return add_with_flows(builder, fields, event);
}

/* In weft's own files, a flow in an async span says which. */
static int aim_flow(struct chrome_builder *builder, const struct chrome_fields *fields,
		    const struct event *flow)
{
	struct str lane_id = chrome_arg_text(fields->weft, STR("id2"));
	struct chrome_fields local = { .id_is_local = true };
	struct event aim = { .kind = EVENT_INSTANT,
			     .flags = EVENT_ON_LANE | EVENT_AIMS,
			     .ts_ns = flow->ts_ns,
			     .track = flow->track,
			     .site = flow->site,
			     .id = chrome_id_bits(chrome_arg_text(fields->weft, STR("id"))),
			     .key = scope_of(&local, flow, lane_id) };

	return lane_id.len ? input_add(builder->input, &aim) : 0;
}

static int add_flow(struct chrome_builder *builder, const struct chrome_fields *fields,
		    enum event_kind kind, struct event *event)
{
	struct str name = chrome_arg_text(fields->weft, STR("name"));
	struct str lane = chrome_arg_text(fields->weft, STR("lane"));

	if (!fields->id.len)
		return count_malformed(builder);
	set_usual(builder, fields, kind, event);
	event->id = chrome_id_bits(fields->id);
	event->key = str_hash(fields->name, scope_of(fields, event, fields->category));
	event->lane = lane;
	if (name.len) {
		struct chrome_fields own = *fields;

		own.category = chrome_arg_text(fields->weft, STR("cat"));
		event->site = chrome_find_site(&builder->places, &own, name, &builder->site);
	}
	if (kind == EVENT_FLOW_IN && (!fields->binds_enclosing || str_equal(lane, STR("ending"))))
		event->flags |= EVENT_BINDS_NEXT;

	if (builder->last_whole.track == event->track && builder->last_whole.ts_ns == event->ts_ns)
		event->dur_ns = tie_to(builder->last_whole.dur_ns);

	int r = lane.len ? aim_flow(builder, fields, event) : 0;
	return r < 0 ? r : add_in_place(builder, fields, event);
}

static struct track *find_counter(struct chrome_builder *builder,
				  const struct chrome_fields *fields, struct str name)
{
	struct str scope = chrome_arg_text(fields->weft, STR("scope"));
	struct str unit = chrome_arg_text(fields->weft, STR("unit"));
	struct chrome_places *places = &builder->places;
	struct track *track = input_track(
		builder->input, TRACK_COUNTER,
		str_equal(scope, STR("g")) ? NULL : chrome_find_process(places, fields),
		str_equal(scope, STR("t")) ? chrome_find_thread(places, fields) : NULL, name);

	if (unit.len && !track->unit.len)
		track->unit = trace_keep(builder->input->trace, unit);
	return track;
}

static int add_series(struct chrome_builder *builder, const struct chrome_fields *fields,
		      struct arg *value, struct event *event)
{
	struct buf *series = &builder->series;

	if (value->type == ARG_TEXT)
		chrome_parse_number(value->text, value);
	if (value->type > ARG_BOOL)
		return count_malformed(builder);
	if (value->type == ARG_UINT)
		*value = (struct arg){ value->key, ARG_REAL, .real = (double)value->bits };

	series->len = 0;
	buf_add(series, builder->name.data, builder->name.len);
	if (value->key.len && !str_equal(value->key, STR("value"))) {
		buf_add(series, " ", 1);
		buf_add(series, value->key.text, value->key.len);
	}
	event->track = find_counter(builder, fields, buf_str(series));
	event->flags = value->type == ARG_REAL ? EVENT_REAL : 0;
	event->id = value->bits;
	return input_add(builder->input, event);
}

/* Each argument is a counter, named as Perfetto names it but without a last word "value". */
static int add_counters(struct chrome_builder *builder, const struct chrome_fields *fields,
			struct event *event)
{
	struct str values = fields->args, own_name = chrome_arg_text(fields->weft, STR("name"));
	struct arg value;
	int r = 0;

	builder->name.len = 0;
	buf_add(&builder->name, fields->name.text, fields->name.len);
	if (fields->id.len && !chrome_arg_text(fields->weft, STR("scope")).len) {
		buf_add(&builder->name, " id: ", strlen(" id: "));
		buf_add(&builder->name, fields->id.text, fields->id.len);
	}
	event->kind = EVENT_COUNTER;
	event->site =
		chrome_find_site(&builder->places, fields,
				 own_name.len ? own_name : buf_str(&builder->name), &builder->site);
	set_args(builder, fields, fields->weft_args, event);
	if (!values.len)
		return count_malformed(builder);
	while (r >= 0 && args_next(&values, &value))
		r = add_series(builder, fields, &value, event);
	return r;
}

static int add_sample(struct chrome_builder *builder, const struct chrome_fields *fields,
		      struct event *event)
{
	int64_t cpu = chrome_arg_int(fields->weft, STR("cpu"), -1);

	if (cpu < 0)
		return leave_out(builder, fields->phase);
	event->kind = EVENT_SAMPLE;
	event->cpu = (uint32_t)cpu;
	event->args = fields->weft_args;
	event->track = fields->tid.number ? chrome_find_thread(&builder->places, fields)
					  : input_idle_thread(builder->input);
	return input_add(builder->input, event);
}

static int add_timed(struct chrome_builder *builder, const struct chrome_fields *fields)
{
	static const struct event blank;
	struct event event = blank;

	event.ts_ns = fields->ts_ns;
	builder->earliest_ns = MIN(builder->earliest_ns, event.ts_ns);
	switch (fields->phase) {
	case 'X':
		return add_whole(builder, fields, &event);
	case 'B':
	case 'E':
		set_usual(builder, fields, fields->phase == 'B' ? EVENT_BEGIN : EVENT_END, &event);
		return add_with_flows(builder, fields, &event);
	case 'i':
	case 'I':
	case 'R':
		return add_instant(builder, fields, &event);
	case 'C':
		return add_counters(builder, fields, &event);
	case 'b':
	case 'S':
		return add_async(builder, fields, EVENT_ASYNC_BEGIN, &event);
	case 'e':
	case 'F':
		return add_async(builder, fields, EVENT_ASYNC_END, &event);
	case 'n':
	case 'T':
	case 'p':
		return add_async(builder, fields, EVENT_INSTANT, &event);
	case 's':
		return add_flow(builder, fields, EVENT_FLOW_OUT, &event);
	case 't':
		return add_flow(builder, fields, EVENT_FLOW_STEP, &event);
	case 'f':
		return add_flow(builder, fields, EVENT_FLOW_IN, &event);
	case 'P':
		return add_sample(builder, fields, &event);
	default:
		return leave_out(builder, fields->phase);
	}
}

int chrome_builder_add(struct chrome_builder *builder, const struct chrome_fields *fields)
{
	if (UNLIKELY(fields->is_empty))
		return 0;
	builder->objects++;
	if (UNLIKELY(fields->weft.len) && chrome_arg_int(fields->weft, STR("derived"), false))
		return 0;
	if (UNLIKELY(fields->phase == 'M'))
		return chrome_apply_metadata(&builder->places, fields) ? 0
								       : leave_out(builder, 'M');
	return fields->has_ts && !fields->is_broken ? add_timed(builder, fields)
						    : count_malformed(builder);
}

bool chrome_builder_found_nothing(const struct chrome_builder *builder)
{
	return builder->malformed && builder->malformed >= builder->objects &&
	       builder->earliest_ns == TIME_NEVER;
}

static void note_left_out(const struct chrome_builder *builder)
{
	struct input *input = builder->input;
	struct buf list = { 0 };

	for (size_t phase = 0; phase < COUNT_OF(builder->left_out); phase++) {
		if (builder->left_out[phase])
			buf_printf(&list, "%s%s of phase '%c'", list.len ? ", " : "",
				   units_count(builder->left_out[phase]).text, (char)phase);
	}
	if (list.len)
		trace_note(input->trace, "%s: left out events that weft has no place for: %s",
			   input->name.text, buf_text(&list));
	buf_free(&list);
}

int chrome_builder_finish(struct chrome_builder *builder, cJSON *members)
{
	struct input *input = builder->input;
	cJSON *unknown = chrome_take_unknown_metadata(&builder->places);

	if (unknown)
		cJSON_AddItemToObject(members, "metadata_events", unknown);
	input->has_wall_clock =
		builder->earliest_ns >= EPOCH_TIMES_NS && builder->earliest_ns != TIME_NEVER;
	input->repairs[REPAIR_MALFORMED] += builder->malformed;
	note_left_out(builder);
	if (builder->malformed)
		trace_note(input->trace,
			   "%s: events left out for lack of a valid phase, time, id or value: %s "
			   "(the first is event number %s)",
			   input->name.text, units_count(builder->malformed).text,
			   units_count(builder->first_malformed).text);
	if (builder->negative_durations)
		trace_note(input->trace, "%s: spans whose negative duration was taken as 0: %s",
			   input->name.text, units_count(builder->negative_durations).text);
	return chrome_nesting_finish(&builder->nesting, input);
}

void chrome_builder_free(struct chrome_builder *builder)
{
	chrome_places_free(&builder->places);
	chrome_nesting_free(&builder->nesting);
	buf_free(&builder->args);
	buf_free(&builder->name);
	buf_free(&builder->series);
	free(builder);
}
