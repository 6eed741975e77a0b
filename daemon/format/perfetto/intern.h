/* intern.h - numbers distinct strings from 1, without keeping them. One thread. */
#pragma once
#include <endian.h>

#include "base/map.h"
#include "base/str.h"

#define INTERN_MAX 65536

/* A string shorter than 16 bytes is its own key, which is quicker than any hash. */
struct intern_key {
	uint64_t a, b;
};

/* All zeros is an empty table. */
struct intern {
	struct map map;
};

struct intern_key intern_hash(struct str text);
/* Returns 0 for a new string once the table holds INTERN_MAX. */
uint32_t intern_number(struct intern *table, struct str text);
void intern_free(struct intern *table); /* leaves it empty */

static inline struct intern_key intern_key(struct str text)
{
	struct intern_key key = { 0, (uint64_t)(text.len + 1) << 56 };
	uint32_t halves[2];
	uint64_t tail;

	if (text.len >= 16)
		return intern_hash(text);
	if (text.len >= 8) {
		memcpy(&key.a, text.text, 8);
		memcpy(&tail, text.text + text.len - 8, 8);
		key.b |= le64toh(tail) >> 8;
	} else if (text.len >= 4) {
		memcpy(&halves[0], text.text, 4);
		memcpy(&halves[1], text.text + text.len - 4, 4);
		key.a = (uint64_t)halves[0] << 32 | halves[1];
	} else {
		for (size_t i = 0; i < text.len; i++)
			key.a = key.a << 8 | (uint8_t)text.text[i];
	}
	return key;
}
