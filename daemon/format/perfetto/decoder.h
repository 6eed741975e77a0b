/* decoder.h - the state of the Perfetto reader, shared by the read_*.c files. One thread.
 * Nothing in a file is trusted, weft's own additions included. */
#pragma once
#include "base/map.h"
#include "format/format.h"
#include "format/perfetto/schema.h"

#define DIRECT_SEQUENCES 256

/* A string or message that a sequence has interned. */
struct __attribute__((packed)) entry {
	uint32_t len;
	uint8_t level; /* for the name of an event */
	char bytes[];
};

/* The site that some iids of a sequence made. Iids are dense, so a table of these hardly misses. */
struct known_site {
	const struct site *site;
	uint64_t generation;
	uint32_t name_iid, category_iid, location_iid;
};

/* Sums are unsigned because a file may make them overflow. */
struct clock {
	bool incremental;
	uint64_t unit_ns;
	uint64_t last_ns;
	uint64_t offset_ns; /* to the trace's clock */
};

struct site_places {
	size_t of[2]; /* its name, and its location */
};

struct read_sequence {
	uint64_t id;
	uint64_t generation; /* unique to this sequence since it was last cleared */
	struct buf entries;
	struct map places; /* by the tag in InternedData, and the iid: 1 + where the entry is */
	ARRAY(struct site_places) site_places; /* the same, or 0, by iid where those are dense */
	size_t entry_count;
	uint64_t default_clock_id;
	struct clock *default_clock; /* or NULL until it is looked up */
	struct node *default_node;   /* or NULL */
	struct buf event_defaults;
	/* From the descriptor that old producers send. */
	struct track *thread;
	uint64_t last_us;
};

/* What a uuid stands for. */
struct node {
	uint64_t uuid;
	bool described;
	struct str descriptor;	 /* of a track whose ancestors may yet be described */
	struct process *process; /* if it is a process's own track */
	struct track *track;	 /* NULL until it is resolved */
	/* Counters. */
	const struct site *site;
	bool incremental;
	int64_t multiplier;
	uint64_t sum, sum_generation;
};

struct packet {
	struct read_sequence *sequence;
	bool has_time;
	int64_t ts_ns;
	struct str extra; /* empty unless weft wrote the file */
};

/* What is counted and reported, but not read. */
enum skipped {
	SKIPPED_PACKET,
	SKIPPED_ZSTD,
	SKIPPED_KERNEL,
	SKIPPED_PHASE,
	SKIPPED_TYPED_ARGUMENT,
	SKIPPED_COUNT
};

struct decoder {
	struct input *input;
	int error;
	bool ours;     /* weft wrote the file ... */
	bool whole;    /* ... and its last packet has been seen */
	uint64_t part; /* files that were joined end to end each number their tracks from 1 */
	uint64_t skipped[SKIPPED_COUNT];

	struct read_sequence *direct[DIRECT_SEQUENCES];
	struct map sequences;
	uint64_t generations;
	struct known_site *known_sites;
	size_t known_mask, site_misses;
	struct map clocks;	 /* by id and, for a private clock, sequence */
	uint64_t trace_clock_id; /* 0 until the first snapshot */

	struct map nodes;
	ARRAY(struct node *) counted_nodes; /* of this part, by uuid - 1, while uuids count up */
	struct map threads;		    /* the latest, by tid */
	struct map described;		    /* the processes and threads that have a uuid */
	struct map guessed;		    /* the threads whose process is not known */
	struct map running;		    /* by CPU */
	cJSON *metadata;

	struct event blank; /* copying zeros is quicker than the code that an initialiser gets */
	struct site site;   /* the one in hand, if the trace has no room to keep it */
	struct buf args, text, block;
};

/* read.c */
bool perfetto_recognises(struct str head);
int perfetto_read(struct reader *reader, struct input *input);

static inline void decoder_add(struct decoder *decoder, const struct event *event)
{
	int r = input_add(decoder->input, event);

	if (UNLIKELY(r < 0))
		decoder->error = r;
}

static inline void decoder_malformed(struct decoder *decoder)
{
	decoder->input->repairs[REPAIR_MALFORMED]++;
}

static inline enum level packet_level(const struct packet *packet)
{
	uint64_t level = pb_get(packet->extra, EXTRA_LEVEL) - 1;

	return level <= LEVEL_COMMERCIAL ? (enum level)level : LEVEL_INFO;
}

/* read_sequences.c */
struct read_sequence *decoder_sequence(struct decoder *decoder, uint64_t id);
void decoder_clear(struct decoder *decoder, struct read_sequence *sequence);
void decoder_defaults(struct decoder *decoder, struct read_sequence *sequence, struct str defaults);
void decoder_intern(const struct packet *packet, struct str interned);
void decoder_snapshot(struct decoder *decoder, struct read_sequence *sequence, struct str snapshot);
/* Clock 0 is the sequence's default. Returns false if the clock is unknown. */
bool decoder_time(struct decoder *decoder, struct packet *packet, uint64_t clock_id, uint64_t time);
void decoder_free_sequences(struct decoder *decoder);

/* NULL if there is none. It lasts until the sequence interns more. */
static inline bool is_part_of_site(uint32_t tag)
{
	return tag == INTERNED_NAME || tag == INTERNED_LOCATION;
}

static inline const struct entry *sequence_entry(const struct read_sequence *sequence, uint32_t tag,
						 uint64_t iid)
{
	uintptr_t place = 0;

	if (is_part_of_site(tag) && iid < sequence->site_places.len)
		place = sequence->site_places.items[iid].of[tag == INTERNED_LOCATION];
	if (!place)
		place = (uintptr_t)map_get(&sequence->places, tag, iid);
	return place ? (const struct entry *)(sequence->entries.data + place - 1) : NULL;
}

static inline struct str entry_bytes(const struct entry *entry)
{
	return entry ? (struct str){ entry->bytes, entry->len } : (struct str){ 0 };
}

static inline struct str sequence_lookup(const struct read_sequence *sequence, uint32_t tag,
					 uint64_t iid)
{
	return entry_bytes(sequence_entry(sequence, tag, iid));
}

/* read_tracks.c */
struct node *decoder_node(struct decoder *decoder, uint64_t uuid);
void decoder_describe(struct decoder *decoder, const struct packet *packet, struct str descriptor);
void decoder_old_process(struct decoder *decoder, struct str descriptor);
void decoder_old_thread(struct decoder *decoder, struct read_sequence *sequence, struct str thread);
void decoder_process_tree(struct decoder *decoder, struct str tree);
/* The track for `event`, which has its kind and site. */
struct track *decoder_resolve(struct decoder *decoder, struct node *node,
			      const struct event *event);
/* `process` may be NULL, if it is not known. */
struct track *decoder_thread(struct decoder *decoder, struct process *process, int32_t tid);
void decoder_free_tracks(struct decoder *decoder);

/* read_events.c */
void decoder_track_event(struct decoder *decoder, struct packet *packet, struct str message);

/* read_legacy.c: `event` has its time, site, arguments and track, and may have been `added`. */
void decoder_legacy_event(struct decoder *decoder, struct event event, struct str legacy,
			  bool added);

/* read_values.c */
void decoder_annotation(struct decoder *decoder, const struct read_sequence *sequence,
			struct str annotation);
void decoder_metadata(struct decoder *decoder, const struct packet *packet, struct str bundle);

/* read_kernel.c */
void decoder_ftrace(struct decoder *decoder, struct str bundle);
void decoder_sample(struct decoder *decoder, const struct packet *packet, struct str sample);
