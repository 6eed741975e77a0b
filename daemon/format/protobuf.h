/* protobuf.h - the protobuf wire format, inline because it is the inner loop of reading and
 * writing. Any thread. The decoder trusts nothing.
 * pb_put*() write into room that the caller reserved, and return the new end. */
#pragma once
#include <endian.h>

#include "base/text.h"
#include "base/varint.h"

#define PB_SHORT 0x80	/* lengths below this take one byte */
#define PB_FIELD_MAX 16 /* bytes in a tag and a varint */
#define PB_TEXT_GROWTH (sizeof(TEXT_REPLACEMENT) - 1)

enum pb_wire {
	PB_VARINT = 0,
	PB_FIXED64 = 1,
	PB_BYTES = 2,
	PB_FIXED32 = 5,
};

/* Field numbers and wire types go together as tags, so a field of the wrong type is unknown. */
#define PB_TAG(number, wire) ((number) << 3 | PB_##wire)

/* The tag and the value of a varint or fixed64 field, or the tag and the length of a longer one. */
static inline __attribute__((always_inline)) char *pb_put(char *at, uint32_t tag, uint64_t value)
{
	at = varint_put(at, tag);
	if ((tag & 7) != PB_FIXED64)
		return varint_put(at, value);
	value = htole64(value);
	return (char *)memcpy(at, &value, sizeof(value)) + sizeof(value);
}

char *pb_put_close_long(char *start, char *end);

/* Ends a nested message whose contents began at `start`, which pb_put(at, tag, 0) returned. */
static inline char *pb_put_close(char *start, char *end)
{
	if (UNLIKELY(end - start >= PB_SHORT))
		return pb_put_close_long(start, end);
	start[-1] = (char)(end - start);
	return end;
}

char *pb_put_repaired(char *at, uint32_t tag, struct str text);

/* Any bytes; they are repaired to UTF-8, as a protobuf string must be. */
static inline char *pb_put_text(char *at, uint32_t tag, struct str text)
{
	const uint64_t ones = UINT64_MAX / 0xff;
	char *to = pb_put(at, tag, text.len);
	uint64_t word, seen = 0; /* a NUL or a byte past ASCII sets the top bit of a byte here */
	size_t i = 0;

	for (; i + sizeof(word) <= text.len; i += sizeof(word)) {
		memcpy(&word, text.text + i, sizeof(word));
		memcpy(to + i, &word, sizeof(word));
		seen |= word | (word - ones);
	}
	for (; i < text.len; i++) {
		word = (uint8_t)(to[i] = text.text[i]);
		seen |= word | (word - 1);
	}
	return LIKELY(!(seen & ones << 7)) ? to + text.len : pb_put_repaired(at, tag, text);
}

static inline __attribute__((always_inline)) void pb_add(struct buf *buf, uint32_t tag,
							 uint64_t value)
{
	char *end = pb_put(buf_reserve(buf, PB_FIELD_MAX), tag, value);

	buf->len = end - buf->data;
}

/* One item of a packed array. */
static inline void pb_add_varint(struct buf *buf, uint64_t value)
{
	char *end = varint_put(buf_reserve(buf, PB_FIELD_MAX), value);

	buf->len = end - buf->data;
}

static inline void pb_add_bytes(struct buf *buf, uint32_t tag, struct str bytes)
{
	pb_add(buf, tag, bytes.len);
	buf_add(buf, bytes.text, bytes.len);
}

/* Starts a nested message. Returns where its contents begin, for pb_close(). */
static inline __attribute__((always_inline)) size_t pb_open(struct buf *buf, uint32_t tag)
{
	pb_add(buf, tag, 0);
	return buf->len;
}

static inline void pb_close(struct buf *buf, size_t start)
{
	char *end = buf_reserve(buf, PB_FIELD_MAX);

	buf->len = pb_put_close(buf->data + start, end) - buf->data;
}

void pb_add_text(struct buf *buf, uint32_t tag, struct str text); /* as pb_put_text() */

/* A message being decoded. After pb_next() or pb_varint() has failed, `broken` tells why. */
struct pb {
	const uint8_t *at, *end;
	bool broken;
};

struct pb_field {
	uint64_t tag;
	uint64_t value; /* of a number, or the length of `bytes` */
	const char *bytes;
};

static inline struct pb pb_over(struct str bytes)
{
	const uint8_t *at = (const uint8_t *)(bytes.len ? bytes.text : "");

	return (struct pb){ at, at + bytes.len, false };
}

static inline struct str pb_str(const struct pb_field *field)
{
	return (struct str){ field->bytes, (field->tag & 7) == PB_BYTES ? field->value : 0 };
}

static inline __attribute__((always_inline)) bool pb_varint(struct pb *pb, uint64_t *value)
{
	if (pb->at == pb->end)
		return false;
	*value = *pb->at++;
	if (LIKELY(*value < 0x80))
		return true;
	*value &= 0x7f;
	for (unsigned shift = 7; shift < 64 && pb->at < pb->end; shift += 7) {
		*value |= (uint64_t)(*pb->at & 0x7f) << shift;
		if (*pb->at++ < 0x80)
			return true;
	}
	pb->broken = true;
	return false;
}

static inline __attribute__((always_inline)) bool pb_value(struct pb *pb, struct pb_field *field)
{
	unsigned wire = field->tag & 7;
	uint64_t size = wire == PB_FIXED64 ? 8 : 4;

	field->bytes = NULL;
	if (wire == PB_VARINT)
		return pb_varint(pb, &field->value);
	if (wire == PB_BYTES ? !pb_varint(pb, &size) : wire != PB_FIXED64 && wire != PB_FIXED32)
		return false;
	if (size > (size_t)(pb->end - pb->at))
		return false;
	field->bytes = (const char *)pb->at;
	field->value = size;
	if (wire != PB_BYTES) {
		uint64_t little = 0;

		/* A copy of a constant size is one load. */
		if (wire == PB_FIXED64)
			memcpy(&little, pb->at, sizeof(uint64_t));
		else
			memcpy(&little, pb->at, sizeof(uint32_t));
		field->value = le64toh(little);
	}
	pb->at += size;
	return true;
}

static inline __attribute__((always_inline)) bool pb_next(struct pb *pb, struct pb_field *field)
{
	if (!pb_varint(pb, &field->tag))
		return false;
	if (LIKELY(field->tag >> 3 && pb_value(pb, field)))
		return true;
	pb->broken = true;
	return false;
}

/* Visits the fields of `message` as far as they can be decoded. */
#define pb_for_each(field, message)                                                        \
	for (struct pb field##_pb = pb_over(message); field##_pb.at; field##_pb.at = NULL) \
		for (struct pb_field field; pb_next(&field##_pb, &(field));)

bool pb_next_tagged(struct pb *pb, uint32_t tag, struct pb_field *field);
/* For small messages: the last such field, or one whose `tag` and `value` are 0. */
struct pb_field pb_find(struct str message, uint32_t tag);
uint64_t pb_get(struct str message, uint32_t tag);
struct str pb_get_str(struct str message, uint32_t tag);
bool pb_is_valid(struct str message); /* at its top level */
