#include "trace/store/sieve.h"

#include <weft_encode.h>
#include <weft_filter.h>

/* Those that hide are the number of events that the record counts as. */
enum verdict {
	VERDICT_UNKNOWN,
	VERDICT_HIDE,
	VERDICT_HIDE_WHOLE_SPAN,
	VERDICT_SHOW,
};

#define ELSEWHERE UINT32_MAX /* a `chain_at` in some earlier input */

struct cursor {
	struct sieve *sieve;
	uint32_t at, size;
	struct sieve_context context;
	char *out;
	bool has_base;
	uint64_t hidden; /* events */
};

bool sieve_wants(const struct interest *interest, const struct name *name)
{
	struct str category = name->site.category;

	if (str_equal(category, STR(WIRE_OWN_CATEGORY)))
		return interest->is_on;
	return interest->is_on && name->site.level >= interest->level &&
	       filter_allows(interest->categories, category.text, category.len);
}

static __attribute__((noinline)) enum verdict judge_anew(struct sieve *sieve, uint32_t id)
{
	struct sieve_judge *judge = sieve->judge;
	struct name name;

	if (!glossary_find(sieve->source, id, &name))
		return judge->interest->is_on ? VERDICT_SHOW : VERDICT_HIDE;

	enum verdict hide =
		name.entry.kind == WEFT_KIND_COMPLETE ? VERDICT_HIDE_WHOLE_SPAN : VERDICT_HIDE;
	return *ARRAY_AT(judge->verdicts, id) =
		       sieve_wants(judge->interest, &name) ? VERDICT_SHOW : hide;
}

static inline enum verdict verdict_on(struct sieve *sieve, uint32_t id)
{
	const struct sieve_judge *judge = sieve->judge;

	return LIKELY(id < judge->verdicts.len && judge->verdicts.items[id])
		       ? judge->verdicts.items[id]
		       : judge_anew(sieve, id);
}

static inline bool read_record(const struct cursor *cursor, struct wire_view *view)
{
	return wire_read(cursor->sieve->records + cursor->at, cursor->size - cursor->at, view);
}

static bool take_context(struct cursor *cursor, const struct wire_view *view)
{
	if (view->type == WIRE_TIME)
		cursor->context.base = view->value;
	else if (view->type == WIRE_CHAIN)
		cursor->context.chain_at = view->args_len == WIRE_CHAIN_SIZE
						   ? (uint32_t)(view->args - cursor->sieve->records)
						   : 0;
	return view->type == WIRE_TIME || view->type == WIRE_CHAIN;
}

/* Times and chains are written only when a record needs them, so hidden ones leave no trace. */
static void put_context(struct cursor *cursor, struct sieve_context context)
{
	struct sieve *sieve = cursor->sieve;

	if (!cursor->has_base || sieve->written.base != context.base)
		cursor->out =
			encoder_head(cursor->out, WIRE_TIME | WIRE_HAS_VALUE, 0, 0, context.base);
	if (sieve->written.chain_at != context.chain_at)
		cursor->out = encoder_chain_record(
			cursor->out, context.chain_at ? sieve->records + context.chain_at : NULL);
	sieve->written = context;
	cursor->has_base = true;
}

static uint64_t hash_shown(const struct sieve *sieve)
{
	uint64_t hash = 0;

	for (const struct sieve_frame *frame = sieve->frames; frame < sieve->frames + sieve->depth;
	     frame++)
		if (frame->is_shown)
			hash = map_mix(map_mix(hash ^ frame->start) + frame->id) | 1;
	return hash;
}

static bool was_shown(struct sieve *sieve, uint32_t depth)
{
	const struct sieve_frame *frame = &sieve->frames[depth];

	if (depth < sieve->known_len && sieve->known[depth].start == frame->start &&
	    sieve->known[depth].id == frame->id)
		return sieve->known[depth].is_shown;
	return sieve->shows_open || verdict_on(sieve, frame->id) == VERDICT_SHOW;
}

/* Steps over whole spans with nothing inside, which are most of any chunk. */
static inline uint32_t skip_plain(const char *records, uint32_t at, uint32_t end)
{
	for (uint32_t words[3]; at + sizeof(words) <= end; at += sizeof(words)) {
		memcpy(words, records + at, sizeof(words));
		if ((uint8_t)words[0] != WIRE_BEGIN || !(words[2] & WIRE_SHORT_END))
			break;
	}
	return at;
}

static void sift_opening(struct cursor *cursor)
{
	struct sieve *sieve = cursor->sieve;
	struct {
		struct sieve_context context;
		uint32_t at, size;
	} places[WIRE_DEPTH_MAX];
	struct wire_view view;
	uint32_t depth = 0, taken = (uint32_t)sieve->slot->taken;

	for (; read_record(cursor, &view);
	     cursor->at = skip_plain(sieve->records, cursor->at + view.size, taken)) {
		bool is_carried = view.type == WIRE_OPEN;

		if (take_context(cursor, &view))
			continue;
		if (!is_carried && cursor->at >= taken)
			break;
		if ((is_carried || view.type == WIRE_BEGIN) && depth < WIRE_DEPTH_MAX) {
			places[depth].context = cursor->context;
			places[depth].at = cursor->at;
			places[depth].size = view.size;
			sieve->frames[depth++] = (struct sieve_frame){
				is_carried ? view.value : cursor->context.base + view.time, view.id
			};
		} else if (view.type == WIRE_END && depth) {
			depth--;
		}
	}
	/* An earlier piece has told of the spans that ended in a gap. */
	if (taken == cursor->size)
		depth = MIN(depth, sieve->slot->chunk.kept_depth);
	sieve->depth = depth;
	for (uint32_t i = 0; i < depth; i++) {
		sieve->frames[i].is_shown = was_shown(sieve, i);
		if (!sieve->frames[i].is_shown || sieve->after)
			continue;
		put_context(cursor, places[i].context);
		cursor->out =
			encoder_put(cursor->out, sieve->records + places[i].at, places[i].size);
	}
}

static inline enum verdict sift_record(struct sieve *sieve, const struct wire_view *view,
				       uint64_t base, uint32_t *depth)
{
	if (view->type == WIRE_END && *depth)
		return sieve->frames[--*depth].is_shown ? VERDICT_SHOW : VERDICT_HIDE;
	if (view->type == WIRE_EVENT || view->type == WIRE_REAL)
		return verdict_on(sieve, view->id);
	if (view->type != WIRE_BEGIN || *depth == WIRE_DEPTH_MAX)
		return sieve->judge->interest->is_on ? VERDICT_SHOW : VERDICT_UNKNOWN;

	bool is_shown = verdict_on(sieve, view->id) == VERDICT_SHOW;
	sieve->frames[(*depth)++] = (struct sieve_frame){ base + view->time, view->id, is_shown };
	return is_shown ? VERDICT_SHOW : VERDICT_HIDE;
}

static void put_run(struct cursor *cursor, uint32_t from, uint32_t to)
{
	if (from == to)
		return;
	put_context(cursor, cursor->context);
	cursor->out = encoder_put(cursor->out, cursor->sieve->records + from, to - from);
}

/* Records that are shown one after another are copied together. */
static void sift_body(struct cursor *cursor)
{
	struct sieve *sieve = cursor->sieve;
	const char *records = sieve->records;
	uint32_t at = cursor->at, run = at, size = cursor->size, depth = sieve->depth;
	struct wire_view view;

	for (; wire_read(records + at, size - at, &view); at += view.size) {
		bool is_context = view.type == WIRE_TIME || view.type == WIRE_CHAIN;
		enum verdict verdict =
			is_context ? VERDICT_UNKNOWN
				   : sift_record(sieve, &view, cursor->context.base, &depth);

		if (verdict == VERDICT_SHOW)
			continue;
		put_run(cursor, run, at);
		run = at + view.size;
		cursor->hidden += verdict;
		if (is_context)
			take_context(cursor, &view);
	}
	/* With what cannot be read, for the decoder to count. */
	put_run(cursor, run, sieve->judge->interest->is_on ? size : at);
	sieve->depth = depth;
}

static uint8_t shown_kept_depth(const struct sieve *sieve)
{
	uint8_t kept = sieve->slot->chunk.kept_depth, shown = 0;

	if (kept >= sieve->depth)
		return UINT8_MAX;
	for (uint32_t i = 0; i < kept; i++)
		shown += sieve->frames[i].is_shown;
	return shown;
}

static void describe_result(const struct cursor *cursor)
{
	struct sieve *sieve = cursor->sieve;
	const struct wire_slot *slot = sieve->slot;
	uint64_t events = (slot->chunk.commit >> 32) - (slot->taken >> 32);
	uint32_t size = (uint32_t)(cursor->out - sieve->bytes);

	events = MIN(events - MIN(events, cursor->hidden), (size - sieve->opening) / 4);
	sieve->chunk = slot->chunk;
	sieve->chunk.kept_depth = shown_kept_depth(sieve);
	/* Nothing says which categories were dropped, so every consumer hears of them. */
	sieve->chunk.lost = sieve->judge->interest->is_on ? slot->chunk.lost - slot->taken_lost : 0;
	sieve->chunk.commit = events * ENCODER_EVENT + size;
	if (size > WIRE_CHUNK_SIZE && !sieve->after) {
		sieve->chunk.lost += events;
		sieve->chunk.commit = sieve->opening = 0;
	}
}

void sieve_run(struct sieve *sieve)
{
	struct cursor cursor = { .sieve = sieve,
				 .size = (uint32_t)sieve->slot->chunk.commit,
				 .out = sieve->bytes,
				 .has_base = sieve->after };

	sieve->written = sieve->after ? *sieve->after : (struct sieve_context){ 0 };
	if (sieve->written.chain_at)
		sieve->written.chain_at = ELSEWHERE;
	sift_opening(&cursor);
	if (!cursor.has_base)
		put_context(&cursor, (struct sieve_context){ cursor.context.base });
	sieve->opening = (uint32_t)(cursor.out - sieve->bytes);
	sieve->shown_before = hash_shown(sieve);
	sift_body(&cursor);
	sieve->shown_after = hash_shown(sieve);
	describe_result(&cursor);
}

void sieve_pass_all(struct sieve *sieve)
{
	const struct wire_slot *slot = sieve->slot;

	sieve->opening = (uint32_t)slot->taken;
	sieve->chunk = slot->chunk;
	sieve->chunk.commit -= slot->taken - sieve->opening;
	sieve->chunk.lost -= slot->taken_lost;
	memcpy(sieve->bytes, sieve->records, sieve_size(sieve));
}
