/* write_sequences.c - lends sequences to tracks, and tells each the strings that it needs. */
#include "format/perfetto/encoder.h"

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

void encoder_add_location(struct buf *out, uint32_t tag, uint32_t iid, const struct site *site)
{
	if (!site->file.len && !site->line)
		return;

	size_t location = pb_open(out, tag);
	if (iid)
		pb_add(out, ENTRY_IID, iid);
	pb_add_text(out, LOCATION_FILE, site->file);
	pb_add(out, LOCATION_LINE, site->line);
	pb_close(out, location);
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
			encoder->move_bytes = MIN(sequence->repeated_bytes, CREDIT_BYTES);
			take_back(encoder, sequence, 0);
		}
		return sequence;
	}
	return NULL;
}

/* A track moves once it has wasted half of what a move costs, since a busy thread tends to stay
 * busy; but never between two events of one time, because newer versions of Perfetto keep the order
 * of ties only within a sequence. */
void encoder_count_shared(struct encoder *encoder, struct row *row, const struct event *event)
{
	bool tie = row->last_ns == event->ts_ns;
	int32_t saved_bytes = SAVED_BYTES + (row->uuid >= PB_SHORT);

	row->last_ns = event->ts_ns;
	if (row->streak++ == 0)
		row->streak_ns = event->ts_ns;
	if (tie || row->streak < (int32_t)(START_BYTES + encoder->move_bytes) / 2 / saved_bytes)
		return;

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
			const struct site *site, bool located)
{
	size_t packet = pb_open(out, TRACE_PACKET);

	pb_add(out, PACKET_SEQUENCE, sequence->id);

	size_t nested = pb_open(out, PACKET_INTERNED);
	if (label->category_iid && tell(sequence, TABLE_CATEGORY, label->category_iid))
		encoder_add_entry(out, INTERNED_CATEGORY, label->category_iid, site->category);
	if (tell(sequence, TABLE_SITE, label->iid))
		encoder_add_entry(out, INTERNED_NAME, label->iid, site->name);
	if (located && tell(sequence, TABLE_LOCATION, label->iid))
		encoder_add_location(out, INTERNED_LOCATION, label->iid, site);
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

static bool is_defined(const struct sequence *sequence, const struct label *label, bool located)
{
	return sequence_knows(sequence, located ? TABLE_LOCATION : TABLE_SITE, label->iid);
}

const struct label *encoder_label(struct encoder *encoder, struct row *row,
				  const struct event *event, bool shown)
{
	const struct site *site = event->site;

	if (!site->index)
		return NULL;

	struct label *label = ARRAY_AT(encoder->labels, site->index);
	bool repeated = label->iid;
	if (!repeated) {
		label->category_iid = site->category.len
					      ? intern_number(&encoder->categories, site->category)
					      : 0;
		if (site->category.len && !label->category_iid)
			return NULL;
		label->iid = ++encoder->last_site_iid;
	}
	if (is_defined(row->sequence, label, shown))
		return label;
	if (is_wasteful(row->sequence, event->ts_ns))
		take_back(encoder, row->sequence, -RETRY_EVENTS);

	size_t before = encoder->out->len;
	if (!is_defined(row->sequence, label, shown))
		define_site(encoder->out, row->sequence, label, site, shown || !repeated);
	if (repeated)
		row->sequence->repeated_bytes += encoder->out->len - before;
	return label;
}

uint32_t encoder_key(struct encoder *encoder, struct sequence *sequence, struct str key)
{
	uint32_t number = intern_number(&encoder->keys, key);
	uint32_t iid = number ? LEVEL_NOTE_IID + number : 0;

	if (iid && tell(sequence, TABLE_KEY, iid)) {
		struct buf *out = encoder->out;
		size_t packet = pb_open(out, TRACE_PACKET);

		pb_add(out, PACKET_SEQUENCE, sequence->id);

		size_t interned = pb_open(out, PACKET_INTERNED);
		encoder_add_entry(out, INTERNED_NOTE_NAME, iid, key);
		pb_close(out, interned);
		pb_close(out, packet);
		sequence->repeated_bytes += out->len - packet;
	}
	return iid;
}
