/* Any payload is refused or parsed, and every string that it gives can be read. */
#include "format/marker.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buf copy = { 0 };
	struct marker marker;
	struct arg arg;

	if (!marker_parse((struct str){ (const char *)data, size }, &marker))
		return 0;
	args_add_text(&copy, marker.name, marker.category);
	args_add_text(&copy, marker.track, marker.scope);
	while (marker_next_arg(&marker, &arg))
		args_add(&copy, &arg);
	buf_free(&copy);
	return 0;
}
