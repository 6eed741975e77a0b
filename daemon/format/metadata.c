#include "format/metadata.h"

#include "base/json.h"
#include "base/map.h"

static cJSON *remember(struct map *keys, cJSON *item)
{
	struct str key = str_from(item->string);
	cJSON *earlier = map_get(keys, str_hash(key, 0), str_hash(key, 1));

	if (!earlier)
		map_put(keys, str_hash(key, 0), str_hash(key, 1), item);
	return earlier;
}

static bool prints_alike(const cJSON *a, const cJSON *b)
{
	char *a_text = cJSON_PrintUnformatted(a), *b_text = cJSON_PrintUnformatted(b);
	bool alike = str_equal(str_from(a_text), str_from(b_text));

	cJSON_free(a_text);
	cJSON_free(b_text);
	return alike;
}

static void keep_differences(struct input *input, cJSON *differences)
{
	cJSON *metadata = input->trace->metadata, *all = json_get(metadata, "merged_metadata");

	if (!cJSON_IsArray(all))
		all = cJSON_AddArrayToObject(metadata, "merged_metadata");

	cJSON *row = json_add_row(all);
	json_add_str(row, "input", str_from(basename(input->name.text)));
	cJSON_AddItemToObject(row, "metadata", differences);
}

void metadata_merge(struct input *input, cJSON *members)
{
	cJSON *metadata = input->trace->metadata, *differences = cJSON_CreateObject(), *item;
	struct map keys = { 0 };

	cJSON_ArrayForEach (item, metadata)
		remember(&keys, item);
	while (members->child) {
		item = cJSON_DetachItemViaPointer(members, members->child);

		const cJSON *earlier = remember(&keys, item);
		if (earlier && prints_alike(earlier, item))
			cJSON_Delete(item);
		else /* this call keeps the item's key */
			cJSON_AddItemToArray(earlier ? differences : metadata, item);
	}
	if (differences->child)
		keep_differences(input, differences);
	else
		cJSON_Delete(differences);
	map_free(&keys);
}
