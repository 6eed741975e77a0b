/* decoder.h - the state of a stream of chunks, shared by its two files. One thread.
 *
 *   chunks.c  decodes the records within a chunk
 *   seams.c   goes from chunk to chunk, and works out which spans are open there */
#pragma once
#include "trace/decode/points.h"
#include "trace/stored.h"

/* A span is known again, in a later chunk, by these two. */
struct open_span {
	uint64_t start;
	uint32_t id;
	uint16_t at, chain_at; /* in the current chunk: its record, and its WIRE_CHAIN or 0 */
};

/* What is due between one chunk's last record and the next one's first. */
struct seam {
	uint32_t keep;	  /* the open spans from this depth on ended in a gap */
	uint32_t carried; /* the next chunk has this many open */
	uint64_t lost;	  /* events, in the gap */
	int64_t lost_until_ns;
	bool gap_open;
	bool thread_ended;
};

struct decoder {
	struct stored *head;
	const char *bytes;
	uint32_t at, size;
	uint64_t base;
	struct clock_line line;
	int64_t last_ns;
	/* Two words can be read before this, and the last event set only what a plain span does. */
	uint32_t plain_end;
	uint32_t id_limit; /* these two are the pool's */
	const struct site **span_sites;
	bool in_seam;
	struct seam seam;
	uint16_t chain_at;
	struct chain chain, span_chain;
	struct point_scratch scratch;
	uint64_t *repairs;
	size_t next_place;
	uint32_t depth;
	ARRAY(struct open_span) open; /* `len` is the greatest depth so far */
	ARRAY(struct open_span) carried;
	ARRAY(struct open_span) unended; /* those of the last chunk's end, if the input is cut */
};

struct chunk_stream {
	struct stream stream;
	struct chunk_pool *pool;
	struct track *thread;
	struct chunk_place *places;
	size_t count;
	bool timed;
	struct decoder *decoder; /* while it is open */
};

/* seams.c */
/* Leaves the current chunk, if any, and works out what lies between it and the next. */
int seam_start(struct chunk_stream *self, struct decoder *decoder);
/* Returns false once the seam has nothing more. */
bool seam_next(struct chunk_stream *self, struct decoder *decoder, struct event *event);
/* Fills `unended`, before the first seam. */
int seam_find_unended(struct chunk_stream *self, struct decoder *decoder);
/* Opens a span whose record has been read. Returns the flags of its begin. */
unsigned seam_push(struct decoder *decoder, uint32_t id, uint64_t start);

static inline int64_t to_ns(struct chunk_stream *self, struct decoder *decoder, uint64_t ticks)
{
	if (UNLIKELY(!clock_covers(&decoder->line, ticks)))
		decoder->line =
			clock_line(&self->pool->file->clock, decoder->head->chunk.wire.clock_era,
				   self->pool->monotonic_offset_ns, ticks);
	return clock_convert(&decoder->line, ticks);
}

static inline struct wire_view record_at(const struct decoder *decoder, uint32_t at)
{
	struct wire_view view = { 0 };

	wire_read(decoder->bytes + at, decoder->size - at, &view);
	return view;
}

static inline const struct chain *chain_at(const struct decoder *decoder, uint16_t at,
					   struct chain *chain)
{
	_Static_assert(sizeof(*chain) == WIRE_CHAIN_SIZE, "it is copied from the record");
	const char *bytes = at ? record_at(decoder, at).args : NULL;

	return bytes ? memcpy(chain, bytes, sizeof(*chain)) : NULL;
}

static inline bool in_remnant(const struct decoder *decoder)
{
	return decoder->head->chunk.wire.sequence == STORED_REMNANT;
}

/* Applies a record that changes how later ones are read. Returns false for any other. */
static inline bool apply_context(struct decoder *decoder, const struct wire_view *view, uint32_t at)
{
	if (view->type == WIRE_TIME) {
		decoder->base = view->value;
	} else if (view->type == WIRE_CHAIN) {
		decoder->chain_at = view->args_len == WIRE_CHAIN_SIZE ? at : 0;
		chain_at(decoder, decoder->chain_at, &decoder->chain);
	}
	return view->type == WIRE_TIME || view->type == WIRE_CHAIN;
}

static inline void describe(struct chunk_stream *self, struct name *name,
			    const struct wire_view *view, struct event *event)
{
	if (!points_describe(self->pool, name, view, &self->decoder->scratch, event))
		self->decoder->repairs[REPAIR_MALFORMED]++;
}
