#include "trace/store/halves.h"

#define BUCKET_BITS 11

/* The low bits of a trace point's entry in `half_keys`. The rest are the hash that it pairs by. */
enum {
	IS_KNOWN = 1,
	IS_END = 2,
	BY_NAME = 4,
	BY_ROW = 8,
	BY_LANE = 16,
	PAIRED_BY = BY_NAME | BY_ROW | BY_LANE,
	HASH_SHIFT = 5,
};

static uint64_t key_of(unsigned by, uint64_t hash)
{
	return hash << HASH_SHIFT | by | IS_KNOWN;
}

static __attribute__((noinline)) uint64_t learn(struct source *source, uint32_t id)
{
	struct name name;
	uint64_t key = IS_KNOWN;

	if (!glossary_find(source, id, &name))
		return key;

	unsigned kind = name.entry.kind;
	if (kind == WEFT_KIND_ASYNC_BEGIN || kind == WEFT_KIND_ASYNC_END)
		key = key_of(BY_NAME, str_hash(name.site.name, 0));
	else if (kind == WIRE_KIND_BEGIN || kind == WIRE_KIND_END)
		key = key_of(BY_ROW, 0);
	else if (kind == WIRE_KIND_NESTED_BEGIN || kind == WIRE_KIND_NESTED_END)
		key = key_of(BY_LANE, str_hash(name.site.category, 0));
	if (kind == WEFT_KIND_ASYNC_END || kind == WIRE_KIND_END || kind == WIRE_KIND_NESTED_END)
		key |= IS_END;
	return *ARRAY_AT(source->glossary.half_keys, id) = key;
}

static inline uint64_t look_up(struct source *source, uint32_t id)
{
	const struct glossary *glossary = &source->glossary;

	return LIKELY(id < glossary->half_keys.len && glossary->half_keys.items[id])
		       ? glossary->half_keys.items[id]
		       : learn(source, id);
}

/* Applies what the record's arguments say. Returns false if it has a time of its own. */
static bool refine(const struct halves *halves, const struct wire_view *view, struct half *half)
{
	struct name_options options = { 0 };

	names_read_args(NULL, view->args, view->args_len, NULL, &options);
	if (half->key & BY_NAME && options.has_name)
		half->key = key_of(BY_NAME, str_hash(options.name, 0));
	else if (!(half->key & BY_NAME) && options.track)
		half->key = key_of(half->key & PAIRED_BY, options.track);
	if (half->key & BY_ROW)
		half->pair = options.track ? 0 : halves->chunk->thread;
	return !options.has_time;
}

/* Each bucket is a chain of the begins that wait, newest first, by 1 + their place in `left`. */
static inline uint16_t *bucket_of(uint16_t *buckets, uint64_t key, uint64_t pair)
{
	return &buckets[(key + pair) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

/* Takes an end's begin out of its chain. A long chain is given up, so that no end is slow. */
static inline struct half *take_begin(struct halves *halves, uint16_t *bucket, uint64_t key,
				      uint64_t pair)
{
	uint16_t *link = bucket;

	for (int steps = 0; *link && steps < 8; steps++) {
		struct half *begin = &halves->left[*link - 1];

		if (LIKELY(begin->key == key && begin->pair == pair)) {
			*link = begin->next;
			return begin;
		}
		link = &begin->next;
	}
	*link = 0;
	return NULL;
}

/* Where a scan stands. */
struct pass {
	uint32_t at, len, chain_at;
	uint64_t base, longest, long_ticks;
};

static inline bool pair_off(struct halves *halves, struct pass *pass, uint16_t *bucket,
			    uint64_t key, uint64_t pair, uint64_t ticks)
{
	struct half *begin = take_begin(halves, bucket, key, pair);

	if (UNLIKELY(!begin || ticks - begin->ticks >= pass->long_ticks))
		return false;
	begin->is_paired = true;
	pass->longest = MAX(pass->longest, ticks - begin->ticks);
	return true;
}

static inline void add(struct halves *halves, struct pass *pass, uint16_t *buckets, uint64_t key,
		       uint64_t pair, uint64_t ticks, bool is_end)
{
	uint16_t *bucket = bucket_of(buckets, key, pair);

	if (is_end && pair_off(halves, pass, bucket, key, pair, ticks))
		return;

	struct half *half = &halves->left[pass->len++];
	half->key = key;
	half->pair = pair;
	half->ticks = ticks;
	half->at = pass->at;
	half->chain_at = pass->chain_at;
	half->next = *bucket;
	half->is_end = is_end;
	half->is_paired = false;
	if (!is_end)
		*bucket = pass->len;
}

/* Takes a run of the commonest records, in registers. */
static __attribute__((noinline)) void take_plain(struct halves *halves, struct pass *place,
						 uint16_t *buckets)
{
	const uint64_t *keys = halves->source->glossary.half_keys.items;
	const size_t known = halves->source->glossary.half_keys.len;
	const size_t size = (uint32_t)halves->chunk->commit;
	const char *records = halves->records;
	struct pass pass = *place;
	uint32_t word, time;
	uint64_t value;

	while (pass.at + 16 <= size) {
		memcpy(&word, records + pass.at, sizeof(word));
		if ((uint8_t)word == (WIRE_EVENT | WIRE_HAS_VALUE)) {
			uint64_t point = word >> 8 < known ? keys[word >> 8] : 0;

			if (UNLIKELY(!point || point & BY_ROW))
				break;
			memcpy(&time, records + pass.at + 4, sizeof(time));
			memcpy(&value, records + pass.at + 8, sizeof(value));
			if (point & IS_END)
				add(halves, &pass, buckets, point ^ IS_END, value, pass.base + time,
				    true);
			else if (point & PAIRED_BY)
				add(halves, &pass, buckets, point, value, pass.base + time, false);
			pass.at += 16;
		} else if (word & WIRE_SHORT_END) {
			pass.at += 4;
		} else if ((uint8_t)word == WIRE_BEGIN) {
			pass.at += 8;
		} else {
			break;
		}
	}
	*place = pass;
}

static void take_event(struct halves *halves, struct pass *pass, uint16_t *buckets,
		       const struct wire_view *view)
{
	uint64_t point = look_up(halves->source, view->id);

	if (!(point & PAIRED_BY))
		return;

	struct half half = { point & ~(uint64_t)IS_END,
			     view->value,
			     pass->base + view->time,
			     pass->at,
			     pass->chain_at,
			     .is_end = point & IS_END };
	/* Halves with their own times may come in any order. */
	if ((view->args_len || point & BY_ROW) && !refine(halves, view, &half))
		halves->left[pass->len++] = half;
	else
		add(halves, pass, buckets, half.key, half.pair, half.ticks, half.is_end);
}

static void drop_paired(struct halves *halves, uint32_t len)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < len; i++)
		if (UNLIKELY(!halves->left[i].is_paired))
			halves->left[kept++] = halves->left[i];
	halves->len = kept;
}

void halves_find(struct halves *halves, uint64_t long_ticks)
{
	const uint32_t size = (uint32_t)halves->chunk->commit;
	uint16_t buckets[1 << BUCKET_BITS] = { 0 };
	struct pass pass = { .long_ticks = long_ticks };
	struct wire_view view;

	while (wire_read(halves->records + pass.at, size - pass.at, &view)) {
		if (view.type == WIRE_TIME)
			pass.base = view.value;
		else if (view.type == WIRE_CHAIN)
			pass.chain_at = view.args_len == WIRE_CHAIN_SIZE ? pass.at : 0;
		else if (view.type == WIRE_EVENT && pass.at >= halves->from)
			take_event(halves, &pass, buckets, &view);
		pass.at += view.size;
		if (pass.at >= halves->from && !view.args_len)
			take_plain(halves, &pass, buckets);
	}

	uint64_t *writer = &halves->source->process->halves_thread,
		 own = 1 + (uint64_t)halves->chunk->thread;
	if (pass.len && *writer != own)
		*writer = *writer ? HALVES_THREADED : own;
	halves->longest = pass.longest;
	drop_paired(halves, pass.len);
}
