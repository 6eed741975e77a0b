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
};

/* An iid means the same on all sequences; each of them records which it has been told. */
enum table {
	TABLE_SITE,
	TABLE_LOCATION,
	TABLE_CATEGORY,
	TABLE_KEY,
	TABLE_COUNT
};

struct sequence {
	uint8_t id;
	const struct track *owner;
	int64_t last_ns;
	uint64_t events;
	uint64_t repeated_bytes; /* in definitions that the file already had on another sequence */
	ARRAY(uint64_t) told[TABLE_COUNT];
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

/* By a site's index. */
struct label {
	uint32_t iid; /* of its name and its source location; 0 until it is first used */
	uint32_t category_iid;
	bool detailed; /* its place and level have been shown, or it has none */
};

struct encoder {
	struct sink sink;
	struct writer *writer;
	struct buf *out;
	uint64_t events;

	ARRAY(struct row) rows;
	ARRAY(uint32_t) process_uuids;
	uint32_t last_uuid;

	struct sequence sequences[SEQUENCE_COUNT];
	unsigned next_to_lend;
	uint64_t move_bytes; /* what a track lately paid in repeated definitions */

	ARRAY(struct label) labels;
	uint32_t last_site_iid;
	struct intern categories, keys;
	ARRAY(uint32_t) key_iids; /* of the arguments of the event being written */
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
/* Counts an event of a track that has no sequence of its own, and perhaps lends it one. */
void encoder_count_shared(struct encoder *encoder, struct row *row, const struct event *event);
/* Defines the event's site, perhaps moving its track first. NULL means that it must go inline.
 * Its source location is defined the first time in the file, and wherever it is to be `shown`. */
const struct label *encoder_label(struct encoder *encoder, struct row *row,
				  const struct event *event, bool shown);
/* Defines the name of an argument and returns its iid, or 0 if it must go inline. */
uint32_t encoder_key(struct encoder *encoder, struct sequence *sequence, struct str key);
void encoder_add_entry(struct buf *out, uint32_t tag, uint32_t iid, struct str text);
void encoder_add_location(struct buf *out, uint32_t tag, uint32_t iid, const struct site *site);

static inline bool sequence_knows(const struct sequence *sequence, enum table table, uint32_t iid)
{
	return iid / 64 < sequence->told[table].len &&
	       sequence->told[table].items[iid / 64] >> iid % 64 & 1;
}

/* write_kernel.c */
void encoder_kernel_event(struct encoder *encoder, const struct event *event);
void encoder_kernel_flush(struct encoder *encoder);
void encoder_kernel_free(struct kernel_encoder *kernel); /* accepts NULL */
