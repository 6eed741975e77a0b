#include "format/chrome/members.h"

#include "base/json.h"
#include "base/map.h"
#include "base/units.h"
#include "format/chrome/dialect.h"

#define NO_BASE INT64_MIN

static int64_t find_base(const cJSON *members)
{
	int64_t clang_us = json_get_int(members, "beginningOfTime", NO_BASE);
	int64_t base_ns =
		json_get_int(json_get(members, "viztracer_metadata"), CHROME_BASE, NO_BASE);

	if (clang_us > 0 && clang_us < TIME_LIMIT / NS_PER_US)
		base_ns = clang_us * NS_PER_US;
	return json_get_int(members, CHROME_BASE, base_ns);
}

static void apply_summary(struct input *input, cJSON *members)
{
	cJSON *summary = json_get(members, CHROME_SUMMARY), *item;

	if (!json_get(summary, "events"))
		return;
	cJSON_DetachItemViaPointer(members, summary);
	input_restore_summary(input, summary);

	int budget = 8; /* each is a search, and weft derives only a few */
	cJSON_ArrayForEach (item, json_get(summary, "derived_keys")) {
		if (cJSON_IsString(item) && budget-- > 0)
			cJSON_DeleteItemFromObjectCaseSensitive(members, item->valuestring);
	}
	cJSON_ArrayForEach (item, json_get(summary, "displaced_keys")) {
		if (item->string)
			cJSON_AddItemToObject(members, item->string, cJSON_Duplicate(item, true));
	}
	cJSON_Delete(summary);
}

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

/* The first input's value keeps its key. */
static void merge(struct input *input, cJSON *members)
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

static bool is_time(int64_t ns)
{
	return ns > -TIME_LIMIT && ns < TIME_LIMIT;
}

void chrome_apply_members(struct input *input, cJSON *members)
{
	int64_t base_ns = find_base(members), origin_ns = json_get_int(members, CHROME_ORIGIN, 0);

	/* This moves the events back onto the clock that they were recorded with. */
	input->correction_ns = is_time(origin_ns) ? origin_ns : 0;
	if (is_time(base_ns)) {
		input->has_wall_clock = true;
		input->wall_offset_ns = base_ns - input->correction_ns;
	}
	cJSON_DeleteItemFromObjectCaseSensitive(members, CHROME_BASE);
	cJSON_DeleteItemFromObjectCaseSensitive(members, CHROME_ORIGIN);
	apply_summary(input, members);
	merge(input, members);
}
