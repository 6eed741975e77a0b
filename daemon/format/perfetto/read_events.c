/* read_events.c - track events. */
#include "base/units.h"
#include "format/perfetto/decoder.h"
#include "trace/fields.h"

#define KNOWN_SITES_MAX ((size_t)1 << 17)

/* The fields of one TrackEvent that are not used as soon as they are met. */
struct fields {
	uint64_t type;
	uint64_t name_iid, category_iid, location_iid;
	struct node *node;
	struct pb_field value;
	struct str legacy;
	bool spelled; /* part of its site is inline, or it has several categories */
	bool has_flows, has_extra_counters;
};

static void read_rare_field(struct decoder *decoder, struct packet *packet, struct fields *fields,
			    const struct pb_field *field)
{
	struct read_sequence *sequence = packet->sequence;

	switch (field->tag) {
	case TE_ANNOTATION:
		return decoder_annotation(decoder, sequence, pb_str(field));
	case TE_VALUE:
	case TE_REAL_VALUE:
		fields->value = *field;
		break;
	case TE_LEGACY:
		fields->legacy = pb_str(field);
		if (!fields->name_iid)
			fields->name_iid = pb_get(fields->legacy, LEGACY_NAME_IID);
		break;
	case TE_CATEGORY_IID:
	case TE_CATEGORY_IIDS:
	case TE_CATEGORY:
	case TE_NAME:
	case TE_LOCATION:
		fields->spelled = true;
		break;
	case TE_FLOW:
	case TE_FLOW_END:
	case TE_OLD_FLOW:
	case TE_OLD_FLOW_END:
		fields->has_flows = !decoder->ours;
		break;
	case TE_EXTRA_VALUE:
	case TE_EXTRA_REAL_VALUE:
		fields->has_extra_counters = true;
		break;
	case TE_DELTA_US:
		sequence->last_us += field->value;
		/* fall through */
	case TE_ABSOLUTE_US:
		packet->ts_ns = (int64_t)(NS_PER_US * (field->tag == TE_DELTA_US ? sequence->last_us
										 : field->value));
		packet->has_time = true;
		break;
	default:
		decoder->skipped[SKIPPED_TYPED_ARGUMENT] += (field->tag & 7) == PB_BYTES;
	}
}

static inline bool read_fields(struct decoder *decoder, struct packet *packet,
			       struct fields *fields, struct str message)
{
	struct pb pb = pb_over(message);

	for (struct pb_field field; pb_next(&pb, &field);) {
		if (field.tag == TE_TYPE)
			fields->type = field.value;
		else if (field.tag == TE_NAME_IID)
			fields->name_iid = field.value;
		else if (field.tag == TE_CATEGORY_IID && !fields->category_iid)
			fields->category_iid = field.value;
		else if (field.tag == TE_LOCATION_IID)
			fields->location_iid = field.value;
		else if (field.tag == TE_TRACK)
			fields->node = decoder_node(decoder, field.value);
		else
			read_rare_field(decoder, packet, fields,
					&(struct pb_field){ field.tag, field.value, field.bytes });
	}
	return !pb.broken;
}

static void add_category(struct buf *list, struct str category)
{
	if (list->len)
		buf_add(list, ",", 1);
	buf_add(list, category.text, category.len);
}

static struct str join_categories(struct decoder *decoder, const struct read_sequence *sequence,
				  struct str message)
{
	struct buf *list = &decoder->text;

	list->len = 0;
	pb_for_each (field, message) {
		struct pb packed = pb_over(pb_str(&field));
		uint64_t iid = field.value;

		if (field.tag == TE_CATEGORY)
			add_category(list, pb_str(&field));
		if (field.tag == TE_CATEGORY_IID)
			add_category(list, sequence_lookup(sequence, INTERNED_CATEGORY, iid));
		while (field.tag == TE_CATEGORY_IIDS && pb_varint(&packed, &iid))
			add_category(list, sequence_lookup(sequence, INTERNED_CATEGORY, iid));
	}
	return buf_str(list);
}

static const struct site *make_site(struct decoder *decoder, const struct packet *packet,
				    const struct fields *fields, struct str message)
{
	const struct read_sequence *sequence = packet->sequence;
	const struct entry *name = sequence_entry(sequence, INTERNED_NAME, fields->name_iid);
	const struct entry *place =
		sequence_entry(sequence, INTERNED_LOCATION, fields->location_iid);
	struct str location = place ? entry_bytes(place) : pb_get_str(message, TE_LOCATION);

	if (fields->name_iid && !name)
		decoder_malformed(decoder);
	decoder->site = (struct site){
		.name = name ? entry_bytes(name) : pb_get_str(message, TE_NAME),
		.category = join_categories(decoder, sequence, message),
		.level = name ? (enum level)name->level : packet_level(packet),
		.file = pb_get_str(location, LOCATION_FILE),
		.line = pb_get(location, LOCATION_LINE),
	};
	return trace_site(decoder->input->trace, &decoder->site);
}

static inline struct known_site *known_slot(const struct decoder *decoder, uint64_t generation,
					    uint64_t name_iid)
{
	return &decoder->known_sites[(name_iid + generation * 1021) & decoder->known_mask];
}

static void remember_site(struct decoder *decoder, struct known_site known)
{
	size_t slots = decoder->known_mask + 1;

	if (++decoder->site_misses > slots / 4 && slots < KNOWN_SITES_MAX) {
		slots = MIN(16 * slots, KNOWN_SITES_MAX);
		free(decoder->known_sites);
		decoder->known_sites = mem_zero(slots * sizeof(known));
		decoder->known_mask = slots - 1;
	}
	*known_slot(decoder, known.generation, known.name_iid) = known;
}

static inline const struct site *find_site(struct decoder *decoder, const struct packet *packet,
					   const struct fields *fields, struct str message)
{
	uint64_t generation = packet->sequence->generation;
	const struct known_site *known = known_slot(decoder, generation, fields->name_iid);

	if (LIKELY(!fields->spelled && known->generation == generation &&
		   known->name_iid == fields->name_iid &&
		   known->category_iid == fields->category_iid &&
		   known->location_iid == fields->location_iid))
		return known->site;

	uint64_t malformed = decoder->input->repairs[REPAIR_MALFORMED];
	const struct site *site = make_site(decoder, packet, fields, message);
	if (site->index && !fields->spelled &&
	    malformed == decoder->input->repairs[REPAIR_MALFORMED] &&
	    (fields->name_iid | fields->category_iid | fields->location_iid) <= UINT32_MAX)
		remember_site(decoder,
			      (struct known_site){ site, generation, fields->name_iid,
						   fields->category_iid, fields->location_iid });
	return site;
}

/* `event` has its time, and perhaps a site and arguments. */
static void add_counter(struct decoder *decoder, const struct read_sequence *sequence,
			struct node *node, struct event *event, const struct pb_field *value)
{
	event->kind = EVENT_COUNTER;
	event->track = decoder_resolve(decoder, node, event);
	if (event->track->kind != TRACK_COUNTER || !value->tag)
		return decoder_malformed(decoder);
	if (!event->site)
		event->site = node->site;
	else if (event->site->index)
		node->site = event->site;
	event->id = value->value;
	event->flags = (value->tag & 7) == PB_FIXED64 ? EVENT_REAL : 0;
	if (event->flags && node->multiplier)
		event->real *= (double)node->multiplier;
	else if (node->multiplier)
		event->id *= node->multiplier;
	if (node->incremental) {
		struct event sum = { .id = node->sum_generation == sequence->generation ? node->sum
											: 0 };

		if (event->flags)
			event->real += sum.real;
		else
			event->id += sum.id;
		node->sum = event->id;
		node->sum_generation = sequence->generation;
	}
	decoder_add(decoder, event);
}

static void add_extra_counters(struct decoder *decoder, const struct packet *packet,
			       struct str message, uint32_t track_tag, uint32_t value_tag)
{
	bool own_tracks = pb_find(message, track_tag).tag;
	struct pb tracks =
		pb_over(own_tracks ? message : buf_str(&packet->sequence->event_defaults));
	struct pb values = pb_over(message);
	struct pb_field track;
	struct pb_field value;

	while (pb_next_tagged(&values, value_tag, &value)) {
		if (!pb_next_tagged(&tracks, track_tag, &track))
			return decoder_malformed(decoder);
		add_counter(decoder, packet->sequence, decoder_node(decoder, track.value),
			    &(struct event){ .ts_ns = packet->ts_ns }, &value);
	}
}

static void add_flows(struct decoder *decoder, const struct event *event, struct str message)
{
	pb_for_each (field, message) {
		bool last = field.tag == TE_FLOW_END || field.tag == TE_OLD_FLOW_END;

		if (last || field.tag == TE_FLOW || field.tag == TE_OLD_FLOW)
			decoder_add(decoder, &(struct event){
						     .kind = last ? EVENT_FLOW_IN : EVENT_FLOW_STEP,
						     .flags = last ? EVENT_CLOSES_FLOW : 0,
						     .ts_ns = event->ts_ns,
						     .track = event->track,
						     .site = event->site,
						     .key = decoder->part,
						     .id = field.value,
					     });
	}
}

static void restore_ids(struct decoder *decoder, struct event *event, struct str extra)
{
	pb_for_each (field, extra) {
		if (field.tag == EXTRA_ID)
			event->id = field.value;
		else if (field.tag == EXTRA_THREAD && field.value)
			event->other = decoder_node(decoder, field.value)->track;
	}
	if (event->kind == EVENT_FLOW_OUT || event->kind == EVENT_FLOW_IN) {
		event->key = decoder->part;
		event->flags |= event->kind == EVENT_FLOW_IN ? EVENT_CLOSES_FLOW : 0;
	}
}

static bool set_kind(struct event *event, uint64_t type)
{
	event->kind = type == TYPE_BEGIN      ? EVENT_BEGIN
		      : type == TYPE_END      ? EVENT_END
		      : type == TYPE_FLOW_OUT ? EVENT_FLOW_OUT
		      : type == TYPE_FLOW_IN  ? EVENT_FLOW_IN
					      : EVENT_INSTANT;
	return event->kind != EVENT_INSTANT || type == TYPE_INSTANT;
}

static inline struct track *find_track(struct decoder *decoder, const struct packet *packet,
				       struct node *node, const struct event *event)
{
	if (LIKELY(node && node->track && !node->process && node->uuid))
		return node->track;
	if (!node && packet->sequence->thread)
		return packet->sequence->thread;
	return decoder_resolve(decoder, node ? node : decoder_node(decoder, 0), event);
}

static inline void add_slice_event(struct decoder *decoder, const struct packet *packet,
				   const struct fields *fields, struct event *event,
				   struct str message)
{
	bool typed = set_kind(event, fields->type);

	if (!typed && !fields->legacy.len) {
		decoder->skipped[SKIPPED_PHASE] += !fields->has_extra_counters;
		return;
	}
	if (!typed)
		event->kind = EVENT_BEGIN;
	event->track = find_track(decoder, packet, fields->node, event);
	if (event->track->kind == TRACK_COUNTER)
		return decoder_malformed(decoder);
	if (packet->extra.len)
		restore_ids(decoder, event, packet->extra);
	if (fields->has_flows && event->kind == EVENT_END)
		add_flows(decoder, event, message);
	if (typed)
		decoder_add(decoder, event);
	if (fields->legacy.len)
		decoder_legacy_event(decoder, *event, fields->legacy, typed);
	if (fields->has_flows && event->kind != EVENT_END)
		add_flows(decoder, event, message);
}

void decoder_track_event(struct decoder *decoder, struct packet *packet, struct str message)
{
	struct fields fields = { .node = packet->sequence->default_node };
	struct event event = decoder->blank;
	struct chain chain;

	decoder->args.len = 0;
	if (!read_fields(decoder, packet, &fields, message) || !packet->has_time)
		return decoder_malformed(decoder);
	event.ts_ns = packet->ts_ns;
	if (fields.type != TYPE_END && (fields.name_iid || fields.spelled))
		event.site = find_site(decoder, packet, &fields, message);
	if (decoder->args.len) {
		event.flags = fields_from_args(&decoder->args, &chain);
		event.chain = chain.high || chain.low ? &chain : NULL;
		event.args = buf_str(&decoder->args);
	}
	if (fields.type != TYPE_COUNTER)
		add_slice_event(decoder, packet, &fields, &event, message);
	else if (fields.node)
		add_counter(decoder, packet->sequence, fields.node, &event, &fields.value);
	else
		decoder_malformed(decoder);
	if (fields.has_extra_counters) {
		add_extra_counters(decoder, packet, message, TE_EXTRA_TRACK, TE_EXTRA_VALUE);
		add_extra_counters(decoder, packet, message, TE_EXTRA_REAL_TRACK,
				   TE_EXTRA_REAL_VALUE);
	}
}
