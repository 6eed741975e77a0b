/* weft_encode.h - writes one thread's records into its chunk. The library and the daemon's own
 * sources both use it. One writer at a time; it makes no system call and allocates nothing.
 *
 * A function that returns false had no room and published nothing: move to a new chunk with
 * encoder_start(), where any one record fits, and call it again. */
#pragma once
#include <weft_wire.h>

#define ENCODER_INLINE static inline __attribute__((always_inline))
#define ENCODER_EVENT (UINT64_C(1) << 32)

/* A writer starts a new WIRE_TIME within seconds, and then sees whether its daemon still lives. */
#ifdef __aarch64__
#define ENCODER_TIME_BITS 27 /* its counter may tick at only 20 MHz */
#else
#define ENCODER_TIME_BITS WIRE_TIME_BITS
#endif

enum {
	ENCODER_HEAD_MAX = 16 + 20, /* a WIRE_TIME, and the fixed part of any record */
	ENCODER_ARG_ROOM = 2 + WIRE_KEY_MAX + 8 + 3, /* any argument but its text, and padding */
	ENCODER_CARRY_SPAN = 2048, /* bytes of arguments that an open span takes along */
	ENCODER_CARRY_ALL = 6144,  /* ... and all of them, with their chains */
};

struct encoder_frame {
	uint64_t token; /* the writer's own */
	uint64_t start;
	uint32_t id;
	uint16_t at, chain_at; /* its record and its WIRE_CHAIN in the chunk, or 0 */
};

struct encoder {
	char *bytes;
	struct wire_chunk *chunk;
	uint64_t commit;
	uint64_t base;
	uint32_t limit; /* 0 makes everything fail */
	uint32_t depth;
	uint32_t epoch; /* a weft_track is usable if its ticket is epoch << 32 | id */
	uint16_t chain_at;
	struct encoder_frame frames[WIRE_DEPTH_MAX];
};

/* One record. `type` includes WIRE_HAS_VALUE where that is wanted. */
struct encoder_record {
	uint32_t type;
	uint64_t value;
	uint32_t id; /* not beside `type`: GCC would compare the two as one word, through memory */
	const weft_arg *args; /* or NULL */
	bool own_keys;
	uint8_t events; /* how many it counts as */
};

ENCODER_INLINE char *encoder_put(char *at, const void *bytes, size_t size)
{
	memcpy(at, bytes, size);
	return at + size;
}

ENCODER_INLINE char *encoder_head(char *at, uint32_t type, uint32_t id, uint32_t time,
				  uint64_t value)
{
	uint32_t head[2] = { id << 8 | type, time };

	at = encoder_put(at, head, sizeof(head));
	return type & WIRE_HAS_VALUE ? encoder_put(at, &value, sizeof(value)) : at;
}

ENCODER_INLINE void encoder_publish(struct encoder *encoder, uint32_t size, uint32_t events)
{
	encoder->commit += events * ENCODER_EVENT + size;
	/* Release: pairs with the daemon's acquire load of `commit`. A daemon that sees this count
	 * also sees the bytes before it, never a half-written record. */
	__atomic_store_n(&encoder->chunk->commit, encoder->commit, __ATOMIC_RELEASE);
}

/* How much of `text` fits in `most` bytes without splitting a UTF-8 character. */
static inline size_t encoder_cut(const char *text, size_t most)
{
	for (size_t len = most; len && len + 3 >= most; len--)
		if ((text[len] & 0xc0) != 0x80)
			return len;
	return most;
}

/* Copies a string into a field of `size` bytes, cut between characters and padded with NULs. */
static inline __attribute__((cold)) void encoder_label(char *field, size_t size, const char *text)
{
	size_t len = text ? strnlen(text, size) : 0;

	if (len == size)
		len = encoder_cut(text, size - 1);
	if (len)
		memcpy(field, text, len);
	memset(field + len, 0, size - len);
}

/* Writes at most `most` bytes of a text, with its length. Returns NULL if it would pass `end`. */
ENCODER_INLINE char *encoder_text(char *at, const char *end, const weft_arg *arg, size_t most)
{
	static const char ellipsis[3] = "\xe2\x80\xa6";
	const char *text = arg->as.text ? arg->as.text : "(null)";
	bool sized = arg->as.text && arg->len != WEFT_UNTIL_NUL;
	size_t len = sized ? arg->len : strnlen(text, most + 1);
	bool cut = len > most;

	if (cut)
		len = encoder_cut(text, most);
	if (len > (size_t)(end - at))
		return NULL;

	uint16_t stored = (uint16_t)(len + (cut ? sizeof(ellipsis) : 0));
	at = encoder_put(encoder_put(at, &stored, sizeof(stored)), text, len);
	return cut ? encoder_put(at, ellipsis, sizeof(ellipsis)) : at;
}

/* Writes the type and key of a value, or a whole text. `used` is what the earlier arguments took.
 */
static __attribute__((noinline, unused)) char *
encoder_strings(char *at, const char *end, const weft_arg *arg, bool own_key, size_t used)
{
	size_t most = arg->type == WEFT_TYPE_NAME ? WIRE_NAME_MAX : WIRE_TEXT_MAX;

	*at++ = (char)(arg->type | (own_key ? WIRE_OWN_KEY : 0));
	if (own_key) {
		size_t len = strnlen(arg->key, WIRE_KEY_MAX + 1);

		len = len > WIRE_KEY_MAX ? encoder_cut(arg->key, WIRE_KEY_MAX) : len;
		*at++ = (char)len;
		at = encoder_put(at, arg->key, len);
	}
	if (arg->type < WEFT_TYPE_TEXT)
		return encoder_put(at, &arg->as.bits, sizeof(arg->as.bits));
	if (used + most > WIRE_ARG_BYTES_MAX)
		most = used < WIRE_ARG_BYTES_MAX ? WIRE_ARG_BYTES_MAX - used : 0;
	return at > end ? NULL : encoder_text(at, end, arg, most);
}

/* Writes a list of arguments. Each must start by `end`, which ENCODER_ARG_ROOM bytes must follow.
 * Returns NULL if they do not fit, or if a track has no ticket. */
ENCODER_INLINE char *encoder_args(struct encoder *encoder, char *at, const char *end,
				  const weft_arg *args, bool own_keys)
{
	const char *start = at;

	for (const weft_arg *arg = args; arg->type && arg - args < WIRE_ARGS_MAX; arg++) {
		uint64_t bits = arg->as.bits;
		uint32_t type = arg->type;

		if (at > end)
			return NULL;
		if (type == WEFT_TYPE_AT) {
			encoder->chunk->flags |= WIRE_CHUNK_TIMED;
		} else if (type == WEFT_TYPE_TRACK && arg->as.track) {
			bits = __atomic_load_n(&arg->as.track->ticket, __ATOMIC_ACQUIRE);
			if (bits >> 32 != encoder->epoch)
				return NULL;
			bits = (uint32_t)bits;
		} else if (type > WEFT_TYPE_NAME) {
			continue;
		} else if (own_keys || type >= WEFT_TYPE_TEXT) {
			at = encoder_strings(at, end, arg, own_keys && type != WEFT_TYPE_NAME,
					     (size_t)(at - start));
			if (!at)
				return NULL;
			continue;
		}
		*at++ = (char)type;
		at = encoder_put(at, &bits, sizeof(bits));
	}
	return at;
}

/* Fills in the length at `field` of the arguments that end at `at`. Returns the record's end. */
ENCODER_INLINE char *encoder_close_args(char *field, char *at)
{
	uint32_t len = (uint32_t)(at - field) - 4;

	memcpy(field, &len, sizeof(len));
	return field + 4 + wire_align(len, 4);
}

/* Is there room for a record's fixed part, and can `now` be written as a short time? */
ENCODER_INLINE bool encoder_ready(const struct encoder *encoder, uint64_t now)
{
	return (uint32_t)encoder->commit < encoder->limit &&
	       !((now - encoder->base) >> ENCODER_TIME_BITS);
}

/* Makes `now` writable as a short time. */
static inline bool encoder_rebase(struct encoder *encoder, uint64_t now)
{
	if ((uint32_t)encoder->commit + 16 >= encoder->limit)
		return encoder_ready(encoder, now);
	if (!encoder_ready(encoder, now)) {
		encoder_head(encoder->bytes + (uint32_t)encoder->commit, WIRE_TIME | WIRE_HAS_VALUE,
			     0, 0, now);
		encoder->base = now;
		encoder_publish(encoder, 16, 0);
	}
	return true;
}

ENCODER_INLINE void encoder_push(struct encoder *encoder, uint32_t id, uint64_t now, uint16_t at)
{
	struct encoder_frame *frame = &encoder->frames[encoder->depth++];

	frame->start = now;
	frame->id = id;
	frame->at = at;
	frame->chain_at = encoder->chain_at;
}

/* Writes any record; a WIRE_BEGIN needs depth < WIRE_DEPTH_MAX, and a WIRE_END an open span. It
 * also fails when `now` needs encoder_rebase(). */
ENCODER_INLINE bool encoder_write(struct encoder *encoder, struct encoder_record record,
				  uint64_t now)
{
	if (__builtin_expect(!encoder_ready(encoder, now), 0))
		return false;

	uint32_t offset = (uint32_t)encoder->commit;
	uint32_t time = (uint32_t)(now - encoder->base);
	char *start = encoder->bytes + offset;
	char *at;

	if (record.type == WIRE_END && !record.id && !record.args) {
		uint32_t word = time << 1 | WIRE_SHORT_END;

		at = encoder_put(start, &word, sizeof(word));
	} else if (!record.args) {
		at = encoder_head(start, record.type, record.id, time, record.value);
	} else {
		char *field = encoder_head(start, record.type | WIRE_HAS_ARGS, record.id, time,
					   record.value);

		at = encoder_args(encoder, field + 4, encoder->bytes + encoder->limit, record.args,
				  record.own_keys);
		if (!at)
			return false;
		at = encoder_close_args(field, at);
	}
	/* In this order, a longjmp() out of the middle cuts a span short and never repeats one. */
	if (record.type == WIRE_END)
		encoder->depth--;
	encoder_publish(encoder, (uint32_t)(at - start), record.events);
	if (record.type == WIRE_BEGIN)
		encoder_push(encoder, record.id, now, (uint16_t)offset);
	return true;
}

static inline char *encoder_chain_record(char *at, const void *words)
{
	char *field = encoder_head(at, WIRE_CHAIN | WIRE_HAS_ARGS, 0, 0, 0);

	return encoder_close_args(field, words ? encoder_put(field + 4, words, WIRE_CHAIN_SIZE)
					       : field + 4);
}

/* From here on the thread is in the chain of these four words, or with NULL in none. */
static inline bool encoder_chain(struct encoder *encoder, const void *words)
{
	uint32_t offset = (uint32_t)encoder->commit;

	if (!words && !encoder->chain_at)
		return true;
	if (offset >= encoder->limit)
		return false;

	char *start = encoder->bytes + offset;
	encoder_publish(encoder, (uint32_t)(encoder_chain_record(start, words) - start), 0);
	encoder->chain_at = words ? (uint16_t)offset : 0;
	return true;
}

/* Writes a frame's WIRE_OPEN, with as many of its arguments as `room` allows. */
static inline char *encoder_carry(char *at, const struct encoder_frame *frame, const char *old,
				  uint32_t old_era, uint32_t room, bool name_only)
{
	struct wire_view view = { 0 };
	struct wire_arg arg;
	uint32_t len = 0;

	if (frame->at)
		wire_read(old + frame->at, WIRE_CHUNK_SIZE - frame->at, &view);
	for (uint32_t size;
	     view.args && (size = wire_read_arg(view.args + len, view.args_len - len, &arg));
	     len += size)
		if (len + size + 8 > room || (name_only && arg.type != WEFT_TYPE_NAME))
			break;
	at = encoder_head(at, WIRE_OPEN | WIRE_HAS_VALUE | (len ? WIRE_HAS_ARGS : 0), frame->id,
			  view.type == WIRE_OPEN && view.time ? view.time : old_era, frame->start);
	return len ? encoder_close_args(at, encoder_put(at + 4, view.args, len)) : at;
}

/* Moves to a new chunk, and opens it with all that a reader needs in order to read it alone. The
 * old chunk must still be intact. The caller fills in the rest of `chunk`. */
static inline void encoder_start(struct encoder *encoder, struct wire_chunk *chunk, char *bytes,
				 uint64_t now, const void *chain)
{
	const char *old = encoder->bytes;
	uint32_t old_era = encoder->chunk ? encoder->chunk->clock_era : 0;
	char *at = encoder_head(bytes, WIRE_TIME | WIRE_HAS_VALUE, 0, 0, now);
	uint16_t old_chain_at = 0, new_chain_at = 0;

	for (uint32_t i = 0; i < encoder->depth; i++) {
		struct encoder_frame *frame = &encoder->frames[i];
		uint32_t carried = (uint32_t)(at - bytes) - 16 * i;
		uint32_t room = carried < ENCODER_CARRY_ALL ? ENCODER_CARRY_ALL - carried : 0;

		if (frame->chain_at != old_chain_at && (room || new_chain_at)) {
			const char *words =
				frame->chain_at && room ? old + frame->chain_at + 12 : NULL;

			old_chain_at = frame->chain_at;
			new_chain_at = words ? (uint16_t)(at - bytes) : 0;
			at = encoder_chain_record(at, words);
		}
		uint16_t offset = (uint16_t)(at - bytes);
		at = encoder_carry(at, frame, old, old_era,
				   room < ENCODER_CARRY_SPAN ? room : ENCODER_CARRY_SPAN,
				   room < ENCODER_CARRY_ALL / 2);
		frame->at = offset;
		frame->chain_at = new_chain_at;
	}

	encoder->bytes = bytes;
	encoder->chunk = chunk;
	encoder->base = now;
	encoder->limit = WIRE_CHUNK_SIZE - ENCODER_HEAD_MAX - ENCODER_ARG_ROOM;
	encoder->chain_at = new_chain_at;
	encoder->commit = 0;
	encoder_publish(encoder, (uint32_t)(at - bytes), 0);
	encoder_chain(encoder, chain);
}

/* An entry of the names table, before it is written. */
struct encoder_entry {
	struct wire_entry head;
	const char *strings[WIRE_ENTRY_STRINGS + WIRE_ARGS_MAX]; /* NULL is empty */
	uint32_t key_count;
	const void *tail;
	uint32_t tail_size;
};

/* Splits a category from its level. */
static inline uint8_t encoder_level(const char **category)
{
	return **category >= 1 && **category <= 4 ? (uint8_t)(*(*category)++ - 1) : 1;
}

static inline void encoder_describe(struct encoder_entry *entry, const weft_site *site,
				    const weft_arg *args)
{
	*entry = (struct encoder_entry){
		.head = { .kind = (uint8_t)site->kind, .number = site->line },
		.strings = { site->category, site->name, site->file },
	};
	entry->head.level = encoder_level(&entry->strings[0]);
	for (const weft_arg *arg = args; arg && arg->type && arg - args < WIRE_ARGS_MAX; arg++) {
		if (arg->type == WEFT_TYPE_SCOPE)
			entry->head.scope = (uint8_t)arg->as.bits;
		else if (arg->type == WEFT_TYPE_UNIT)
			entry->strings[3] = arg->key;
		else if (arg->type <= WEFT_TYPE_TEXT && !(site->flags & WEFT_SITE_VARYING_KEYS))
			entry->strings[WIRE_ENTRY_STRINGS + entry->key_count++] = arg->key;
	}
}

static inline void encoder_describe_track(struct encoder_entry *entry, const weft_track *track)
{
	*entry = (struct encoder_entry){
		.head = { .kind = WIRE_KIND_TRACK,
			  .number = (uint32_t)track->sort_index,
			  .other = track->device_sort_index },
		.strings = { track->device, track->name, track->device_label },
	};
}

/* The length at which one of an entry's strings is stored. */
static inline size_t encoder_string_len(const char *text)
{
	size_t len = text ? strnlen(text, WIRE_NAME_MAX + 1) : 0;

	return len > WIRE_NAME_MAX ? encoder_cut(text, WIRE_NAME_MAX) : len;
}

static inline uint32_t encoder_entry_size(const struct encoder_entry *entry)
{
	size_t size = sizeof(entry->head) + entry->tail_size;

	for (uint32_t i = 0; i < WIRE_ENTRY_STRINGS + entry->key_count; i++)
		size += encoder_string_len(entry->strings[i]) + 1;
	return wire_align((uint32_t)size, WIRE_ENTRY_ALIGN);
}

/* Writes an entry into `size` zeroed bytes, such that a reader at any moment can step over it. */
static inline void encoder_entry_write(const struct encoder_entry *entry, struct wire_entry *out,
				       uint32_t size)
{
	char *at = (char *)(out + 1);

	/* The fence keeps the size ahead of the rest, which a reader would take for the next entry.
	 */
	__atomic_store_n(&out->size, size, __ATOMIC_RELAXED);
	atomic_signal_fence(memory_order_seq_cst);
	memcpy(&out->level, &entry->head.level, sizeof(*out) - offsetof(struct wire_entry, level));
	for (uint32_t i = 0; i < WIRE_ENTRY_STRINGS + entry->key_count; i++) {
		const char *text = entry->strings[i];

		at = (text ? encoder_put(at, text, encoder_string_len(text)) : at) + 1;
	}
	if (entry->tail_size)
		memcpy(at, entry->tail, entry->tail_size);
	__atomic_store_n(&out->kind, entry->head.kind, __ATOMIC_RELEASE);
}
