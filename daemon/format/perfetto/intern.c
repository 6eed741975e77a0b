#include "format/perfetto/intern.h"

#define LONG_TEXT (UINT64_C(0xff) << 56) /* where a short text has its length */

struct intern_key intern_hash(struct str text)
{
	return (struct intern_key){ str_hash(text, 1), str_hash(text, 2) | LONG_TEXT };
}

uint32_t intern_number(struct intern *table, struct str text)
{
	struct intern_key key = intern_key(text);
	uintptr_t number = (uintptr_t)map_get(&table->map, key.a, key.b);

	if (!number && table->map.len < INTERN_MAX) {
		number = table->map.len + 1;
		map_put(&table->map, key.a, key.b, (void *)number);
	}
	return number;
}

void intern_free(struct intern *table)
{
	map_free(&table->map);
}
