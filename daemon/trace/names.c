#include "trace/names.h"

static struct str take_string(struct str *rest)
{
	struct str string = { rest->text, rest->len ? strnlen(rest->text, rest->len) : 0 };
	size_t size = MIN(string.len + 1, rest->len);

	if (size)
		*rest = (struct str){ rest->text + size, rest->len - size };
	return string;
}

static struct name read_name(const struct wire_entry *entry, const char *start)
{
	struct name name = { .entry = *entry,
			     .tail = { start + sizeof(*entry), entry->size - sizeof(*entry) } };

	name.site.category = take_string(&name.tail);
	name.site.name = take_string(&name.tail);
	name.site.file = take_string(&name.tail);
	name.unit = take_string(&name.tail);
	name.site.line = entry->number;
	name.site.level = MIN(entry->level, LEVEL_COMMERCIAL);
	/* A task's events are the public form of nested async ones. */
	if (entry->kind >= WEFT_KIND_TASK_BEGIN && entry->kind <= WEFT_KIND_TASK_INSTANT)
		name.entry.kind += WIRE_KIND_NESTED_BEGIN - WEFT_KIND_TASK_BEGIN;
	return name;
}

void names_parse(struct names *names, char *bytes, size_t size)
{
	struct wire_entry entry;

	*names = (struct names){ .bytes = bytes, .id_limit = size / WIRE_ENTRY_ALIGN + 1 };
	names->places = mem_zero(names->id_limit * sizeof(*names->places));
	for (size_t at = 0; at + sizeof(entry) <= size;) {
		memcpy(&entry, bytes + at, sizeof(entry));
		/* Zeros are an entry whose writer stopped before it began; later ones are fine. */
		if (entry.size < sizeof(entry) || entry.size % WIRE_ENTRY_ALIGN ||
		    entry.size > size - at) {
			at += WIRE_ENTRY_ALIGN;
			continue;
		}
		if (entry.kind) {
			ARRAY_PUSH(names->list, read_name(&entry, bytes + at));
			names->places[1 + at / WIRE_ENTRY_ALIGN] = names->list.len;
		}
		at += entry.size;
	}
}

bool names_peek(struct str table, uint32_t id, struct name *name)
{
	size_t at = (size_t)(id - 1) * WIRE_ENTRY_ALIGN;
	struct wire_entry entry;

	if (!id || at + sizeof(entry) > table.len)
		return false;
	memcpy(&entry, table.text + at, sizeof(entry));
	if (!entry.kind || entry.size < sizeof(entry) || entry.size > table.len - at)
		return false;
	entry.size = MIN(entry.size, NAMES_PEEK_BYTES);
	*name = read_name(&entry, table.text + at);
	return true;
}

void names_free(struct names *names)
{
	free(names->bytes);
	free(names->list.items);
	free(names->places);
	*names = (struct names){ 0 };
}

static void read_option(const struct wire_arg *wire, struct name_options *options)
{
	if (wire->type == WEFT_TYPE_NAME) {
		options->has_name = true;
		options->name = (struct str){ wire->text, wire->text_len };
	} else if (wire->type == WEFT_TYPE_AT) {
		options->has_time = true;
		options->time_ns = (int64_t)wire->bits;
	} else if (wire->type == WEFT_TYPE_TRACK) {
		options->track = (uint32_t)wire->bits;
	}
}

_Static_assert(WEFT_TYPE_TEXT - WEFT_TYPE_INT == ARG_TEXT - ARG_INT, "the types are in one order");

bool names_read_args(const struct name *name, const char *bytes, uint32_t len, struct buf *out,
		     struct name_options *options)
{
	struct str keys = name ? name->tail : (struct str){ 0 };
	struct wire_arg wire;

	for (uint32_t at = 0, size, count = 0; at < len; at += size) {
		size = wire_read_arg(bytes + at, len - at, &wire);
		if (!size || ++count > WIRE_ARGS_MAX)
			return false;
		if (wire.type < WEFT_TYPE_INT || wire.type > WEFT_TYPE_TEXT) {
			read_option(&wire, options);
			continue;
		}
		if (!out)
			continue;

		struct arg arg = { .key = wire.key ? (struct str){ wire.key, wire.key_len }
						   : take_string(&keys),
				   .type = wire.type - WEFT_TYPE_INT,
				   .bits = wire.type == WEFT_TYPE_BOOL ? wire.bits != 0 : wire.bits,
				   .text = { wire.text, wire.text_len } };
		arg.key.len = MIN(arg.key.len, WIRE_NAME_MAX);
		args_add(out, &arg);
	}
	return true;
}
