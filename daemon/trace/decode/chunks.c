#include "trace/decode/chunks.h"

#include <unistd.h>

#include "trace/decode/decoder.h"

#define PLAIN_BEGIN_SIZE 8
#define PLAIN_END_SIZE 4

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
		struct name *name = names_get(&self->pool->names, view->id);

		describe(self, name, view, event);
		if (name)
			decoder->span_sites[view->id] = name->interned;
		event->flags = seam_push(decoder, view->id, decoder->base + view->time);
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

	if (self->timed && !(is_point && (view->args_len || in_remnant(decoder))))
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
	if ((decoder->scratch.options.has_time || in_remnant(decoder)) != self->timed)
		return false;

	bool is_early = event->ts_ns < self->pool->doubtful_ns;
	if (!points_interpret(self->pool, name, view, &decoder->scratch, event)) {
		decoder->repairs[REPAIR_MALFORMED]++;
		return false;
	}
	if (UNLIKELY(is_early) && event->kind == EVENT_ASYNC_BEGIN && !in_remnant(decoder) &&
	    !map_get(&self->pool->still_open, decoder->head->chunk.wire.sequence,
		     decoder->at - view->size))
		event->flags |= EVENT_DOUBTFUL;
	return true;
}

static __attribute__((noinline)) int next_of_any_kind(struct chunk_stream *self,
						      struct event *event)
{
	struct decoder *decoder = self->decoder;
	struct wire_view view;

	decoder->plain_end = 0;
	for (;;) {
		uint32_t at = decoder->at;

		if (decoder->in_seam && seam_next(self, decoder, event))
			return 1;
		if (at == decoder->size) {
			int r = decoder->next_place > self->count ? 1 : seam_start(self, decoder);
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
	if (event->kind <= EVENT_END && !event->args.len && !event->flags && !decoder->in_seam &&
	    !self->timed && decoder->size >= PLAIN_BEGIN_SIZE)
		decoder->plain_end = decoder->size - PLAIN_BEGIN_SIZE + 1;
	return 1;
}

static __attribute__((noinline)) int stamp_anyhow(struct chunk_stream *self, struct event *event,
						  uint64_t ticks)
{
	self->decoder->last_ns = event->ts_ns = to_ns(self, self->decoder, ticks);
	return 1;
}

static inline int stamp(struct chunk_stream *self, struct decoder *decoder, struct event *event,
			uint64_t ticks)
{
	if (UNLIKELY(!clock_is_plain(&decoder->line, ticks)))
		return stamp_anyhow(self, event, ticks);
	decoder->last_ns = event->ts_ns = clock_convert(&decoder->line, ticks);
	return 1;
}

/* Plain begins and ends are most of any trace, and change only four of an event's fields.
 * Every call from here is a tail call, so that no register is saved for them. */
static int next(struct stream *stream, struct event *event)
{
	struct chunk_stream *self = CONTAINER_OF(stream, struct chunk_stream, stream);
	struct decoder *decoder = self->decoder;
	uint32_t at = decoder->at, depth = decoder->depth, word, time;

	if (UNLIKELY(at >= decoder->plain_end))
		return next_of_any_kind(self, event);
	memcpy(&word, decoder->bytes + at, sizeof(word));
	if (word & WIRE_SHORT_END && depth) {
		decoder->depth = depth - 1;
		decoder->at = at + PLAIN_END_SIZE;
		event->kind = EVENT_END;
		event->site = NULL;
		event->chain = NULL;
		return stamp(self, decoder, event, decoder->base + (word >> 1));
	}
	if (UNLIKELY((uint8_t)word != WIRE_BEGIN || depth >= decoder->open.len))
		return next_of_any_kind(self, event);
	memcpy(&time, decoder->bytes + at + sizeof(word), sizeof(time));

	uint32_t id = word >> 8;
	const struct site *site = id < decoder->id_limit ? decoder->span_sites[id] : NULL;
	uint64_t start = decoder->base + time;

	if (UNLIKELY(!site || (depth < decoder->unended.len &&
			       decoder->unended.items[depth].start == start)))
		return next_of_any_kind(self, event);
	decoder->open.items[depth].start = start;
	decoder->open.items[depth].id = id;
	decoder->depth = depth + 1;
	decoder->at = at + PLAIN_BEGIN_SIZE;
	event->kind = EVENT_BEGIN;
	event->site = site;
	event->chain = decoder->chain_at ? &decoder->chain : NULL;
	return stamp(self, decoder, event, start);
}

/* Passes over spans that hold nothing but spans. A chunk's last record stays, so that the stream
 * ends when it would have, and ties in the merge fall the same way. */
static int skim(struct stream *stream, struct event *event)
{
	struct decoder *decoder = CONTAINER_OF(stream, struct chunk_stream, stream)->decoder;
	struct wire_view view;
	uint32_t depth = 0;

	for (uint32_t at = decoder->at;
	     !decoder->in_seam && wire_read(decoder->bytes + at, decoder->size - at, &view) &&
	     (view.type == WIRE_BEGIN || (view.type == WIRE_END && depth));) {
		depth += view.type == WIRE_BEGIN ? 1 : -1;
		at += view.size;
		if (!depth && at < decoder->size)
			decoder->at = at;
	}
	return next(stream, event);
}

static int open_stream(struct stream *stream, uint64_t *repairs)
{
	struct chunk_stream *self = CONTAINER_OF(stream, struct chunk_stream, stream);
	struct chunk_pool *pool = self->pool;

	stream->close(stream);
	stream->next = pool->file->input->is_skimmed ? skim : next;
	if (!pool->span_sites)
		pool->span_sites = mem_zero(pool->names.id_limit * sizeof(*pool->span_sites));
	self->decoder = MEM_NEW(struct decoder);
	self->decoder->repairs = repairs;
	self->decoder->id_limit = pool->names.id_limit;
	self->decoder->span_sites = pool->span_sites;
	return pool->file->input->is_cut ? seam_find_unended(self, self->decoder) : 0;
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
	free(decoder->unended.items);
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
		free(file->pools.items[i]->span_sites);
		map_free(&file->pools.items[i]->still_open);
		free(file->pools.items[i]);
	}
	free(file->pools.items);
	close(file->fd);
	free(file);
}
