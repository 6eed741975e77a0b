#include "format/chrome/sink.h"

#include "format/chrome/arrows.h"
#include "format/chrome/dialect.h"

static struct chrome_sink *self_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct chrome_sink, sink);
}

/* Kineto's row of iterations, and the marker at the start of each. */
static void write_iteration(struct chrome_sink *self, const struct event *event)
{
	struct buf *out = self->out;
	uint64_t ts_ns = chrome_file_time(self, event->ts_ns);

	self->scratch.len = 0;
	chrome_add_escaped(&self->scratch, event->track->name);

	const char *name = buf_text(&self->scratch);
	buf_printf(out,
		   "{\"ph\":\"X\",\"cat\":\"Trace\",\"name\":\"%s (%llu)\",\"pid\":\"Spans\","
		   "\"tid\":\"%s\",\"ts\":",
		   name, (unsigned long long)event->id, name);
	chrome_add_time(out, ts_ns);
	CHROME_ADD(out, ",\"dur\":");
	chrome_add_time(out, event->dur_ns);

	struct arg ops;
	if (args_find(event->args, STR(STEP_OPS_KEY), &ops) && ops.type == ARG_INT)
		buf_printf(out, ",\"args\":{\"" STEP_OPS_KEY "\":%lld}", (long long)ops.integer);
	buf_printf(out,
		   CHROME_DERIVED "},\n{\"ph\":\"i\",\"s\":\"g\",\"name\":\"Iteration Start: %s\","
				  "\"pid\":\"Traces\",\"tid\":\"Trace %s\",\"ts\":",
		   name, name);
	chrome_add_time(out, ts_ns);
	CHROME_ADD(out, CHROME_DERIVED "},\n");
}

static inline void enter_span(struct chrome_row *row, const struct event *event, bool is_overhead)
{
	ARRAY_PUSH(row->open, (struct chrome_open_span){ event->ts_ns, event->ts_ns + event->dur_ns,
							 is_overhead });
	row->slice_ended = false;
}

static void write_span(struct chrome_sink *self, const struct event *event)
{
	struct chrome_row *row = chrome_row(&self->descriptions, event->track);
	const struct chrome_label *label = chrome_label(&self->descriptions, event->site, row);
	bool moves = label->is_overhead;
	struct str place =
		UNLIKELY(moves) ? chrome_move_to_overhead(self, event->track) : row->place;

	chrome_note_tie(self, row, event->ts_ns);

	char *at = chrome_put_start(self, 'X', label->text, place, event->ts_ns);
	at = chrome_put_time(CHROME_PUT(at, ",\"dur\":"), event->dur_ns);
	if (LIKELY(!(event->args.len || event->chain || event->flags || label->source.len ||
		     self->extra.len))) {
		self->out->len = CHROME_PUT(at, "},\n") - self->out->data;
	} else {
		self->out->len = at - self->out->data;
		chrome_end_with_args(self, event, label);
	}
	if (UNLIKELY(event->track->kind == TRACK_STEPS))
		write_iteration(self, event);

	enter_span(row, event, moves);
}

static void leave_span(struct chrome_sink *self, const struct event *event)
{
	struct chrome_row *row = chrome_row(&self->descriptions, event->track);

	row->open.len--;
	row->slice_ended = true;
}

/* A viewer makes one track of each category and id, so the id is the lane's, not the caller's. */
static void write_async(struct chrome_sink *self, const struct event *event, char phase)
{
	const struct track *thread = chrome_row(&self->descriptions, event->track)->thread;

	if (phase == 'e' && event->ender && event->ender->process == event->track->process)
		thread = event->ender;

	struct chrome_row *row = chrome_row(&self->descriptions, thread ? thread : event->track);
	const struct chrome_label *label = chrome_label(&self->descriptions, event->site, row);

	chrome_start_event(self, phase, label->text, row->place, event->ts_ns);
	CHROME_ADD(self->out, ",\"id2\":{\"local\":");
	chrome_add_hex(self->out, event->track->index);
	CHROME_ADD(self->out, "}");
	chrome_add_hex(chrome_extra(self, STR("id")), event->id);
	if (phase == 'b')
		chrome_row(&self->descriptions, event->track)->async_id = event->id;
	if (phase == 'e') {
		chrome_end_event(self, (struct str){ 0 });
		return;
	}
	if (!str_equal(event->track->name, event->site->name))
		chrome_add_string(chrome_extra(self, STR("lane")), event->track->name);
	chrome_end_with_args(self, event, label);
}

static void write_async_span(struct chrome_sink *self, const struct event *event)
{
	struct chrome_row *lane = chrome_row(&self->descriptions, event->track);

	if (event->other && event->other->process == event->track->process)
		lane->thread = event->other;
	write_async(self, event, event->kind == EVENT_BEGIN ? 'b' : 'e');
	if (event->kind == EVENT_BEGIN)
		enter_span(lane, event, false);
	else
		leave_span(self, event);
}

static void write_instant(struct chrome_sink *self, const struct event *event)
{
	struct chrome_row *row = chrome_row(&self->descriptions, event->track);
	const struct chrome_label *label = chrome_label(&self->descriptions, event->site, row);

	chrome_note_tie(self, row, event->ts_ns);
	chrome_start_event(self, 'i', label->text, row->place, event->ts_ns);
	if (event->track->kind == TRACK_PROCESS)
		CHROME_ADD(self->out, ",\"s\":\"p\"");
	else if (!event->track->process)
		CHROME_ADD(self->out, ",\"s\":\"g\"");
	else
		CHROME_ADD(self->out, ",\"s\":\"t\"");
	chrome_end_with_args(self, event, label);
	row->slice_ended = true;
	row->instant_flows = event->flows_out_len + event->flows_in_len;
}

/* An imported counter is called "NAME SERIES", and is written again as one series of NAME. */
static struct str series_of(struct str counter, struct str name)
{
	if (counter.len <= name.len || !str_starts(counter, name) || counter.text[name.len] != ' ')
		return (struct str){ 0 };

	struct str series = { counter.text + name.len + 1, counter.len - name.len - 1 };
	return str_equal(series, STR("value")) ? (struct str){ 0 } : series;
}

static void write_counter(struct chrome_sink *self, const struct event *event)
{
	const struct track *track = event->track;
	struct chrome_row *row = chrome_row(&self->descriptions, track);
	struct site renamed;
	const struct site *site = event->site;
	struct str series = series_of(track->name, site->name);

	if (!series.len && !str_equal(site->name, track->name)) {
		chrome_add_string(chrome_extra(self, STR("name")), site->name);
		renamed = *site;
		renamed.index = 0;
		renamed.name = track->name;
		site = &renamed;
	}

	const struct chrome_label *label = chrome_label(&self->descriptions, site, row);
	chrome_start_event(self, 'C', label->text, row->place, event->ts_ns);
	/* A viewer keeps counters by process, so an id keeps those of its threads apart. */
	if (track->parent) {
		CHROME_ADD(self->out, ",\"id\":\"");
		chrome_add_int(self->out, track->parent->tid);
		CHROME_ADD(self->out, "\"");
	}
	CHROME_ADD(self->out, ",\"args\":{");
	if (series.len)
		chrome_add_key(self->out, series);
	else
		CHROME_ADD(self->out, "\"value\":");
	chrome_add_value(self->out,
			 &(struct arg){ .type = event->flags & EVENT_REAL ? ARG_REAL : ARG_INT,
					.bits = event->id });
	CHROME_ADD(self->out, "}");
	/* Each member of "args" would be drawn as a counter of its own. */
	chrome_add_args(self, STR(",\"weft_args\":{"), event);
	if (track->parent || !track->process)
		chrome_add_string(chrome_extra(self, STR("scope")),
				  track->parent ? STR("t") : STR("g"));
	if (track->unit.len)
		chrome_add_string(chrome_extra(self, STR("unit")), track->unit);
	chrome_end_event(self, label->source);
}

static void write_sample(struct chrome_sink *self, const struct event *event)
{
	struct str place = chrome_row(&self->descriptions, event->track)->place,
		   frames = event->args;
	struct arg frame;

	chrome_start_event(self, 'P', STR("\"name\":\"sample\""), place, event->ts_ns);
	CHROME_ADD(self->out, ",\"weft_args\":[");
	while (args_next(&frames, &frame)) {
		CHROME_ADD(self->out, "{");
		chrome_add_key(self->out, frame.key);
		chrome_add_value(self->out, &frame);
		buf_add(self->out, "},", frames.len ? 2 : 1);
	}
	CHROME_ADD(self->out, "]");
	chrome_add_int(chrome_extra(self, STR("cpu")), event->cpu);
	chrome_end_event(self, (struct str){ 0 });
}

static int write_kernel(struct chrome_sink *self, const struct event *event)
{
	self->scratch.len = 0;
	if (!self->has_kernel_text)
		systrace_print_header(&self->scratch);
	self->has_kernel_text = true;
	chrome_row(&self->descriptions, event->track);
	if (event->other)
		chrome_row(&self->descriptions, event->other);
	systrace_print_kernel(&self->printer, &self->scratch, event,
			      (int64_t)chrome_file_time(self, event->ts_ns));

	return chrome_envelope_add_kernel(&self->envelope, buf_str(&self->scratch));
}

/* The events of one time stay in the buffer, so that a flow's anchor can still go before them. */
static inline int advance(struct chrome_sink *self, int64_t ts_ns)
{
	bool is_new = ts_ns != self->now_ns;

	if (!is_new && self->out->len < 2 * WRITER_FLUSH_BYTES)
		return 0;

	int r = writer_done(self->writer);
	self->now_ns = ts_ns;
	self->now_at = is_new ? self->out->len : SIZE_MAX;
	return r;
}

static int write_event(struct sink *sink, const struct event *event)
{
	struct chrome_sink *self = self_of(sink);
	int r = advance(self, event->ts_ns);

	if (UNLIKELY(r < 0))
		return r;
	switch (event->kind) {
	case EVENT_BEGIN:
	case EVENT_END:
		if (UNLIKELY(event->track->kind == TRACK_CPU))
			return write_kernel(self, event);
		if (UNLIKELY(event->track->kind == TRACK_ASYNC))
			write_async_span(self, event);
		else if (event->kind == EVENT_BEGIN)
			write_span(self, event);
		else
			leave_span(self, event);
		break;
	case EVENT_INSTANT:
		if (event->track->kind == TRACK_ASYNC)
			write_async(self, event, 'n');
		else
			write_instant(self, event);
		break;
	case EVENT_COUNTER:
		write_counter(self, event);
		break;
	case EVENT_FLOW_OUT:
	case EVENT_FLOW_IN:
		chrome_write_flow(self, event);
		break;
	case EVENT_SAMPLE:
		write_sample(self, event);
		break;
	default:
		return write_kernel(self, event);
	}
	return 0;
}

static int start(struct sink *sink, const struct replay *replay)
{
	struct chrome_sink *self = self_of(sink);

	chrome_envelope_open(&self->envelope, self->writer, replay);
	chrome_describe_overhead(self->out);
	return writer_done(self->writer);
}

static int finish(struct sink *sink, const struct replay *replay)
{
	struct chrome_sink *self = self_of(sink);

	self->scratch.len = 0;
	systrace_print_footer(&self->printer, &self->scratch);

	int r = self->scratch.len
			? chrome_envelope_add_kernel(&self->envelope, buf_str(&self->scratch))
			: 0;
	return r < 0 ? r : chrome_envelope_close(&self->envelope, self->writer, replay);
}

static void free_sink(struct sink *sink)
{
	struct chrome_sink *self = self_of(sink);

	map_for_each (entry, &self->arrows)
		free(entry->value);
	map_free(&self->arrows);
	chrome_envelope_free(&self->envelope);
	chrome_descriptions_free(&self->descriptions);
	systrace_printer_free(&self->printer);
	buf_free(&self->extra);
	buf_free(&self->scratch);
	buf_free(&self->quoted);
	free(self);
}

struct sink *chrome_new_sink(struct writer *writer)
{
	struct chrome_sink *self = MEM_NEW(struct chrome_sink);

	self->sink = (struct sink){ .needs_ends = true,
				    .needs_flows = true,
				    .start = start,
				    .event = write_event,
				    .finish = finish,
				    .free = free_sink };
	self->writer = writer;
	self->now_ns = -1;
	self->out = self->descriptions.out = &writer->buf;
	return &self->sink;
}
