#include "trace/decode/metadata.h"

#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

#define KEYS_MAX 1000 /* of one user */

struct item {
	cJSON *value;
	uint32_t uid;
};

static bool take_room(struct metadata *metadata, uint32_t uid)
{
	uintptr_t count = (uintptr_t)map_get(&metadata->counts, uid, 0);

	if (count == KEYS_MAX)
		return false;
	map_put(&metadata->counts, uid, 0, (void *)(count + 1));
	return true;
}

static struct item *find(const struct metadata *metadata, const struct buf *key)
{
	return map_get(&metadata->items, str_hash(buf_str(key), 1), str_hash(buf_str(key), 2));
}

/* Returns what the key held before, and has no more. */
static struct item replace(struct metadata *metadata, struct buf *key, struct item item)
{
	cJSON *all = metadata->trace->metadata;
	struct item *place = find(metadata, key);

	if (!place) {
		place = MEM_NEW(struct item);
		*place = (struct item){ json_get(all, buf_text(key)), item.uid };
		map_put(&metadata->items, str_hash(buf_str(key), 1), str_hash(buf_str(key), 2),
			place);
	}

	struct item old = { cJSON_DetachItemViaPointer(all, place->value), place->uid };
	cJSON_AddItemToObject(all, buf_text(key), item.value);
	*place = item;
	return old;
}

static void put(struct metadata *metadata, struct buf *key, struct item item)
{
	for (struct item *held; (held = find(metadata, key)) && held->uid != item.uid;) {
		if (!item.uid)
			item = replace(metadata, key, item);
		buf_printf(key, " (uid %u)", item.uid);
	}
	if (find(metadata, key) || take_room(metadata, item.uid))
		item = replace(metadata, key, item);
	else
		metadata->left_out++;
	cJSON_Delete(item.value);
}

void metadata_add(struct metadata *metadata, const struct name *name, uint32_t uid)
{
	struct buf packed = { 0 }, key = { 0 }, text = { 0 };
	struct name_options options;
	struct wire_arg wire;
	struct arg arg;

	names_read_args(NULL, name->tail.text,
			wire_read_arg(name->tail.text, name->tail.len, &wire), &packed, &options);
	if (args_next(&(struct str){ packed.data, packed.len }, &arg)) {
		bool bare = arg.type <= ARG_BOOL && (arg.type != ARG_REAL || isfinite(arg.real));

		text_add_utf8(&key, name->site.name);
		args_format_value(&text, &arg);

		cJSON *value =
			bare ? cJSON_CreateRaw(buf_text(&text)) : json_new_str(buf_str(&text));
		put(metadata, &key, (struct item){ value, uid });
	}
	buf_free(&packed);
	buf_free(&key);
	buf_free(&text);
}

void metadata_finish(struct metadata *metadata)
{
	if (metadata->left_out)
		trace_note(metadata->trace, "%s metadata values were left out, past %d keys",
			   units_count(metadata->left_out).text, KEYS_MAX);
	map_for_each (entry, &metadata->items)
		free(entry->value);
	map_free(&metadata->items);
	map_free(&metadata->counts);
}
