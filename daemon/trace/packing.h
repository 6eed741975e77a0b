/* packing.h - numbers and strings in scratch records. We wrote them, so nothing is checked. */
#pragma once
#include "base/str.h"
#include "base/varint.h"

#define PACKED_MAX ((size_t)10) /* the bytes of one number */

static inline char *pack_number(char *at, uint64_t number)
{
	return varint_put(at, number);
}

static inline uint64_t unpack_number(const char **at)
{
	uint8_t byte = *(*at)++;
	uint64_t number = byte & 0x7f;

	for (unsigned shift = 7; byte & 0x80; shift += 7) {
		byte = *(*at)++;
		number |= (uint64_t)(byte & 0x7f) << shift;
	}
	return number;
}

static inline char *pack_bytes(char *at, const void *bytes, size_t size)
{
	if (size)
		memcpy(at, bytes, size);
	return at + size;
}

static inline void unpack_bytes(const char **at, void *bytes, size_t size)
{
	memcpy(bytes, *at, size);
	*at += size;
}

static inline char *pack_str(char *at, struct str s)
{
	return pack_bytes(pack_number(at, s.len), s.text, s.len);
}

static inline struct str unpack_str(const char **at)
{
	size_t len = unpack_number(at);

	*at += len;
	return (struct str){ *at - len, len };
}
