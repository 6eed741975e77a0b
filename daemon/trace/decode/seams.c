#include "base/file.h"
#include "trace/decode/decoder.h"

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

static bool is_same(const struct open_span *a, const struct open_span *b)
{
	return a->id == b->id && a->start == b->start;
}

/* Steps over the first `skip` bytes, and finds the spans that are open after them. */
static void read_opening(struct decoder *decoder, uint32_t skip)
{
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

static int load_chunk(struct chunk_stream *self, struct decoder *decoder, struct chunk_place place)
{
	size_t head_size = stored_head_size(STORED_CHUNK);

	decoder->head =
		mem_resize(decoder->head, MAX(head_size + place.size, sizeof(*decoder->head)));
	decoder->bytes = (const char *)decoder->head + head_size;
	decoder->size = place.size;
	decoder->at = decoder->chain_at = 0;
	decoder->line = (struct clock_line){ 0 };
	return file_read_at(self->pool->file->fd, decoder->head, head_size + place.size,
			    place.offset);
}

int seam_start(struct chunk_stream *self, struct decoder *decoder)
{
	struct seam seam = { .keep = decoder->depth };

	if (decoder->head && !in_remnant(decoder)) {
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
		int r = load_chunk(self, decoder, self->places[decoder->next_place++]);
		if (r < 0)
			return r;
		read_opening(decoder, (uint32_t)decoder->head->chunk.skip);

		const struct open_span *open = decoder->open.items,
				       *carried = decoder->carried.items;
		seam.carried = decoder->carried.len;
		seam.thread_ended = false;
		for (seam.keep = 0; seam.keep < MIN(decoder->depth, seam.carried) &&
				    is_same(&open[seam.keep], &carried[seam.keep]);)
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

int seam_find_unended(struct chunk_stream *self, struct decoder *decoder)
{
	int r = load_chunk(self, decoder, self->places[self->count - 1]);

	if (r < 0)
		return r;
	read_opening(decoder, decoder->size);

	const struct wire_chunk *wire = &decoder->head->chunk.wire;
	size_t depth =
		wire->flags & WIRE_CHUNK_LAST ? 0 : MIN(decoder->carried.len, wire->kept_depth);

	for (size_t i = 0; i < depth; i++)
		ARRAY_PUSH(decoder->unended, decoder->carried.items[i]);
	free(decoder->head);
	decoder->head = NULL;
	decoder->at = decoder->size = 0;
	return 0;
}

/* Whether the span at `depth` ends in the rest of the chunk. */
static bool ends_here(const struct decoder *decoder, uint32_t depth)
{
	uint32_t open = MAX(depth + 1, decoder->in_seam ? decoder->seam.carried : 0);
	struct wire_view view;

	for (uint32_t at = decoder->at;
	     open > depth && wire_read(decoder->bytes + at, decoder->size - at, &view);
	     at += view.size)
		open += (view.type == WIRE_BEGIN) - (view.type == WIRE_END);
	return open == depth;
}

/* On a coarse clock, a span of no length can have the same start as the one after it. */
unsigned seam_push(struct decoder *decoder, uint32_t id, uint64_t start)
{
	uint32_t depth = decoder->depth++;
	struct open_span span = { .start = start, .id = id };

	*ARRAY_AT(decoder->open, depth) = span;
	return depth < decoder->unended.len && is_same(&span, &decoder->unended.items[depth]) &&
			       !ends_here(decoder, depth)
		       ? EVENT_OUTLASTS_INPUT
		       : 0;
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
	event->flags = seam_push(decoder, span.id, span.start);
	decoder->seam.keep = decoder->depth;
}

bool seam_next(struct chunk_stream *self, struct decoder *decoder, struct event *event)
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
