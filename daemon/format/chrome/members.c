#include "format/chrome/members.h"

#include "base/json.h"
#include "base/units.h"
#include "format/chrome/dialect.h"
#include "format/metadata.h"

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
	metadata_merge(input, members);
}
