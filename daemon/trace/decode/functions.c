#include "trace/decode/functions.h"

#include <inttypes.h>
#include <stdio.h>

#define ADDRESS_DIGITS 16

static bool parse(struct str name, uint64_t *address, struct buf *build_id)
{
	const struct str prefix = STR(WIRE_FUNCTION_PREFIX);
	char text[128];
	uint8_t byte;

	if (!str_starts(name, prefix) || name.len < prefix.len + ADDRESS_DIGITS ||
	    name.len >= sizeof(text))
		return false;
	snprintf(text, sizeof(text), "%.*s", STR_FORMAT(name));
	build_id->len = 0;
	for (size_t at = prefix.len + ADDRESS_DIGITS;
	     at < name.len && sscanf(text + at, "%2" SCNx8, &byte) == 1; at += 2)
		buf_add(build_id, &byte, 1);
	return sscanf(text + prefix.len, "%16" SCNx64, address) == 1;
}

static void note_once(struct trace *trace, struct str path)
{
	char *note = mem_printf(
		"some functions in %.*s have no name (keep that file, as it was built and unstripped, until the dump)",
		STR_FORMAT(path));
	bool noted = false;

	for (size_t i = 0; i < trace->notes.len; i++)
		noted |= !strcmp(trace->notes.items[i], note);
	if (!noted)
		trace_note(trace, "%s", note);
	free(note);
}

void functions_name(struct trace *trace, struct names *names, struct symbols **symbols)
{
	struct buf scratch = { 0 };
	uint64_t address;

	for (size_t i = 0; i < names->list.len; i++) {
		struct site *site = &names->list.items[i].site;

		if (!str_equal(site->category, STR(WIRE_FUNCTION_CATEGORY)) ||
		    !parse(site->name, &address, &scratch))
			continue;
		if (!*symbols)
			*symbols = symbols_new();

		/* Only one who has read a file knows its id, so a client learns nothing of others.
		 */
		struct str id = scratch.len ? buf_str(&scratch) : SYMBOLS_NO_ID;
		struct str name =
			symbols_at_address(symbols_module(*symbols, site->file, id), address);
		if (!name.len) {
			const char *slash = memrchr(site->file.text, '/', site->file.len);
			size_t folder = slash ? (size_t)(slash + 1 - site->file.text) : 0;

			scratch.len = 0;
			buf_printf(&scratch, "%.*s+0x%" PRIx64, (int)(site->file.len - folder),
				   site->file.text + folder, address);
			name = buf_str(&scratch);
			note_once(trace, site->file);
		}
		site->name = trace_keep(trace, name);
	}
	buf_free(&scratch);
}
