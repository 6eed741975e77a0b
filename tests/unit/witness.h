/* witness.h - a sink that checks all that event.h promises a sink, and keeps what it saw. */
#pragma once
#include "trace/replay/replay.h"
#include "unit.h"

/* A span, instant, counter or kernel event, in the order of their starts. */
struct sighting {
	enum event_kind kind;
	struct track *track, *other, *ender;
	char name[32];
	int64_t ts_ns, dur_ns;
	uint64_t id;
	unsigned flags, depth;
	uint64_t args_hash;
	uint64_t leaving, reaching; /* sums over the arrows that were announced and not seen */
};

/* Between two sightings. */
struct link {
	size_t from, to;
	int64_t out_ns, in_ns;
};

struct witness {
	struct sink sink;
	struct replay result;
	ARRAY(struct sighting) seen;
	ARRAY(struct link) links; /* in the order of their heads */
	ARRAY(struct link) tails; /* by arrow */
	ARRAY(struct witness_track) tracks;
	int64_t now_ns;
	uint64_t events;
	struct buf text;
};

/* `filter` may be NULL. Start with a zeroed witness; what an earlier call saw is dropped. */
void witness_replay(struct witness *witness, struct trace *trace, const struct filter *filter,
		    bool foresight);
/* Lends "a:10-20 b:12 a>b": spans, other events, arrows. A track but thread 1 follows an '@'. */
const char *witness_text(struct witness *witness);
void witness_free(struct witness *witness);
