/* write.c - the Perfetto sink: spans, instants, counters and flows as track events. */
#include "base/units.h"
#include "format/perfetto/encoder.h"
#include "trace/fields.h"

/* A span's source location and level would add a quarter to its size, so in a large file they are
 * shown only where someone may look. Their definitions, from which weft reads them, are always
 * there.
 */
#define DETAILED_EVENTS 10000
#define DETAILED_SPAN_NS (100 * NS_PER_US)

#define PLAIN_PACKET_MAX 64
#define SHORT_ARGS_MAX 200
#define END_FLAGS (EVENT_UNFINISHED | EVENT_TRUNCATED)

static struct encoder *encoder_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct encoder, sink);
}

static bool is_flow(const struct event *event)
{
	return event->kind == EVENT_FLOW_OUT || event->kind == EVENT_FLOW_IN;
}

static bool is_numbered(const struct track *track)
{
	return track->kind == TRACK_ASYNC || track->kind == TRACK_STEPS;
}

static bool has_location(const struct site *site)
{
	return site->file.len || site->line;
}

static bool end_is_detailed(const struct encoder *encoder, const struct event *event)
{
	uint32_t index = event->site->index;

	return event->dur_ns >= DETAILED_SPAN_NS || encoder->events < DETAILED_EVENTS ||
	       index >= encoder->labels.len || !encoder->labels.items[index].detailed;
}

static const uint8_t value_tags[] = {
	[ARG_INT] = NOTE_INT,	      [ARG_UINT] = NOTE_UINT, [ARG_REAL] = NOTE_REAL,
	[ARG_BOOL] = NOTE_BOOL,	      [ARG_TEXT] = NOTE_TEXT, [ARG_JSON] = NOTE_JSON,
	[ARG_POINTER] = NOTE_POINTER,
};

/* Returns NULL if a name is new to the sequence, or a text is not ASCII. */
static inline char *put_short_args(char *at, struct encoder *encoder,
				   const struct sequence *sequence, struct str args)
{
	for (struct arg arg; args_next(&args, &arg);) {
		uint32_t iid = LEVEL_NOTE_IID + intern_number(&encoder->keys, arg.key);
		char *annotation = at;

		if (!sequence_knows(sequence, TABLE_KEY, iid))
			return NULL;
		at = pb_put(annotation + 2, NOTE_NAME_IID, iid);
		at = pb_put(at, value_tags[arg.type], arg.bits); /* of a text, that is its length */
		for (size_t i = 0; i < arg.text.len; i++)
			if ((signed char)(*at++ = arg.text.text[i]) <= 0)
				return NULL;
		annotation[0] = TE_ANNOTATION;
		annotation[1] = (char)(at - annotation - 2);
	}
	return at;
}

/* The common case, which write_event() would write the same: a begin, or if `label` is NULL an end,
 * that needs no definition and whose lengths all fit one byte. Returns false if it is not that. */
static inline __attribute__((always_inline)) bool write_short(struct encoder *encoder,
							      const struct row *row,
							      const struct label *label,
							      int64_t ts_ns, struct str args)
{
	struct buf *out = encoder->out;
	struct sequence *sequence = row->sequence;
	const uint8_t id = sequence->id;
	const uint32_t uuid = sequence->owner ? 0 : row->uuid;
	const struct label names = label ? *label : (struct label){ 0 };
	char *packet = buf_reserve(out, PLAIN_PACKET_MAX + 2 * args.len);
	char *at = pb_put(packet + 2, PACKET_TIMESTAMP, ts_ns - sequence->last_ns);

	*at++ = PACKET_SEQUENCE;
	*at++ = (char)id;

	char *event = at;
	at = pb_put(event + 2, TE_TYPE, label ? TYPE_BEGIN : TYPE_END);
	if (uuid)
		at = pb_put(at, TE_TRACK, uuid);
	if (names.category_iid)
		at = pb_put(at, TE_CATEGORY_IID, names.category_iid);
	if (label)
		at = pb_put(at, TE_NAME_IID, names.iid);
	if (args.len) {
		at = put_short_args(at, encoder, sequence, args);
		if (!at || at - packet - 2 >= PB_SHORT)
			return false;
	}
	event[0] = PACKET_TRACK_EVENT;
	event[1] = (char)(at - event - 2);
	packet[0] = TRACE_PACKET;
	packet[1] = (char)(at - packet - 2);
	out->len += at - packet;
	sequence->last_ns = ts_ns;
	sequence->events++;
	return true;
}

static inline bool try_short(struct encoder *encoder, const struct row *row,
			     const struct event *event)
{
	if (event->kind == EVENT_END)
		return !(event->flags & END_FLAGS) && !event->flows_in_len && !event->ender &&
		       event->args.len == event->begin_args_len &&
		       !end_is_detailed(encoder, event) &&
		       write_short(encoder, row, NULL, event->ts_ns, (struct str){ 0 });
	if (event->kind != EVENT_BEGIN || event->args.len > SHORT_ARGS_MAX || event->chain ||
	    event->flows_out_len || is_numbered(event->track) ||
	    event->site->index >= encoder->labels.len)
		return false;

	const struct label *label = &encoder->labels.items[event->site->index];
	return sequence_knows(row->sequence, TABLE_SITE, label->iid) &&
	       write_short(encoder, row, label, event->ts_ns, event->args);
}

/* What one event's packet will hold, once all that it refers to has been defined. */
struct plan {
	struct row *row;
	const struct label *label; /* NULL if the site goes inline, or is not needed */
	bool named, detailed;
	uint32_t thread_uuid;
	struct str args;
};

/* An end repeats nothing that its begin said. */
static struct str own_args(struct encoder *encoder, const struct event *event)
{
	bool end = event->kind == EVENT_END;
	const struct chain *chain = end ? NULL : event->chain;
	unsigned flags = event->kind == EVENT_BEGIN ? 0 : event->flags & END_FLAGS;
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

static void plan_site(struct encoder *encoder, struct plan *plan, const struct event *event)
{
	const struct site *site = event->site;

	plan->named = event->kind != EVENT_END;
	if (event->kind == EVENT_COUNTER) {
		plan->named = !site->index || plan->row->counter_site != site->index;
		plan->row->counter_site = site->index;
	}
	if (plan->named) {
		plan->label =
			encoder_label(encoder, plan->row, event, event->kind == EVENT_INSTANT);
		plan->detailed = !plan->label || event->kind == EVENT_INSTANT;
	} else if (event->kind == EVENT_END && end_is_detailed(encoder, event)) {
		if (has_location(site) || site->level != LEVEL_INFO)
			plan->label = encoder_label(encoder, plan->row, event, true);
		plan->detailed = plan->label;
		if (site->index)
			ARRAY_AT(encoder->labels, site->index)->detailed = true;
	}
}

static struct plan make_plan(struct encoder *encoder, const struct event *event)
{
	struct plan plan = { .args = own_args(encoder, event) };
	struct arg arg;

	if (event->kind == EVENT_BEGIN && event->track->kind == TRACK_ASYNC && event->other)
		plan.thread_uuid = encoder_row(encoder, event->other)->uuid;
	else if (event->kind == EVENT_END && event->ender)
		plan.thread_uuid = encoder_row(encoder, event->ender)->uuid;
	plan.row = &encoder->rows.items[event->track->index];
	plan_site(encoder, &plan, event);
	encoder->key_iids.len = 0;
	for (struct str rest = plan.args; args_next(&rest, &arg);)
		ARRAY_PUSH(encoder->key_iids, encoder_key(encoder, plan.row->sequence, arg.key));
	return plan;
}

static void add_annotation(struct buf *out, uint32_t key_iid, const struct arg *arg)
{
	size_t annotation = pb_open(out, TE_ANNOTATION);

	if (key_iid)
		pb_add(out, NOTE_NAME_IID, key_iid);
	else
		pb_add_text(out, NOTE_NAME, arg->key);
	if (arg->type >= ARG_TEXT)
		pb_add_text(out, value_tags[arg->type], arg->text);
	else
		pb_add(out, value_tags[arg->type], arg->bits);
	pb_close(out, annotation);
}

static void add_site(struct buf *out, const struct plan *plan, const struct site *site)
{
	const struct label *label = plan->label;

	if (plan->named && label) {
		if (label->category_iid)
			pb_add(out, TE_CATEGORY_IID, label->category_iid);
		pb_add(out, TE_NAME_IID, label->iid);
	} else if (plan->named) {
		if (site->category.len)
			pb_add_text(out, TE_CATEGORY, site->category);
		pb_add_text(out, TE_NAME, site->name);
	}
	if (!plan->detailed)
		return;
	if (!label)
		encoder_add_location(out, TE_LOCATION, 0, site);
	else if (has_location(site))
		pb_add(out, TE_LOCATION_IID, label->iid);
	if (site->level != LEVEL_INFO) {
		struct arg level = { .type = ARG_TEXT,
				     .text = str_from(fields_level_name(site->level)) };

		add_annotation(out, LEVEL_NOTE_IID, &level);
	}
}

static void add_track_event(struct encoder *encoder, uint32_t tag, const struct plan *plan,
			    const struct event *event)
{
	static const uint8_t types[] = {
		[EVENT_BEGIN] = TYPE_BEGIN,	  [EVENT_END] = TYPE_END,
		[EVENT_INSTANT] = TYPE_INSTANT,	  [EVENT_COUNTER] = TYPE_COUNTER,
		[EVENT_FLOW_OUT] = TYPE_FLOW_OUT, [EVENT_FLOW_IN] = TYPE_FLOW_IN,
	};
	struct buf *out = encoder->out;
	struct str args = plan->args;
	struct arg arg;
	size_t nested = pb_open(out, tag);

	pb_add(out, TE_TYPE, types[event->kind]);
	if (!plan->row->sequence->owner)
		pb_add(out, TE_TRACK, plan->row->uuid);
	add_site(out, plan, event->site);
	for (size_t i = 0; args_next(&args, &arg); i++)
		add_annotation(out, encoder->key_iids.items[i], &arg);
	if (event->kind == EVENT_COUNTER)
		pb_add(out, event->flags & EVENT_REAL ? TE_REAL_VALUE : TE_VALUE, event->id);
	for (uint32_t i = 0; i < event->flows_out_len; i++)
		pb_add(out, TE_FLOW, event->flows_out[i]);
	for (uint32_t i = 0; i < event->flows_in_len; i++)
		pb_add(out, TE_FLOW_END, event->flows_in[i]);
	pb_close(out, nested);
}

static void add_extra(struct encoder *encoder, const struct plan *plan, const struct event *event)
{
	struct buf *out = encoder->out;
	bool has_id = is_flow(event) || (event->kind == EVENT_BEGIN && is_numbered(event->track));
	bool has_level = plan->named && !plan->label;

	if (!has_id && !has_level && !plan->thread_uuid)
		return;

	size_t extra = pb_open(out, PACKET_EXTRA);
	if (has_level)
		pb_add(out, EXTRA_LEVEL, event->site->level + 1);
	if (has_id)
		pb_add(out, EXTRA_ID, event->id);
	if (plan->thread_uuid)
		pb_add(out, EXTRA_THREAD, plan->thread_uuid);
	if (is_flow(event)) {
		pb_add(out, EXTRA_DELAY_NS, event->ts_ns - plan->row->sequence->last_ns);
		add_track_event(encoder, EXTRA_FLOW, plan, event);
	}
	pb_close(out, extra);
}

static __attribute__((noinline)) void write_event(struct encoder *encoder,
						  const struct event *event)
{
	struct plan plan = make_plan(encoder, event);
	struct sequence *sequence = plan.row->sequence;
	struct buf *out = encoder->out;
	size_t packet = pb_open(out, TRACE_PACKET);

	if (!is_flow(event))
		pb_add(out, PACKET_TIMESTAMP, event->ts_ns - sequence->last_ns);
	pb_add(out, PACKET_SEQUENCE, sequence->id);
	if (!is_flow(event)) {
		sequence->last_ns = event->ts_ns;
		add_track_event(encoder, PACKET_TRACK_EVENT, &plan, event);
	}
	add_extra(encoder, &plan, event);
	pb_close(out, packet);
	sequence->events++;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct encoder *encoder = encoder_of(sink);
	uint32_t index = event->track->index;

	if (UNLIKELY(event->kind >= EVENT_SWITCH)) {
		encoder_kernel_event(encoder, event);
		return writer_done(encoder->writer);
	}

	struct row *row = LIKELY(index < encoder->rows.len && encoder->rows.items[index].sequence)
				  ? &encoder->rows.items[index]
				  : encoder_row(encoder, event->track);
	if (!row->sequence->owner)
		encoder_count_shared(encoder, row, event);
	if (!try_short(encoder, row, event))
		write_event(encoder, event);
	encoder->events++;
	return writer_done(encoder->writer);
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
	free(encoder->key_iids.items);
	intern_free(&encoder->categories);
	intern_free(&encoder->keys);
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
	encoder->writer = writer;
	encoder->out = &writer->buf;
	return &encoder->sink;
}
