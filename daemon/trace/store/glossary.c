#include "trace/store/glossary.h"

#include "trace/store/halves.h"

bool glossary_find(struct source *source, uint32_t id, struct name *name)
{
	struct buf *copy = &source->glossary.table;
	size_t missing = source->names.head->size - copy->len;

	if (missing) {
		store_read(store_of(source), &source->names, copy->len, missing,
			   buf_reserve(copy, missing));
		copy->len += missing;
	}
	return names_peek(buf_str(copy), id, name);
}

void glossary_update(struct source *source, size_t from)
{
	struct glossary *glossary = &source->glossary;
	size_t size = source->names.head->size - from;
	struct names added;

	glossary->table.len = MIN(glossary->table.len, from);
	if (glossary->has_halves || !size)
		return;

	char *bytes = mem_resize(NULL, size);
	store_read(store_of(source), &source->names, from, size, bytes);
	names_parse(&added, bytes, size);
	for (size_t i = 0; i < added.list.len; i++) {
		glossary->has_halves |= halves_include(added.list.items[i].entry.kind);
		glossary->has_steps |= added.list.items[i].entry.kind == WEFT_KIND_STEP;
	}
	names_free(&added);
}

void glossary_free(struct glossary *glossary)
{
	buf_free(&glossary->table);
	free(glossary->half_keys.items);
	*glossary = (struct glossary){ .has_halves = glossary->has_halves,
				       .has_steps = glossary->has_steps };
}
