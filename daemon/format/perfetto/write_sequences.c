/* write_sequences.c - lends sequences to tracks, and tells each the strings that it needs. */
#include "format/perfetto/encoder.h"
#include "trace/registry.h"

enum {
	SAVED_BYTES = 2,     /* at least, in each event on a track's own sequence */
	START_BYTES = 48,    /* in the packet that starts a sequence */
	CREDIT_BYTES = 8192, /* that a sequence may spend before it has saved anything */
	RETRY_EVENTS = 1 << 20,
	CANDIDATES = 4,
};

void encoder_add_clock(struct buf *out, unsigned id, int64_t time_ns)
{
	size_t clock = pb_open(out, SNAPSHOT_CLOCK);

	pb_add(out, SNAPCLOCK_ID, id);
	pb_add(out, SNAPCLOCK_TIME, time_ns);
	if (id == PERFETTO_CLOCK_PRIVATE)
		pb_add(out, SNAPCLOCK_INCREMENTAL, true);
	pb_close(out, clock);
}

void encoder_add_entry(struct buf *out, uint32_t tag, uint32_t iid, struct str text)
{
	size_t entry = pb_open(out, tag);

	pb_add(out, ENTRY_IID, iid);
	pb_add_text(out, ENTRY_TEXT, text);
	pb_close(out, entry);
}

static bool has_location(const struct site *site)
{
	return site->file.len || site->line;
}

char *encoder_put_location(char *at, uint32_t tag, uint32_t iid, const struct site *site)
{
	if (!has_location(site))
		return at;

	char *location = at = pb_put(at, tag, 0);
	if (iid)
		at = pb_put(at, ENTRY_IID, iid);
	at = pb_put_text(at, LOCATION_FILE, site->file);
	return pb_put_close(location, pb_put(at, LOCATION_LINE, site->line));
}

static void add_defaults(struct encoder *encoder, const struct track *owner)
{
	struct buf *out = encoder->out;
	size_t defaults = pb_open(out, PACKET_DEFAULTS);

	pb_add(out, DEFAULTS_CLOCK, PERFETTO_CLOCK_PRIVATE);
	if (owner) {
		size_t event = pb_open(out, DEFAULTS_TRACK_EVENT);

		pb_add(out, TE_TRACK, encoder->rows.items[owner->index].uuid);
		pb_close(out, event);
	}
	pb_close(out, defaults);
}

void encoder_start_sequence(struct encoder *encoder, struct sequence *sequence, int64_t now_ns)
{
	struct buf *out = encoder->out;
	size_t packet = pb_open(out, TRACE_PACKET);

	sequence->id = sequence - encoder->sequences;
	memset(sequence->recent_keys, 0, sizeof(sequence->recent_keys));
	sequence->last_ns = now_ns;
	sequence->events = sequence->repeated_bytes = 0;
	for (int table = 0; table < TABLE_COUNT; table++)
		while (sequence->told[table].len)
			sequence->told[table].items[--sequence->told[table].len] = 0;

	pb_add(out, PACKET_SEQUENCE, sequence->id);
	pb_add(out, PACKET_FLAGS, FLAG_STATE_CLEARED);
	add_defaults(encoder, sequence->owner);

	size_t nested = pb_open(out, PACKET_CLOCK_SNAPSHOT);
	encoder_add_clock(out, PERFETTO_CLOCK_BOOTTIME, now_ns);
	encoder_add_clock(out, PERFETTO_CLOCK_PRIVATE, now_ns);
	pb_close(out, nested);

	nested = pb_open(out, PACKET_INTERNED);
	encoder_add_entry(out, INTERNED_NOTE_NAME, LEVEL_NOTE_IID, STR("level"));
	pb_close(out, nested);
	pb_close(out, packet);
}

static void take_back(struct encoder *encoder, struct sequence *sequence, int32_t streak)
{
	struct row *row = &encoder->rows.items[sequence->owner->index];

	row->sequence = &encoder->sequences[SHARED_SEQUENCE];
	row->streak = streak;
	row->last_ns = sequence->last_ns;
	sequence->owner = NULL;
}

/* A track moves once it has wasted half of what the latest move cost, since a busy thread tends to
 * stay busy. */
void encoder_set_move_cost(struct encoder *encoder, uint64_t repeated_bytes)
{
	int32_t saved_bytes = SAVED_BYTES + (encoder->last_uuid >= PB_SHORT);

	encoder->streak_to_move =
		(START_BYTES + (int32_t)MIN(repeated_bytes, CREDIT_BYTES)) / 2 / saved_bytes;
}

/* Finds a sequence that is free, or that has been silent since `since_ns`. */
static struct sequence *find_idle(struct encoder *encoder, int64_t since_ns)
{
	const unsigned first = SHARED_SEQUENCE + 1;

	for (int i = 0; i < CANDIDATES; i++) {
		struct sequence *sequence =
			&encoder->sequences[first +
					    encoder->next_to_lend++ % (SEQUENCE_COUNT - first)];

		if (sequence->owner && sequence->last_ns >= since_ns)
			continue;
		if (sequence->owner) {
			encoder_set_move_cost(encoder, sequence->repeated_bytes);
			take_back(encoder, sequence, 0);
		}
		return sequence;
	}
	return NULL;
}

void encoder_lend(struct encoder *encoder, struct row *row, const struct event *event)
{
	struct sequence *sequence = find_idle(encoder, row->streak_ns);

	row->streak = 0;
	if (sequence) {
		sequence->owner = event->track;
		row->sequence = sequence;
		encoder_start_sequence(encoder, sequence, event->ts_ns);
	}
}

/* Returns true if the sequence had not been told this entry. */
static bool tell(struct sequence *sequence, enum table table, uint32_t iid)
{
	if (sequence_knows(sequence, table, iid))
		return false;
	*ARRAY_AT(sequence->told[table], iid / 64) |= UINT64_C(1) << iid % 64;
	return true;
}

static void define_site(struct buf *out, struct sequence *sequence, const struct label *label,
			const struct site *site)
{
	struct str fields = { label->fields, label->len };
	uint32_t iid = pb_get(fields, TE_NAME_IID), category_iid = pb_get(fields, TE_CATEGORY_IID);
	size_t packet = pb_open(out, TRACE_PACKET);

	pb_add(out, PACKET_SEQUENCE, sequence->id);

	size_t nested = pb_open(out, PACKET_INTERNED);
	if (category_iid && tell(sequence, TABLE_CATEGORY, category_iid))
		encoder_add_entry(out, INTERNED_CATEGORY, category_iid, site->category);
	encoder_add_entry(out, INTERNED_NAME, iid, site->name);

	char *room = buf_reserve(out, (size_t)4 * PB_FIELD_MAX + PB_TEXT_GROWTH * site->file.len);
	out->len += encoder_put_location(room, INTERNED_LOCATION, iid, site) - room;
	pb_close(out, nested);
	if (site->level != LEVEL_INFO) {
		nested = pb_open(out, PACKET_EXTRA);
		pb_add(out, EXTRA_LEVEL, site->level + 1);
		pb_close(out, nested);
	}
	pb_close(out, packet);
}

/* With very many names, repeating them to each track's sequence costs more than it saves. */
static bool is_wasteful(const struct sequence *sequence, int64_t now_ns)
{
	return sequence->owner && now_ns != sequence->last_ns &&
	       sequence->repeated_bytes > CREDIT_BYTES + SAVED_BYTES * sequence->events;
}

/* Returns false if the table of categories is full. */
static bool make_label(struct encoder *encoder, struct label *label, const struct site *site)
{
	_Static_assert(SITES_MAX < 1 << 28 && INTERN_MAX < 1 << 21, "the fields fit a label");
	char *at = label->fields;

	if (site->category.len) {
		uint32_t category_iid = intern_number(&encoder->categories, site->category);

		if (!category_iid)
			return false;
		at = pb_put(at, TE_CATEGORY_IID, category_iid);
	}
	at = pb_put(at, TE_NAME_IID, ++encoder->last_site_iid);
	if (has_location(site))
		at = pb_put(at, TE_LOCATION_IID, encoder->last_site_iid);
	label->len = at - label->fields;
	return true;
}

const struct label *encoder_label(struct encoder *encoder, struct row *row,
				  const struct event *event)
{
	const struct site *site = event->site;

	if (!site->index)
		return NULL;

	struct label *label = ARRAY_AT(encoder->labels, site->index);
	bool repeated = label->len;
	if (!repeated && !make_label(encoder, label, site))
		return NULL;
	if (is_wasteful(row->sequence, event->ts_ns))
		take_back(encoder, row->sequence, -RETRY_EVENTS);

	size_t before = encoder->out->len;
	if (tell(row->sequence, TABLE_SITE, site->index))
		define_site(encoder->out, row->sequence, label, site);
	if (repeated)
		row->sequence->repeated_bytes += encoder->out->len - before;
	return label;
}

uint32_t encoder_tell_key(struct encoder *encoder, struct sequence *sequence, struct str name)
{
	uint32_t number = intern_number(&encoder->keys, name);
	uint32_t iid = number ? LEVEL_NOTE_IID + number : 0;
	size_t before = encoder->new_keys.len;

	if (iid && tell(sequence, TABLE_KEY, iid))
		encoder_add_entry(&encoder->new_keys, INTERNED_NOTE_NAME, iid, name);
	sequence->repeated_bytes += encoder->new_keys.len - before;
	return iid;
}
