/* encoder.h - the state of the Perfetto writer, shared by the write_*.c files. One thread.
 *
 * A packet sequence has a default track, a running clock and its own interned strings. An event is
 * smallest on a sequence that its track owns and whose id takes one byte. There are few of those,
 * and each must be told every name again, so they are lent to the tracks that are busy; all others
 * share one sequence and name their track in each event. */
#pragma once
#include "format/format.h"
#include "format/perfetto/intern.h"
#include "format/perfetto/schema.h"

enum {
	SHARED_SEQUENCE = 1,
	SEQUENCE_COUNT = 128,
	SAMPLE_SEQUENCE = SEQUENCE_COUNT,
	RECENT_KEY_BITS = 6,
};

/* An iid means the same on all sequences; each of them records which it has been told. */
enum table {
	TABLE_SITE, /* by the site's index; the others by iid */
	TABLE_CATEGORY,
	TABLE_KEY,
	TABLE_COUNT
};

/* The name of an argument that a sequence has been told. */
struct known_key {
	struct intern_key key;
	uint32_t iid;
};

struct sequence {
	uint8_t id;
	const struct track *owner;
	int64_t last_ns;
	uint64_t events;
	uint64_t repeated_bytes; /* in definitions that the file already had on another sequence */
	ARRAY(uint64_t) told[TABLE_COUNT];
	struct known_key recent_keys[1 << RECENT_KEY_BITS];
};

/* By a track's index. */
struct row {
	struct sequence *sequence; /* NULL until the track is described */
	uint32_t uuid;
	/* While on the shared sequence. */
	int32_t streak; /* events since `streak_ns`; negative while it may not own a sequence */
	int64_t streak_ns, last_ns;
	uint32_t counter_site; /* a counter's site is written only when it changes */
};

/* By a site's index: the fields of a TrackEvent that refer to its category, name and location.
 * The last two have the same iid. Empty until the site is first used. */
struct label {
	char fields[15];
	uint8_t len;
};

struct encoder {
	struct sink sink;
	struct writer *writer;
	struct buf *out;

	ARRAY(struct row) rows;
	ARRAY(uint32_t) process_uuids;
	uint32_t last_uuid;

	struct sequence sequences[SEQUENCE_COUNT];
	unsigned next_to_lend;
	int32_t streak_to_move; /* the events on the shared sequence that earn a track its own */

	ARRAY(struct label) labels;
	uint32_t last_site_iid;
	struct intern categories, keys;
	struct buf new_keys; /* InternedData that the packet being written must carry */
	struct buf args;

	struct kernel_encoder *kernel;
};

/* write.c */
struct sink *perfetto_new_sink(struct writer *writer);

/* write_tracks.c */
void encoder_header(struct encoder *encoder, const struct replay *replay);
void encoder_summary(struct encoder *encoder, const struct replay *replay);
/* Describes the track if that is still to do. The row moves when another track is described. */
struct row *encoder_row(struct encoder *encoder, const struct track *track);

/* write_sequences.c */
void encoder_add_clock(struct buf *out, unsigned id, int64_t time_ns);
void encoder_start_sequence(struct encoder *encoder, struct sequence *sequence, int64_t now_ns);
void encoder_set_move_cost(struct encoder *encoder, uint64_t repeated_bytes);
/* Lends the event's track a sequence, if one is idle. */
void encoder_lend(struct encoder *encoder, struct row *row, const struct event *event);
/* Defines the event's site, perhaps moving its track first. NULL means that it must go inline. */
const struct label *encoder_label(struct encoder *encoder, struct row *row,
				  const struct event *event);
uint32_t encoder_tell_key(struct encoder *encoder, struct sequence *sequence, struct str name);
void encoder_add_entry(struct buf *out, uint32_t tag, uint32_t iid, struct str text);
/* Writes nothing if the site has no place in the source. An `iid` of 0 is left out. */
char *encoder_put_location(char *at, uint32_t tag, uint32_t iid, const struct site *site);

static inline bool sequence_knows(const struct sequence *sequence, enum table table, uint32_t iid)
{
	return iid / 64 < sequence->told[table].len &&
	       sequence->told[table].items[iid / 64] >> iid % 64 & 1;
}

/* Returns the iid of an argument's name, which it adds to `new_keys` if the sequence does not know
 * it; or 0 if it must go inline. */
static inline uint32_t encoder_key(struct encoder *encoder, struct sequence *sequence,
				   struct str name)
{
	struct intern_key key = intern_key(name);
	uint64_t hash = (key.a + key.b) * 0x9e3779b97f4a7c15;
	struct known_key *known = &sequence->recent_keys[hash >> (64 - RECENT_KEY_BITS)];

	if (UNLIKELY(known->key.a != key.a || known->key.b != key.b))
		*known = (struct known_key){ key, encoder_tell_key(encoder, sequence, name) };
	return known->iid;
}

/* write_kernel.c */
void encoder_kernel_event(struct encoder *encoder, const struct event *event);
void encoder_kernel_flush(struct encoder *encoder);
void encoder_kernel_free(struct kernel_encoder *kernel); /* accepts NULL */
