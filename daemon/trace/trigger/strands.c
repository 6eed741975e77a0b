/* strands.c - the scan of a chunk, and the spans that each thread has open. */
#include "trace/trigger/ward.h"

#define ORPHAN_NS (60 * NS_PER_S) /* how long a thread is remembered without an open chunk */

struct frame {
	uint64_t start; /* ticks */
	uint32_t id;
	uint32_t at; /* of its record if that has arguments, and so perhaps a name; else 0 */
};

/* Where the scan of one thread's latest chunk stands. */
struct strand {
	uint64_t sequence, base;
	uint32_t scanned, depth;
	int64_t judged_ns, stored_ns;
	struct frame frames[];
};

/* The same, while it is being scanned. */
struct cursor {
	struct scan scan;
	const struct item *item;
	const char *records; /* NULL until they are needed */
	uint64_t shortest;   /* in ticks */
	uint64_t base;
	uint32_t at, depth;
	int64_t judged_ns;
	struct frame frames[WIRE_DEPTH_MAX];
};

static uint32_t size_of(const struct item *item)
{
	return (uint32_t)stored_size(item->extent.head);
}

static const char *records_of(struct cursor *cursor)
{
	return cursor->records ? cursor->records : (cursor->records = store_records(cursor->item));
}

static void start_cursor(struct cursor *cursor, struct scan scan, const struct item *item)
{
	const struct halves *halves = scan.ward->sentry->store->halves;

	memset(cursor, 0, offsetof(struct cursor, frames));
	cursor->scan = scan;
	cursor->scan.wire = &item->extent.head->chunk.wire;
	cursor->scan.stored_ns = item->extent.head->chunk.stored_ns;
	cursor->item = item;
	if (halves->chunk == cursor->scan.wire)
		cursor->records = halves->records;
	cursor->shortest = UINT64_MAX;
}

/* Returns the rules that fired. */
static uint64_t judge_frame(struct cursor *cursor, const struct frame *frame, int64_t end_ns,
			    bool is_open, uint64_t rules)
{
	struct ward *ward = cursor->scan.ward;
	struct subject span = { .id = frame->id,
				.tid = cursor->scan.wire->tid,
				.is_open = is_open,
				.start_ns = scan_ns(&cursor->scan, frame->start),
				.end_ns = end_ns,
				.written_ns = end_ns };
	struct name_options options = { 0 };
	struct wire_view view;

	rules = judge_age(ward, &span, cursor->judged_ns, rules);
	if (rules && frame->at) {
		if (wire_read(records_of(cursor) + frame->at, size_of(cursor->item) - frame->at,
			      &view))
			names_read_args(NULL, view.args, view.args_len, NULL, &options);
		span.has_name = options.has_name;
		span.name = options.name;
	}
	return judge_fire(ward, &span, judge_match(ward, &span, rules));
}

static __attribute__((noinline)) void end_long_span(struct cursor *cursor,
						    const struct frame *frame, uint64_t end)
{
	struct ward *ward = cursor->scan.ward;
	const struct point *point = judge_point(ward, frame->id);
	uint64_t rules = frame->at ? point->in_category : point->matches;

	if ((rules &= ~ward->of[CONDITION_DEATH]))
		judge_frame(cursor, frame, scan_ns(&cursor->scan, end), false, rules);
}

/* A little under the shortest limit, since the clock's rate varies. */
static void set_base(struct cursor *cursor, uint64_t base)
{
	cursor->base = base;
	if (!cursor->scan.is_live)
		return;
	scan_ns(&cursor->scan, base);

	double ticks = 0.75 * (double)cursor->scan.ward->shortest_ns / cursor->scan.line.slope;
	cursor->shortest = ticks >= 0 && ticks < 0x1p63 ? (uint64_t)ticks : UINT64_MAX;
}

/* Returns false if the rest of the chunk cannot be read. */
static bool take_record(struct cursor *cursor, const char *bytes, uint32_t end)
{
	uint32_t at = cursor->at;
	struct wire_view view;

	if (!wire_read(bytes + at, end - at, &view))
		return false;
	cursor->at += view.size;

	uint64_t ticks = view.type == WIRE_OPEN ? view.value : cursor->base + view.time;
	if ((view.type == WIRE_BEGIN || view.type == WIRE_OPEN) && cursor->depth < WIRE_DEPTH_MAX) {
		cursor->frames[cursor->depth++] =
			(struct frame){ ticks, view.id, view.args_len ? at : 0 };
	} else if (view.type == WIRE_END && cursor->depth) {
		const struct frame *frame = &cursor->frames[--cursor->depth];

		if (UNLIKELY(ticks - frame->start >= cursor->shortest))
			end_long_span(cursor, frame, ticks);
	} else if (view.type == WIRE_TIME) {
		set_base(cursor, view.value);
	} else if (view.type == WIRE_EVENT || view.type == WIRE_REAL) {
		marks_take(&cursor->scan, &view, ticks);
	}
	return true;
}

/* Steps over a run of halves, which are scan_halves()'s. The two kinds of a run are looked up once.
 */
static size_t skip_halves(struct ward *ward, const char *bytes, size_t at, uint32_t end)
{
	uint32_t word, seen[2] = { 0 };

	for (; at + 16 <= end; at += 16) {
		memcpy(&word, bytes + at, sizeof(word));
		if ((uint8_t)word != (WIRE_EVENT | WIRE_HAS_VALUE))
			break;
		if (word == seen[0] || word == seen[1])
			continue;
		if (!halves_include(judge_point(ward, word >> 8)->kind))
			break;
		seen[1] = seen[0];
		seen[0] = word;
	}
	return at;
}

/* Steps over a run of short spans with none inside, which all start with `word` and have `len`
 * bytes of arguments. As their size is known, no step waits for the one before. */
static inline size_t skip_alike(const char *bytes, size_t at, uint32_t end, uint32_t word,
				uint32_t len, uint64_t shortest)
{
	const size_t size = 16 + wire_align(len, 4);
	uint32_t head[3], last;

	for (; at + size <= end; at += size) {
		memcpy(head, bytes + at, sizeof(head));
		memcpy(&last, bytes + at + size - 4, sizeof(last));
		if (head[0] != word || wire_align(head[2], 4) != size - 16 ||
		    !(last & WIRE_SHORT_END) || (uint64_t)(last >> 1) - head[1] >= shortest)
			break;
	}
	return at;
}

/* Begins and short ends are most of any chunk. This takes a run of them, in registers. */
static inline void take_plain(struct cursor *cursor, const char *bytes, uint32_t end)
{
	const uint64_t base = cursor->base, shortest = cursor->shortest;
	size_t at = cursor->at, depth = cursor->depth;
	uint32_t word, time, next;

	while (at + 12 <= end) {
		memcpy(&word, bytes + at, sizeof(word));
		memcpy(&time, bytes + at + 4, sizeof(time));
		memcpy(&next, bytes + at + 8, sizeof(next));

		bool is_plain = (uint8_t)word == WIRE_BEGIN;
		if (is_plain && next & WIRE_SHORT_END && (uint64_t)(next >> 1) - time < shortest) {
			at += 12; /* a whole span with none inside */
		} else if (word & WIRE_SHORT_END) {
			if (!depth ||
			    base + (word >> 1) - cursor->frames[depth - 1].start >= shortest)
				break;
			depth--;
			at += 4;
		} else if (is_plain && depth < WIRE_DEPTH_MAX) {
			cursor->frames[depth++] = (struct frame){ base + time, word >> 8, 0 };
			at += 8;
		} else if ((uint8_t)word == (WIRE_BEGIN | WIRE_HAS_ARGS) &&
			   depth < WIRE_DEPTH_MAX && at + 16 + next <= end) {
			size_t after = skip_alike(bytes, at, end, word, next, shortest);

			if (after == at) {
				cursor->frames[depth++] =
					(struct frame){ base + time, word >> 8, at };
				after += 12 + wire_align(next, 4);
			}
			at = after;
		} else {
			break;
		}
	}
	cursor->at = at;
	cursor->depth = depth;
}

static void scan_to(struct cursor *cursor, uint32_t end)
{
	while (cursor->at < end) {
		take_plain(cursor, records_of(cursor), end);

		uint32_t at = cursor->at;
		cursor->at = skip_halves(cursor->scan.ward, cursor->records, at, end);
		if (cursor->at == at && !take_record(cursor, cursor->records, end))
			cursor->at = end;
	}
}

/* The store has paired them already, and that will do unless some pair was long. */
static void scan_halves(struct cursor *cursor, uint32_t from)
{
	struct ward *ward = cursor->scan.ward;
	struct halves *halves = ward->sentry->store->halves;

	if (!ward->of_spans || !ward->source->glossary.has_halves || from >= size_of(cursor->item))
		return;
	if (halves->chunk != cursor->scan.wire || halves->from != from ||
	    halves->longest >= cursor->shortest) {
		halves = ward->sentry->halves;
		halves->source = ward->source;
		halves->chunk = cursor->scan.wire;
		halves->records = records_of(cursor);
		halves->from = from;
		halves_find(halves, cursor->shortest);
	}
	marks_take_halves(&cursor->scan, halves);
}

static int64_t strand_size(uint32_t depth)
{
	return (int64_t)(sizeof(struct strand) + depth * sizeof(struct frame));
}

static void strand_free(struct ward *ward, struct strand *strand)
{
	if (strand)
		ward->budget->kept_bytes -= strand_size(strand->depth);
	free(strand);
}

static void resume(struct cursor *cursor, const struct strand *strand)
{
	cursor->judged_ns = strand->judged_ns;
	if (strand->sequence != cursor->scan.wire->sequence ||
	    strand->scanned > size_of(cursor->item))
		return;
	cursor->base = strand->base;
	cursor->at = strand->scanned;
	cursor->depth = strand->depth;
	memcpy(cursor->frames, strand->frames, strand->depth * sizeof(*strand->frames));
}

static void suspend(const struct cursor *cursor)
{
	const struct stored_chunk *chunk = &cursor->item->extent.head->chunk;
	struct ward *ward = cursor->scan.ward;

	if (chunk->wire.flags & WIRE_CHUNK_LAST || (chunk->sealed && !cursor->depth))
		return;
	if (ward->budget->kept_bytes >= SENTRY_KEPT_BYTES) {
		ward->budget->missed += cursor->depth;
		return;
	}

	struct strand *strand = mem_resize(NULL, strand_size(cursor->depth));
	*strand = (struct strand){ .sequence = chunk->wire.sequence,
				   .base = cursor->base,
				   .scanned = cursor->at,
				   .depth = cursor->depth,
				   .judged_ns = cursor->judged_ns,
				   .stored_ns = chunk->stored_ns };
	memcpy(strand->frames, cursor->frames, cursor->depth * sizeof(*strand->frames));
	ward->budget->kept_bytes += strand_size(strand->depth);
	map_put(&ward->strands, chunk->wire.thread, 0, strand);
}

void strands_scan(struct ward *ward, const struct item *item, uint32_t before)
{
	struct strand *strand = map_remove(&ward->strands, item->extent.head->chunk.wire.thread, 0);
	struct cursor cursor;

	start_cursor(&cursor, (struct scan){ .ward = ward }, item);
	if (strand)
		resume(&cursor, strand);
	strand_free(ward, strand);
	scan_to(&cursor, MIN(before, size_of(item)));
	cursor.scan.is_live = true;
	set_base(&cursor, cursor.base);
	scan_to(&cursor, size_of(item));
	scan_halves(&cursor, before);
	suspend(&cursor);
}

void strands_scan_past(struct scan scan, const struct item *item)
{
	struct cursor cursor;

	start_cursor(&cursor, scan, item);
	if (scan.requests_since_ns)
		scan_to(&cursor, size_of(item));
	if (scan.fresh)
		scan_halves(&cursor, 0);
}

/* Innermost first: that is where a process died. */
static uint64_t check_strand(struct ward *ward, struct strand *strand, const struct item *item,
			     int64_t now_ns, uint64_t rules)
{
	uint32_t depth = MIN(strand->depth, item->extent.head->chunk.wire.kept_depth);
	struct cursor cursor;

	start_cursor(&cursor, (struct scan){ .ward = ward }, item);
	cursor.judged_ns = strand->judged_ns;
	strand->judged_ns = now_ns;
	while (rules && depth--)
		if (strand->frames[depth].at < size_of(item))
			rules &= ~(
				judge_frame(&cursor, &strand->frames[depth], now_ns, true, rules) &
				ward->of[CONDITION_DEATH]);
	return rules;
}

uint64_t strands_check(struct ward *ward, int64_t now_ns, uint64_t rules)
{
	ARRAY(uint64_t) gone = { 0 };

	map_for_each (entry, &ward->strands) {
		struct strand *strand = entry->value;
		const struct item *item =
			map_get(&ward->sentry->store->items, ward->source->names.head->source,
				strand->sequence);

		if (item && strand->depth)
			rules = check_strand(ward, strand, item, now_ns, rules);
		if ((!item || item->extent.head->chunk.sealed) &&
		    (!strand->depth || now_ns - strand->stored_ns > ORPHAN_NS))
			ARRAY_PUSH(gone, entry->a);
	}
	for (size_t i = 0; i < gone.len; i++)
		strand_free(ward, map_remove(&ward->strands, gone.items[i], 0));
	free(gone.items);
	return rules;
}

void strands_free(struct ward *ward)
{
	map_for_each (entry, &ward->strands)
		strand_free(ward, entry->value);
	map_free(&ward->strands);
}
