#include "cli/common/selection.h"

#include "base/control.h"
#include "trace/fields.h"
#include "trace/kernel/sources.h"

struct selection selection;

static const char *parse_level(const char *text, void *target)
{
	selection.has_level = true;
	return fields_level_option(text, target);
}

static const char *parse_kernel(const char *text, void *target)
{
	unsigned sources;

	*(const char **)target = text;
	return kernel_sources_option(text, &sources);
}

const struct option_spec selection_options[] = {
	{ "categories", 0, OPTION_TEXT, &selection.categories, "LIST",
	  "record only these: 'db,net*,-net.verbose'" },
	{ "level", 0, OPTION_CUSTOM, &selection.level, "LEVEL",
	  "the lowest to record: debug, info (default), critical, commercial", parse_level },
	{ "kernel", 0, OPTION_CUSTOM, &selection.kernel, "LIST", KERNEL_SOURCES_HELP,
	  parse_kernel },
	{ 0 },
};

cJSON *selection_request(const char *name)
{
	cJSON *request = control_request(name);

	if (selection.categories)
		cJSON_AddStringToObject(request, "categories", selection.categories);
	if (selection.has_level)
		cJSON_AddStringToObject(request, "level", fields_level_name(selection.level));
	if (selection.kernel)
		cJSON_AddStringToObject(request, "kernel", selection.kernel);
	return request;
}
