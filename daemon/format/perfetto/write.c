/* write.c - the Perfetto sink: spans, instants, counters and flows as track events. */
#include "format/perfetto/blocks.h"
#include "format/perfetto/encoder.h"
#include "trace/fields.h"

#define FIXED_MAX 512 /* bytes in a packet besides its arguments, flows and inline site */
#define INLINED static inline __attribute__((always_inline))
#define END_FLAGS (EVENT_UNFINISHED | EVENT_TRUNCATED)

/* What one event's packet will hold, once all that it refers to has been defined. */
struct plan {
	enum event_kind kind;
	const struct row *row;
	bool named;
	const struct label *label; /* NULL if the site goes inline, or is not named */
	uint32_t thread_uuid;
	struct str args;
};

static struct encoder *encoder_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct encoder, sink);
}

static bool is_flow(enum event_kind kind)
{
	return kind == EVENT_FLOW_OUT || kind == EVENT_FLOW_IN;
}

static bool is_numbered(const struct track *track)
{
	return track->kind == TRACK_ASYNC || track->kind == TRACK_STEPS;
}

static const uint8_t value_tags[] = {
	[ARG_INT] = NOTE_INT,	      [ARG_UINT] = NOTE_UINT, [ARG_REAL] = NOTE_REAL,
	[ARG_BOOL] = NOTE_BOOL,	      [ARG_TEXT] = NOTE_TEXT, [ARG_JSON] = NOTE_JSON,
	[ARG_POINTER] = NOTE_POINTER,
};

/* Each tag takes one byte, so one of the right wire type is written, and then replaced. */
INLINED char *put_value(char *at, const struct arg *arg)
{
	char *end = arg->type >= ARG_TEXT   ? pb_put_text(at, NOTE_TEXT, arg->text)
		    : arg->type == ARG_REAL ? pb_put(at, NOTE_REAL, arg->bits)
					    : pb_put(at, NOTE_INT, arg->bits);

	*at = (char)value_tags[arg->type];
	return end;
}

INLINED char *put_args(char *at, struct encoder *encoder, struct sequence *sequence,
		       struct str args)
{
	for (struct arg arg; args_next(&args, &arg);) {
		uint32_t iid = encoder_key(encoder, sequence, arg.key);
		char *annotation = pb_put(at, TE_ANNOTATION, 0);

		at = LIKELY(iid) ? pb_put(annotation, NOTE_NAME_IID, iid)
				 : pb_put_repaired(annotation, NOTE_NAME, arg.key);
		at = pb_put_close(annotation, put_value(at, &arg));
	}
	return at;
}

static inline char *put_label(char *at, const struct label *label)
{
	memcpy(at, label, sizeof(*label));
	return at + label->len;
}

static char *put_inline_site(char *at, const struct site *site)
{
	if (site->category.len)
		at = pb_put_text(at, TE_CATEGORY, site->category);
	return encoder_put_location(pb_put_text(at, TE_NAME, site->name), TE_LOCATION, 0, site);
}

static char *put_level(char *at, enum level level)
{
	char *annotation = pb_put(at, TE_ANNOTATION, 0);

	at = pb_put(annotation, NOTE_NAME_IID, LEVEL_NOTE_IID);
	return pb_put_close(annotation,
			    pb_put_text(at, NOTE_TEXT, str_from(fields_level_name(level))));
}

/* The fields that start a packet, which move the sequence's clock. */
static inline char *put_time(char *at, struct sequence *sequence, int64_t ts_ns)
{
	const uint8_t id = sequence->id % SEQUENCE_COUNT;
	const uint64_t delta_ns = ts_ns - sequence->last_ns;

	sequence->last_ns = ts_ns;
	return pb_put(pb_put(at, PACKET_TIMESTAMP, delta_ns), PACKET_SEQUENCE, id);
}

/* The fields that start a TrackEvent. */
static inline char *put_type(char *at, const struct row *row, uint8_t type)
{
	const uint32_t uuid = row->sequence->owner ? 0 : row->uuid;

	at = pb_put(at, TE_TYPE, type);
	return uuid ? pb_put(at, TE_TRACK, uuid) : at;
}

static inline const struct label *known_label(const struct encoder *encoder, const struct row *row,
					      const struct site *site)
{
	return sequence_knows(row->sequence, TABLE_SITE, site->index)
		       ? &encoder->labels.items[site->index]
		       : NULL;
}

/* An end repeats nothing that its begin said. */
INLINED struct str own_args(struct encoder *encoder, const struct event *event,
			    enum event_kind kind)
{
	bool end = kind == EVENT_END;
	const struct chain *chain = end ? NULL : event->chain;
	unsigned flags = kind == EVENT_BEGIN ? 0 : event->flags & END_FLAGS;
	struct str args = event->args;

	if (end && args.len)
		args = (struct str){ args.text + event->begin_args_len,
				     args.len - event->begin_args_len };
	if (!chain && !flags)
		return args;
	encoder->args.len = 0;
	buf_add(&encoder->args, args.text, args.len);
	fields_to_args(&encoder->args, flags, chain);
	return buf_str(&encoder->args);
}

INLINED struct plan make_plan(struct encoder *encoder, const struct event *event,
			      enum event_kind kind)
{
	struct plan plan = { .kind = kind,
			     .named = kind != EVENT_END,
			     .args = own_args(encoder, event, kind) };
	const struct site *site = event->site;

	if (kind == EVENT_BEGIN && event->track->kind == TRACK_ASYNC && event->other)
		plan.thread_uuid = encoder_row(encoder, event->other)->uuid;
	else if (kind == EVENT_END && event->ender)
		plan.thread_uuid = encoder_row(encoder, event->ender)->uuid;

	struct row *row = &encoder->rows.items[event->track->index];
	if (kind == EVENT_COUNTER) {
		plan.named = !site->index || row->counter_site != site->index;
		row->counter_site = site->index;
	}
	if (plan.named)
		plan.label = known_label(encoder, row, site) ?: encoder_label(encoder, row, event);
	plan.row = row;
	return plan;
}

/* What surrounds an argument's key and text in the file is less than three times its head. */
static inline size_t room_for_text(size_t len)
{
	return FIXED_MAX + PB_TEXT_GROWTH * len;
}

INLINED size_t room_for(const struct plan *plan, const struct event *event)
{
	const struct site *site = event->site;
	size_t text_len = plan->args.len;

	if (plan->named && !plan->label)
		text_len += site->category.len + site->name.len + site->file.len;
	return room_for_text(text_len) +
	       PB_FIELD_MAX * ((size_t)event->flows_out_len + event->flows_in_len);
}

INLINED char *put_track_event(char *at, struct encoder *encoder, const struct plan *plan,
			      const struct event *event)
{
	static const uint8_t types[] = {
		[EVENT_BEGIN] = TYPE_BEGIN,	  [EVENT_END] = TYPE_END,
		[EVENT_INSTANT] = TYPE_INSTANT,	  [EVENT_COUNTER] = TYPE_COUNTER,
		[EVENT_FLOW_OUT] = TYPE_FLOW_OUT, [EVENT_FLOW_IN] = TYPE_FLOW_IN,
	};

	at = put_type(at, plan->row, types[plan->kind]);
	if (plan->named) {
		at = plan->label ? put_label(at, plan->label) : put_inline_site(at, event->site);
		if (event->site->level != LEVEL_INFO)
			at = put_level(at, event->site->level);
	}
	at = put_args(at, encoder, plan->row->sequence, plan->args);
	if (plan->kind == EVENT_COUNTER)
		at = event->flags & EVENT_REAL ? pb_put(at, TE_REAL_VALUE, event->id)
					       : pb_put(at, TE_VALUE, event->id);
	for (uint32_t i = 0; i < event->flows_out_len; i++)
		at = pb_put(at, TE_FLOW, event->flows_out[i]);
	for (uint32_t i = 0; i < event->flows_in_len; i++)
		at = pb_put(at, TE_FLOW_END, event->flows_in[i]);
	return at;
}

/* The fields of PACKET_EXTRA, if the event has any. Returns `at` if it has none. */
INLINED char *put_extra(char *at, const struct plan *plan, const struct event *event)
{
	if (plan->named && !plan->label)
		at = pb_put(at, EXTRA_LEVEL, event->site->level + 1);
	if (is_flow(plan->kind) || (plan->kind == EVENT_BEGIN && is_numbered(event->track)))
		at = pb_put(at, EXTRA_ID, event->id);
	if (plan->thread_uuid)
		at = pb_put(at, EXTRA_THREAD, plan->thread_uuid);
	return at;
}

INLINED int end_packet(struct encoder *encoder, struct sequence *sequence, char *packet, char *at)
{
	if (UNLIKELY(encoder->new_keys.len)) {
		at = pb_put(at, PACKET_INTERNED, encoder->new_keys.len);
		at = mempcpy(at, encoder->new_keys.data, encoder->new_keys.len);
		encoder->new_keys.len = 0;
	}
	encoder->out->len = pb_put_close(packet, at) - encoder->out->data;
	sequence->events++;
	return writer_done(encoder->writer);
}

/* A flow is written as a track event too, but inside weft's own field, where it moves no clock. */
INLINED int write_kind(struct encoder *encoder, const struct event *event, enum event_kind kind)
{
	const struct plan plan = make_plan(encoder, event, kind);
	struct sequence *sequence = plan.row->sequence;
	struct buf *out = encoder->out;
	char *packet = pb_put(buf_reserve(out, room_for(&plan, event)), TRACE_PACKET, 0);
	char *extra = NULL, *at;

	if (is_flow(kind)) {
		extra = pb_put(pb_put(packet, PACKET_SEQUENCE, sequence->id), PACKET_EXTRA, 0);
		at = pb_put(extra, EXTRA_DELAY_NS, event->ts_ns - sequence->last_ns);
		at = pb_put(at, EXTRA_FLOW, 0);
	} else {
		at = pb_put(put_time(packet, sequence, event->ts_ns), PACKET_TRACK_EVENT, 0);
	}
	at = pb_put_close(at, put_track_event(at, encoder, &plan, event));

	char *fields = extra ? at : pb_put(at, PACKET_EXTRA, 0);
	char *end = put_extra(fields, &plan, event);
	if (end > fields)
		at = pb_put_close(extra ? extra : fields, end);

	return end_packet(encoder, sequence, packet, at);
}

/* The compiler makes a copy for each of the usual kinds, without the others' tests. */
static __attribute__((noinline)) int write_event(struct encoder *encoder, const struct event *event)
{
	switch (event->kind) {
	case EVENT_BEGIN:
		return write_kind(encoder, event, EVENT_BEGIN);
	case EVENT_END:
		return write_kind(encoder, event, EVENT_END);
	case EVENT_INSTANT:
		return write_kind(encoder, event, EVENT_INSTANT);
	case EVENT_COUNTER:
		return write_kind(encoder, event, EVENT_COUNTER);
	default:
		return write_kind(encoder, event, event->kind);
	}
}

static inline void count_shared(struct row *row, const struct event *event)
{
	row->last_ns = event->ts_ns;
	if (row->streak++ == 0)
		row->streak_ns = event->ts_ns;
}

static __attribute__((noinline)) int write_any(struct encoder *encoder, const struct event *event)
{
	if (event->kind >= EVENT_SWITCH) {
		encoder_kernel_event(encoder, event);
		return writer_done(encoder->writer);
	}

	struct row *row = encoder_row(encoder, event->track);
	if (!row->sequence->owner) {
		/* Newer versions of Perfetto keep the order of ties only within a sequence. */
		bool tie = row->last_ns == event->ts_ns;

		count_shared(row, event);
		if (!tie && row->streak >= encoder->streak_to_move)
			encoder_lend(encoder, row, event);
	}
	return write_event(encoder, event);
}

/* The common case, which write_event() would write the same: a begin, or if `label` is NULL an end,
 * that has nothing else to say. */
INLINED int write_plain(struct encoder *encoder, const struct row *row, const struct label *label,
			int64_t ts_ns)
{
	struct buf *out = encoder->out;
	char *packet = out->data + out->len;

	row->sequence->events++;

	char *event = put_time(packet + 2, row->sequence, ts_ns);
	char *at = put_type(event + 2, row, label ? TYPE_BEGIN : TYPE_END);
	if (label)
		at = put_label(at, label);
	event[0] = PACKET_TRACK_EVENT;
	event[1] = (char)(at - event - 2);
	packet[0] = TRACE_PACKET;
	packet[1] = (char)(at - packet - 2);
	out->len += at - packet;
	return writer_done(encoder->writer);
}

/* The next most common: a begin that has nothing but arguments to add. */
static __attribute__((noinline)) int write_with_args(struct encoder *encoder, const struct row *row,
						     const struct label *label,
						     const struct event *event)
{
	struct sequence *sequence = row->sequence;
	char *packet =
		pb_put(buf_reserve(encoder->out, room_for_text(event->args.len)), TRACE_PACKET, 0);
	char *fields = pb_put(put_time(packet, sequence, event->ts_ns), PACKET_TRACK_EVENT, 0);
	char *at = put_label(put_type(fields, row, TYPE_BEGIN), label);

	at = pb_put_close(fields, put_args(at, encoder, sequence, event->args));
	return end_packet(encoder, sequence, packet, at);
}

static inline bool is_plain_end(const struct event *event)
{
	return event->kind == EVENT_END &&
	       !((event->flags & END_FLAGS) | event->flows_in_len | (uintptr_t)event->ender |
		 (event->args.len - event->begin_args_len));
}

static inline bool is_plain_begin(const struct event *event)
{
	return event->kind == EVENT_BEGIN && !event->chain && !event->flows_out_len &&
	       !is_numbered(event->track) && event->site->level == LEVEL_INFO;
}

/* It calls nothing that it has to return from, and so saves no registers. */
static int on_event(struct sink *sink, const struct event *event)
{
	struct encoder *encoder = encoder_of(sink);
	uint32_t index = event->track->index;

	if (UNLIKELY(event->kind >= EVENT_SWITCH || index >= encoder->rows.len ||
		     !encoder->rows.items[index].sequence ||
		     encoder->out->len + FIXED_MAX > encoder->out->capacity))
		return write_any(encoder, event);

	struct row *row = &encoder->rows.items[index];
	if (UNLIKELY(!row->sequence->owner)) {
		if (row->streak + 1 >= encoder->streak_to_move)
			return write_any(encoder, event);
		count_shared(row, event);
	}
	if (is_plain_end(event))
		return write_plain(encoder, row, NULL, event->ts_ns);

	const struct label *label =
		is_plain_begin(event) ? known_label(encoder, row, event->site) : NULL;
	if (!label)
		return write_event(encoder, event);
	return event->args.len ? write_with_args(encoder, row, label, event)
			       : write_plain(encoder, row, label, event->ts_ns);
}

static int on_start(struct sink *sink, const struct replay *replay)
{
	encoder_header(encoder_of(sink), replay);
	return writer_done(encoder_of(sink)->writer);
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	encoder_kernel_flush(encoder_of(sink));
	encoder_summary(encoder_of(sink), replay);
	return writer_done(encoder_of(sink)->writer);
}

static void on_free(struct sink *sink)
{
	struct encoder *encoder = encoder_of(sink);

	for (int i = 0; i < SEQUENCE_COUNT; i++)
		for (int table = 0; table < TABLE_COUNT; table++)
			free(encoder->sequences[i].told[table].items);
	free(encoder->rows.items);
	free(encoder->process_uuids.items);
	free(encoder->labels.items);
	intern_free(&encoder->categories);
	intern_free(&encoder->keys);
	buf_free(&encoder->new_keys);
	buf_free(&encoder->args);
	encoder_kernel_free(encoder->kernel);
	free(encoder);
}

struct sink *perfetto_new_sink(struct writer *writer)
{
	struct encoder *encoder = MEM_NEW(struct encoder);

	encoder->sink = (struct sink){
		.needs_flows = true,
		.start = on_start,
		.event = on_event,
		.finish = on_finish,
		.free = on_free,
	};
	encoder_set_move_cost(encoder, 0);
	writer->pack = perfetto_pack_block;
	encoder->writer = writer;
	encoder->out = &writer->buf;
	return &encoder->sink;
}
