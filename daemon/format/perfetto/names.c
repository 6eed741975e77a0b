#include "format/perfetto/names.h"

#include <endian.h>

#define LONG_TEXT (UINT64_C(0xff) << 56)

/* A short string is its own key, which is quicker than any hash. */
static void make_key(struct str text, uint64_t *a, uint64_t *b)
{
	*a = 0;
	*b = (uint64_t)text.len << 56;
	if (text.len < 8) {
		for (size_t i = 0; i < text.len; i++)
			*a = *a << 8 | (uint8_t)text.text[i];
	} else if (text.len < 16) {
		uint64_t tail;

		memcpy(a, text.text, 8);
		memcpy(&tail, text.text + text.len - 8, 8);
		*b |= le64toh(tail) >> 8;
	} else {
		*a = str_hash(text, 1);
		*b = str_hash(text, 2) | LONG_TEXT;
	}
}

uint32_t names_number(struct names *names, struct str text)
{
	uint64_t a;
	uint64_t b;

	make_key(text, &a, &b);

	uintptr_t number = (uintptr_t)map_get(&names->map, a, b);
	if (!number && names->map.len < NAMES_MAX) {
		number = names->map.len + 1;
		map_put(&names->map, a, b, (void *)number);
	}
	return number;
}
