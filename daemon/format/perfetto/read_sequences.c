/* read_sequences.c - what packets inherit from their sequence: defaults, strings and clocks. */
#include "format/perfetto/decoder.h"

struct read_sequence *decoder_sequence(struct decoder *decoder, uint64_t id)
{
	struct read_sequence *sequence = map_get(&decoder->sequences, id, 0);

	if (sequence)
		return sequence;
	sequence = MEM_NEW(struct read_sequence);
	sequence->id = id;
	sequence->generation = ++decoder->generations;
	map_put(&decoder->sequences, id, 0, sequence);
	if (id < DIRECT_SEQUENCES)
		decoder->direct[id] = sequence;
	return sequence;
}

static void free_values(struct map *map)
{
	map_for_each (entry, map)
		free(entry->value);
	map_free(map);
}

void decoder_clear(struct decoder *decoder, struct read_sequence *sequence)
{
	map_free(&sequence->places);
	free(sequence->site_places.items);
	memset(&sequence->site_places, 0, sizeof(sequence->site_places));
	sequence->entries.len = sequence->entry_count = 0;
	decoder_defaults(decoder, sequence, (struct str){ 0 });
	sequence->generation = ++decoder->generations;
}

void decoder_defaults(struct decoder *decoder, struct read_sequence *sequence, struct str defaults)
{
	struct str event = pb_get_str(defaults, DEFAULTS_TRACK_EVENT);
	struct pb_field track = pb_find(event, TE_TRACK);

	sequence->default_clock_id = pb_get(defaults, DEFAULTS_CLOCK);
	sequence->default_clock = NULL;
	sequence->default_node = track.tag ? decoder_node(decoder, track.value) : NULL;
	sequence->event_defaults.len = 0;
	buf_add(&sequence->event_defaults, event.text, event.len);
}

static void intern(const struct packet *packet, uint32_t tag, struct str message, bool is_text)
{
	struct read_sequence *sequence = packet->sequence;
	uint64_t iid = pb_get(message, ENTRY_IID);
	struct str bytes = is_text ? pb_get_str(message, ENTRY_TEXT) : message;
	struct entry entry = { bytes.len, packet_level(packet) };

	if (sequence_entry(sequence, tag, iid))
		return;
	sequence->entry_count++;
	if (is_part_of_site(tag) && iid <= 2 * sequence->entry_count)
		ARRAY_AT(sequence->site_places, iid)->of[tag == INTERNED_LOCATION] =
			sequence->entries.len + 1;
	else
		map_put(&sequence->places, tag, iid, (void *)(sequence->entries.len + 1));
	buf_add(&sequence->entries, &entry, sizeof(entry));
	buf_add(&sequence->entries, bytes.text, bytes.len);
}

void decoder_intern(const struct packet *packet, struct str interned)
{
	pb_for_each (field, interned) {
		switch (field.tag) {
		case INTERNED_CATEGORY:
		case INTERNED_NAME:
		case INTERNED_NOTE_NAME:
		case INTERNED_NOTE_TEXT:
		case INTERNED_FUNCTION:
		case INTERNED_PATH:
			intern(packet, field.tag, pb_str(&field), true);
			break;
		case INTERNED_LOCATION:
		case INTERNED_FRAME:
		case INTERNED_STACK:
		case INTERNED_MAPPING:
			intern(packet, field.tag, pb_str(&field), false);
			break;
		default:
			break;
		}
	}
}

static bool is_private(uint64_t clock_id)
{
	return clock_id >= PERFETTO_CLOCK_PRIVATE && clock_id < PERFETTO_CLOCK_PRIVATE_END;
}

static struct clock *find_clock(struct decoder *decoder, const struct read_sequence *sequence,
				uint64_t id)
{
	return map_get(&decoder->clocks, id, is_private(id) ? sequence->id : 0);
}

static uint64_t unit_of(struct str clock)
{
	uint64_t unit_ns = pb_get(clock, SNAPCLOCK_UNIT_NS);

	return unit_ns ? unit_ns : 1;
}

/* The moment of a snapshot on the trace's clock: its own reading, or else that of a clock which an
 * earlier snapshot tied to it, or else that of any clock that the host shares. */
static uint64_t snapshot_time(struct decoder *decoder, struct read_sequence *sequence,
			      struct str snapshot)
{
	uint64_t best_ns = 0;
	int best_rank = 0;

	pb_for_each (field, snapshot) {
		uint64_t id = pb_get(pb_str(&field), SNAPCLOCK_ID);
		const struct clock *clock =
			is_private(id) ? NULL : find_clock(decoder, sequence, id);
		int rank = id == decoder->trace_clock_id ? 4 : clock ? 3 : is_private(id) ? 1 : 2;

		if (field.tag == SNAPSHOT_CLOCK && rank > best_rank) {
			best_rank = rank;
			best_ns = pb_get(pb_str(&field), SNAPCLOCK_TIME) * unit_of(pb_str(&field)) +
				  (clock ? clock->offset_ns : 0);
		}
	}
	return best_ns;
}

static void set_clock(struct decoder *decoder, struct read_sequence *sequence, struct str reading,
		      uint64_t now_ns)
{
	uint64_t id = pb_get(reading, SNAPCLOCK_ID);
	struct clock *clock = find_clock(decoder, sequence, id);
	struct input *input = decoder->input;

	if (!clock) {
		clock = MEM_NEW(struct clock);
		map_put(&decoder->clocks, id, is_private(id) ? sequence->id : 0, clock);
	}
	clock->incremental = pb_get(reading, SNAPCLOCK_INCREMENTAL);
	clock->unit_ns = unit_of(reading);
	clock->last_ns = pb_get(reading, SNAPCLOCK_TIME) * clock->unit_ns;
	clock->offset_ns = now_ns - clock->last_ns;
	if (id == PERFETTO_CLOCK_REALTIME && !input->has_wall_clock) {
		input->has_wall_clock = true;
		input->wall_offset_ns = (int64_t)-clock->offset_ns;
	}
}

void decoder_snapshot(struct decoder *decoder, struct read_sequence *sequence, struct str snapshot)
{
	if (!decoder->trace_clock_id)
		decoder->trace_clock_id = pb_get(snapshot, SNAPSHOT_PRIMARY);
	if (!decoder->trace_clock_id)
		decoder->trace_clock_id = PERFETTO_CLOCK_BOOTTIME;

	uint64_t now_ns = snapshot_time(decoder, sequence, snapshot);
	pb_for_each (field, snapshot)
		if (field.tag == SNAPSHOT_CLOCK)
			set_clock(decoder, sequence, pb_str(&field), now_ns);
}

bool decoder_time(struct decoder *decoder, struct packet *packet, uint64_t clock_id, uint64_t time)
{
	struct read_sequence *sequence = packet->sequence;
	uint64_t id = clock_id ? clock_id : sequence->default_clock_id;

	if (!sequence->default_clock && sequence->default_clock_id)
		sequence->default_clock = find_clock(decoder, sequence, sequence->default_clock_id);

	struct clock *clock =
		clock_id ? find_clock(decoder, sequence, clock_id) : sequence->default_clock;
	if (!clock) {
		packet->ts_ns = (int64_t)time;
		return !is_private(id);
	}
	clock->last_ns = time * clock->unit_ns + (clock->incremental ? clock->last_ns : 0);
	packet->ts_ns = (int64_t)(clock->last_ns + clock->offset_ns);
	return true;
}

void decoder_free_sequences(struct decoder *decoder)
{
	map_for_each (entry, &decoder->sequences) {
		struct read_sequence *sequence = entry->value;

		map_free(&sequence->places);
		free(sequence->site_places.items);
		buf_free(&sequence->entries);
		buf_free(&sequence->event_defaults);
	}
	free_values(&decoder->sequences);
	free_values(&decoder->clocks);
}
