#include "trace/decode/pieces.h"

#include "base/file.h"

#define FOREVER UINT64_MAX

/* One chunk of the snapshot. Those of a thread are next to each other, in order. */
struct piece {
	struct chunk_place place;
	uint64_t ticks; /* none of its records is earlier */
	uint64_t taken; /* a `commit`; 0 until some of it has been handed out */
	bool is_last;	/* of its thread */
	bool is_done;
};

struct piece_start {
	uint64_t ticks;
	uint32_t size;
};

union chunk {
	struct stored head;
	char bytes[sizeof(struct stored) + WIRE_CHUNK_SIZE];
};

void pieces_init(struct pieces *pieces, int fd, const struct snapshot_index *index)
{
	*pieces = (struct pieces){ .fd = fd, .left = index->chunks.len };
	for (size_t i = 0; i < index->chunks.len; i++) {
		const struct indexed_chunk *chunk = &index->chunks.items[i];
		bool is_last = i + 1 == index->chunks.len || chunk[1].source != chunk->source ||
			       chunk[1].thread != chunk->thread;

		ARRAY_PUSH(pieces->all,
			   (struct piece){ .place = chunk->place, .is_last = is_last });
		pieces->bytes += chunk->place.size;
	}
}

void pieces_free(struct pieces *pieces)
{
	free(pieces->all.items);
	free(pieces->starts.items);
	*pieces = (struct pieces){ 0 };
}

static int compare_starts(const void *left, const void *right)
{
	const struct piece_start *a = left, *b = right;

	return (a->ticks > b->ticks) - (a->ticks < b->ticks);
}

static int find_starts(struct pieces *pieces)
{
	for (size_t i = 0; i < pieces->all.len; i++) {
		struct piece *piece = &pieces->all.items[i];
		struct wire_view time = { 0 };
		char bytes[16];
		uint32_t size = MIN(piece->place.size, sizeof(bytes));
		int r = file_read_at(pieces->fd, bytes, size,
				     piece->place.offset + (off_t)stored_head_size(STORED_CHUNK));

		if (r < 0)
			return r;
		wire_read(bytes, size, &time);
		piece->ticks = time.value;
		ARRAY_PUSH(pieces->starts, (struct piece_start){ time.value, piece->place.size });
	}
	qsort(pieces->starts.items, pieces->starts.len, sizeof(*pieces->starts.items),
	      compare_starts);
	return 0;
}

/* Each chunk counts in full for the stretch in which it starts, and each stretch has one. */
static uint64_t find_end(struct pieces *pieces, int64_t bytes)
{
	do {
		uint32_t size = pieces->starts.items[pieces->next_start++].size;

		bytes -= size;
		pieces->bytes -= size;
	} while (pieces->next_start < pieces->starts.len &&
		 pieces->starts.items[pieces->next_start].size <= bytes);
	return pieces->next_start < pieces->starts.len
		       ? pieces->starts.items[pieces->next_start].ticks
		       : FOREVER;
}

/* Returns the `commit` of the records before `end`, and says whether a span is open there. */
static uint64_t find_cut(const union chunk *chunk, uint64_t end, bool *is_in_span)
{
	const char *records = chunk->bytes + stored_head_size(STORED_CHUNK);
	uint64_t commit = chunk->head.chunk.wire.commit, skip = chunk->head.chunk.skip;
	uint64_t base = 0, events = skip >> 32;
	uint32_t at = 0, depth = 0;

	for (struct wire_view view; wire_read(records + at, (uint32_t)commit - at, &view);
	     at += view.size) {
		bool is_new =
			at >= (uint32_t)skip && view.type >= WIRE_BEGIN && view.type <= WIRE_REAL;

		if (is_new && base + view.time >= end)
			return MIN(events, commit >> 32) << 32 | at;
		base = view.type == WIRE_TIME ? view.value : base;
		events += is_new;
		depth += view.type == WIRE_OPEN || view.type == WIRE_BEGIN;
		depth -= view.type == WIRE_END && depth;
	}
	*is_in_span = depth;
	return commit;
}

/* What becomes of a thread's open spans is settled in the last stretch, so their chunk stays. */
static void cut_piece(struct piece *piece, union chunk *chunk, uint64_t end)
{
	struct wire_chunk *wire = &chunk->head.chunk.wire;
	bool is_in_span = false;

	if (piece->taken)
		chunk->head.chunk.skip = piece->taken;

	bool is_earlier = end == FOREVER || (!piece->is_last && piece[1].ticks < end);
	uint64_t cut = is_earlier ? wire->commit : find_cut(chunk, end, &is_in_span);
	piece->is_done = cut == wire->commit && !(is_in_span && piece->is_last);
	if (piece->is_done)
		return;
	wire->commit = piece->taken = cut;
	wire->lost = 0;
	wire->kept_depth = UINT8_MAX;
	wire->flags &= ~WIRE_CHUNK_LAST;
}

static int take_until(struct pieces *pieces, uint64_t end, pieces_taker *take, void *context)
{
	union chunk chunk;
	bool is_waiting = false; /* an earlier piece of this thread is */

	for (size_t i = 0; i < pieces->all.len; i++) {
		struct piece *piece = &pieces->all.items[i];

		if (!piece->is_done && !is_waiting && piece->ticks <= end) {
			int r = file_read_at(pieces->fd, &chunk,
					     stored_head_size(STORED_CHUNK) + piece->place.size,
					     piece->place.offset);
			if (r < 0)
				return r;
			cut_piece(piece, &chunk, end);
			pieces->left -= piece->is_done;
			if (piece->is_done || piece->taken != chunk.head.chunk.skip)
				take(context, &chunk.head, piece->is_done);
		}
		is_waiting = !piece->is_done && !piece->is_last;
	}
	return 0;
}

int pieces_take(struct pieces *pieces, int64_t bytes, bool must_cut, pieces_taker *take,
		void *context)
{
	bool fits = pieces->bytes <= MAX(bytes, 0);

	if (!pieces->left || (fits && !must_cut))
		return take_until(pieces, FOREVER, take, context);

	int r = pieces->starts.len ? 0 : find_starts(pieces);
	if (r < 0)
		return r;

	uint64_t end = fits ? FOREVER : find_end(pieces, bytes);
	if (end > pieces->latest && (end != FOREVER || must_cut)) {
		end = pieces->latest;
		pieces->bytes = 0; /* the rest is one stretch */
	}
	return take_until(pieces, MAX(end, pieces->earliest), take, context);
}
