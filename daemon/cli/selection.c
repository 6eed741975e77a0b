#include "cli/selection.h"

#include "base/control.h"
#include "trace/fields.h"

struct selection selection;

static const char *parse_level(const char *text, void *target)
{
	selection.has_level = true;
	return fields_level_option(text, target);
}

const struct option_spec selection_options[] = {
	{ "categories", 0, OPTION_TEXT, &selection.categories, "LIST",
	  "record only these: 'db,net*,-net.verbose'" },
	{ "level", 0, OPTION_CUSTOM, &selection.level, "LEVEL",
	  "the lowest to record: debug, info (default), critical, commercial", parse_level },
	{ 0 },
};

cJSON *selection_request(const char *name)
{
	cJSON *request = control_request(name);

	if (selection.categories)
		cJSON_AddStringToObject(request, "categories", selection.categories);
	if (selection.has_level)
		cJSON_AddStringToObject(request, "level", fields_level_name(selection.level));
	return request;
}
