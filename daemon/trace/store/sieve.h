/* sieve.h - copies the part of a chunk that one consumer wants. One thread.
 * The records are a private copy of a client's, and may be anything. */
#pragma once
#include "trace/store/store.h"

/* The events that a consumer wants. */
struct interest {
	bool is_on;
	enum level level;
	const char *categories;
	unsigned kernel_sources;
};

bool sieve_wants(const struct interest *interest, const struct name *name);

/* What one consumer makes of one process's names. */
struct sieve_judge {
	const struct interest *interest;
	ARRAY(uint8_t) verdicts; /* by id */
};

struct sieve_frame {
	uint64_t start;
	uint32_t id;
	bool is_shown;
};

/* What the records before some point leave in force. */
struct sieve_context {
	uint64_t base;
	uint32_t chain_at; /* in the input; 0 outside any chain */
};

struct sieve {
	/* Set by the caller. */
	const struct wire_slot *slot; /* the records from `taken` to `commit` are sifted */
	const char *records;
	struct source *source;
	struct sieve_judge *judge;
	/* Spans that were open before keep the verdicts that they have here. With `shows_open`, all
	 * of them are shown. */
	const struct sieve_frame *known;
	size_t known_len;
	bool shows_open;
	/* NULL for a chunk that stands alone; else the output is to follow on from this. */
	const struct sieve_context *after;

	/* The result: a chunk, whose records before `opening` only tell which spans are open. */
	struct wire_chunk chunk;
	uint32_t opening;
	struct sieve_context written;
	uint64_t shown_before,
		shown_after; /* hashes of the open spans that are shown; 0 for none */
	uint32_t depth;
	struct sieve_frame frames[WIRE_DEPTH_MAX];
	char bytes[2 * WIRE_CHUNK_SIZE + 128];
};

/* Events that do not fit in one chunk, which only a forged one can cause, are counted as lost. */
void sieve_run(struct sieve *sieve);

/* For records that only their own reader can part: all of them, with the old ones as the opening.
 */
void sieve_pass_all(struct sieve *sieve);

static inline uint32_t sieve_size(const struct sieve *sieve)
{
	return (uint32_t)sieve->chunk.commit;
}

/* Is there an event or a loss in the result? */
static inline bool sieve_has_news(const struct sieve *sieve)
{
	return sieve_size(sieve) > sieve->opening || sieve->chunk.lost;
}
