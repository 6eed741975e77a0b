#include "trace/decode/chunks.h"

#include <unistd.h>

#include "base/file.h"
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
	bool in_seam, dirty; /* `dirty`: the last event set more fields than a plain span does */
	struct seam seam;
	uint16_t chain_at;
	struct chain chain, span_chain;
	struct point_scratch scratch;
	uint64_t *repairs;
	size_t next_place;
	uint32_t depth;
	ARRAY(struct open_span) open, carried;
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

static inline int64_t to_ns(struct chunk_stream *self, struct decoder *decoder, uint64_t ticks)
{
	if (UNLIKELY(!clock_covers(&decoder->line, ticks)))
		decoder->line =
			clock_line(&self->pool->file->clock, decoder->head->chunk.wire.clock_era,
				   self->pool->monotonic_offset_ns, ticks);
	return clock_convert(&decoder->line, ticks);
}

static struct wire_view record_at(const struct decoder *decoder, uint32_t at)
{
	struct wire_view view = { 0 };

	wire_read(decoder->bytes + at, decoder->size - at, &view);
	return view;
}

/* A span may have begun before a suspend, or on another clock. */
static int64_t start_ns(struct chunk_stream *self, struct decoder *decoder,
			const struct open_span *span)
{
	struct wire_view view = record_at(decoder, span->at);

	if (view.type != WIRE_OPEN || !view.time)
		return to_ns(self, decoder, span->start);

	struct clock_line line = clock_line(&self->pool->file->clock, view.time,
					    self->pool->monotonic_offset_ns, span->start);
	return clock_convert(&line, span->start);
}

static const struct chain *chain_at(const struct decoder *decoder, uint16_t at, struct chain *chain)
{
	_Static_assert(sizeof(*chain) == WIRE_CHAIN_SIZE, "it is copied from the record");
	return at ? memcpy(chain, record_at(decoder, at).args, sizeof(*chain)) : NULL;
}

/* Applies a record that changes how later ones are read. Returns false for any other. */
static bool apply_context(struct decoder *decoder, const struct wire_view *view, uint32_t at)
{
	if (view->type == WIRE_TIME) {
		decoder->base = view->value;
	} else if (view->type == WIRE_CHAIN) {
		decoder->chain_at = view->args_len == WIRE_CHAIN_SIZE ? at : 0;
		chain_at(decoder, decoder->chain_at, &decoder->chain);
	}
	return view->type == WIRE_TIME || view->type == WIRE_CHAIN;
}

/* Finds the spans that are open at the first record to be shown. */
static void read_opening(struct decoder *decoder)
{
	uint32_t skip = (uint32_t)decoder->head->chunk.skip;
	struct wire_view view;

	decoder->carried.len = 0;
	for (; wire_read(decoder->bytes + decoder->at, decoder->size - decoder->at, &view);
	     decoder->at += view.size) {
		if (apply_context(decoder, &view, decoder->at))
			continue;
		if (view.type != WIRE_OPEN && decoder->at >= skip)
			break;
		if ((view.type == WIRE_OPEN || view.type == WIRE_BEGIN) &&
		    decoder->carried.len < WIRE_DEPTH_MAX)
			ARRAY_PUSH(decoder->carried,
				   (struct open_span){ view.type == WIRE_OPEN
							       ? view.value
							       : decoder->base + view.time,
						       view.id, decoder->at, decoder->chain_at });
		else if (view.type == WIRE_END && decoder->carried.len)
			decoder->carried.len--;
	}
}

static int load_chunk(struct chunk_stream *self, struct decoder *decoder)
{
	struct chunk_place place = self->places[decoder->next_place++];
	size_t head_size = stored_head_size(STORED_CHUNK);

	decoder->head =
		mem_resize(decoder->head, MAX(head_size + place.size, sizeof(*decoder->head)));
	decoder->bytes = (const char *)decoder->head + head_size;
	decoder->size = place.size;
	decoder->at = decoder->chain_at = 0;
	decoder->line = (struct clock_line){ 0 };

	int r = file_read_at(self->pool->file->fd, decoder->head, head_size + place.size,
			     place.offset);
	if (r == 0)
		read_opening(decoder);
	return r;
}

/* Leaves the current chunk, if any, and works out what lies between it and the next. */
static int start_seam(struct chunk_stream *self, struct decoder *decoder)
{
	struct seam seam = { .keep = decoder->depth };

	if (decoder->head) {
		const struct wire_chunk *wire = &decoder->head->chunk.wire;

		seam.lost = stored_counts(decoder->head).lost;
		seam.keep = MIN(seam.keep, wire->kept_depth);
		seam.thread_ended = wire->flags & WIRE_CHUNK_LAST;
		if (seam.lost && wire->until)
			seam.lost_until_ns = to_ns(self, decoder, wire->until);
		if (!decoder->last_ns)
			decoder->last_ns = to_ns(self, decoder, decoder->base);
	}
	if (decoder->next_place < self->count) {
		int r = load_chunk(self, decoder);
		if (r < 0)
			return r;

		const struct open_span *open = decoder->open.items,
				       *carried = decoder->carried.items;
		seam.carried = decoder->carried.len;
		seam.thread_ended = false;
		for (seam.keep = 0; seam.keep < MIN(decoder->depth, seam.carried) &&
				    open[seam.keep].id == carried[seam.keep].id &&
				    open[seam.keep].start == carried[seam.keep].start;)
			seam.keep++;
		/* The gap is drawn as a span, so it must end before one that began in it. */
		if (seam.keep < seam.carried)
			seam.lost_until_ns = MIN(seam.lost_until_ns,
						 start_ns(self, decoder, &carried[seam.keep]));
	} else {
		decoder->next_place++;
	}
	decoder->seam = seam;
	decoder->in_seam = !self->timed;
	return 0;
}

static inline void push(struct decoder *decoder, uint32_t id, uint64_t start)
{
	ARRAY_RESERVE(decoder->open, decoder->depth + 1);
	decoder->open.items[decoder->depth++] = (struct open_span){ .start = start, .id = id };
}

static void describe(struct chunk_stream *self, struct name *name, const struct wire_view *view,
		     struct event *event)
{
	if (!points_describe(self->pool, name, view, &self->decoder->scratch, event))
		self->decoder->repairs[REPAIR_MALFORMED]++;
}

static void draw_gap(struct chunk_stream *self, struct decoder *decoder, struct event *event)
{
	struct point_scratch *scratch = &decoder->scratch;

	scratch->site = (struct site){ .level = LEVEL_INFO,
				       .category = STR(WIRE_OWN_CATEGORY),
				       .name = STR("events lost") };
	scratch->args.len = 0;
	args_add_int(&scratch->args, STR("events"), (int64_t)decoder->seam.lost);
	decoder->seam.lost = 0;
	decoder->seam.gap_open = decoder->seam.lost_until_ns > decoder->last_ns;
	event->kind = decoder->seam.gap_open ? EVENT_BEGIN : EVENT_INSTANT;
	event->site = trace_site(self->pool->file->input->trace, &scratch->site);
	event->args = buf_str(&scratch->args);
}

static void reopen(struct chunk_stream *self, struct decoder *decoder, struct event *event)
{
	struct open_span span = decoder->carried.items[decoder->depth];
	struct wire_view view = record_at(decoder, span.at);

	event->kind = EVENT_BEGIN;
	event->ts_ns = MAX(decoder->last_ns, start_ns(self, decoder, &span));
	event->chain = chain_at(decoder, span.chain_at, &decoder->span_chain);
	describe(self, names_get(&self->pool->names, span.id), &view, event);
	push(decoder, span.id, span.start);
	decoder->seam.keep = decoder->depth;
}

/* Returns false once the seam has nothing more. */
static bool next_in_seam(struct chunk_stream *self, struct decoder *decoder, struct event *event)
{
	struct seam *seam = &decoder->seam;

	*event = (struct event){ .kind = EVENT_END,
				 .ts_ns = decoder->last_ns,
				 .track = self->thread };
	if (decoder->depth > seam->keep) {
		event->flags = EVENT_TRUNCATED;
		decoder->depth--;
	} else if (seam->lost) {
		draw_gap(self, decoder, event);
	} else if (seam->gap_open) {
		event->ts_ns = seam->lost_until_ns;
		seam->gap_open = false;
	} else if (decoder->depth < seam->carried) {
		reopen(self, decoder, event);
	} else if (decoder->depth && seam->thread_ended) {
		event->flags = EVENT_UNFINISHED;
		decoder->depth--;
	} else {
		decoder->in_seam = false;
	}
	decoder->last_ns = event->ts_ns;
	return decoder->in_seam;
}

static bool decode_span(struct chunk_stream *self, struct decoder *decoder,
			const struct wire_view *view, struct event *event)
{
	bool begins = view->type == WIRE_BEGIN;

	if (begins ? decoder->depth == WIRE_DEPTH_MAX : !decoder->depth) {
		decoder->repairs[REPAIR_MALFORMED]++;
		return false;
	}
	event->kind = begins ? EVENT_BEGIN : EVENT_END;
	if (begins) {
		describe(self, names_get(&self->pool->names, view->id), view, event);
		push(decoder, view->id, decoder->base + view->time);
		return true;
	}
	if (view->args_len)
		describe(self, NULL, view, event);
	event->site = NULL;
	event->chain = NULL;
	decoder->repairs[REPAIR_CROSSED_SPAN] += view->id == 1;
	decoder->depth--;
	return true;
}

/* Returns false if the record gives no event in this stream. */
static bool decode(struct chunk_stream *self, struct decoder *decoder, const struct wire_view *view,
		   struct event *event)
{
	bool is_point = view->type == WIRE_EVENT || view->type == WIRE_REAL;
	struct name *name = names_get(&self->pool->names, view->id);

	if (self->timed && !(is_point && view->args_len))
		return false;
	if (view->type == WIRE_REPAIR)
		decoder->repairs[view->id == WIRE_TOO_DEEP ? REPAIR_TOO_DEEP : REPAIR_STRAY_END]++;
	*event = (struct event){ .ts_ns = to_ns(self, decoder, decoder->base + view->time),
				 .track = self->thread,
				 .chain = decoder->chain_at ? &decoder->chain : NULL };
	if (view->type == WIRE_BEGIN || view->type == WIRE_END)
		return decode_span(self, decoder, view, event);
	if (!is_point)
		return false;
	describe(self, name, view, event);
	if (decoder->scratch.options.has_time != self->timed)
		return false;
	if (points_interpret(self->pool, name, view, &decoder->scratch, event))
		return true;
	decoder->repairs[REPAIR_MALFORMED]++;
	return false;
}

static __attribute__((noinline)) int next_of_any_kind(struct chunk_stream *self,
						      struct event *event)
{
	struct decoder *decoder = self->decoder;
	struct wire_view view;

	decoder->dirty = true;
	for (;;) {
		uint32_t at = decoder->at;

		if (decoder->in_seam && next_in_seam(self, decoder, event))
			return 1;
		if (at == decoder->size) {
			int r = decoder->next_place > self->count ? 1 : start_seam(self, decoder);
			if (r)
				return MIN(r, 0);
		} else if (!wire_read(decoder->bytes + at, decoder->size - at, &view)) {
			decoder->repairs[REPAIR_MALFORMED]++;
			decoder->at = decoder->size;
		} else {
			decoder->at += view.size;
			if (!apply_context(decoder, &view, at) &&
			    decode(self, decoder, &view, event))
				break;
		}
	}
	decoder->last_ns = event->ts_ns;
	decoder->dirty = event->kind > EVENT_END || event->args.len || event->flags;
	return 1;
}

/* Plain begins and ends are most of any trace, and change only four of an event's fields. */
static int next(struct stream *stream, struct event *event)
{
	struct chunk_stream *self = CONTAINER_OF(stream, struct chunk_stream, stream);
	struct decoder *decoder = self->decoder;
	uint32_t words[2];
	struct name *name;

	if (UNLIKELY(decoder->dirty || decoder->size - decoder->at < sizeof(words)))
		return next_of_any_kind(self, event);
	memcpy(words, decoder->bytes + decoder->at, sizeof(words));
	if (words[0] & WIRE_SHORT_END && decoder->depth) {
		event->kind = EVENT_END;
		event->site = NULL;
		event->chain = NULL;
		words[1] = words[0] >> 1;
		decoder->depth--;
		decoder->at += sizeof(words[0]);
	} else if ((uint8_t)words[0] == WIRE_BEGIN && decoder->depth < WIRE_DEPTH_MAX &&
		   (name = names_get(&self->pool->names, words[0] >> 8)) && name->interned) {
		event->kind = EVENT_BEGIN;
		event->site = name->interned;
		event->chain = decoder->chain_at ? &decoder->chain : NULL;
		push(decoder, words[0] >> 8, decoder->base + words[1]);
		decoder->at += sizeof(words);
	} else {
		return next_of_any_kind(self, event);
	}
	decoder->last_ns = event->ts_ns = to_ns(self, decoder, decoder->base + words[1]);
	return 1;
}

static int open_stream(struct stream *stream, uint64_t *repairs)
{
	struct chunk_stream *self = CONTAINER_OF(stream, struct chunk_stream, stream);

	stream->close(stream);
	self->decoder = MEM_NEW(struct decoder);
	self->decoder->repairs = repairs;
	return 0;
}

static void close_stream(struct stream *stream)
{
	struct chunk_stream *self = CONTAINER_OF(stream, struct chunk_stream, stream);
	struct decoder *decoder = self->decoder;

	if (!decoder)
		return;
	buf_free(&decoder->scratch.args);
	free(decoder->open.items);
	free(decoder->carried.items);
	free(decoder->head);
	free(decoder);
	self->decoder = NULL;
}

static void free_stream(struct stream *stream)
{
	struct chunk_stream *self = CONTAINER_OF(stream, struct chunk_stream, stream);

	close_stream(stream);
	chunk_file_release(self->pool->file);
	free(self->places);
	free(self);
}

struct stream *chunk_stream_new(struct chunk_pool *pool, struct track *thread,
				struct chunk_place *places, size_t count, bool timed)
{
	struct chunk_stream *self = MEM_NEW(struct chunk_stream);

	*self = (struct chunk_stream){
		.stream = { .open = open_stream,
			    .next = next,
			    .close = close_stream,
			    .free = free_stream },
		.pool = pool,
		.thread = thread,
		.places = places,
		.count = count,
		.timed = timed,
	};
	pool->file->references++;
	return &self->stream;
}

void chunk_file_release(struct chunk_file *file)
{
	if (--file->references)
		return;
	for (size_t i = 0; i < file->pools.len; i++) {
		names_free(&file->pools.items[i]->names);
		free(file->pools.items[i]);
	}
	free(file->pools.items);
	close(file->fd);
	free(file);
}
