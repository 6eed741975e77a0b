/* varint.h - seven bits a byte, lowest first, as protobuf and our own records have them. */
#pragma once
#include <stdint.h>

/* Writes at most ten bytes, and returns their end. */
static inline char *varint_put(char *at, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = (char)(number | 0x80);
	*at++ = (char)number;
	return at;
}
