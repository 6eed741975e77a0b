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
		"some functions in %.*s have no name (keep that file, as it was built, unstripped and readable, until the dump)",
		STR_FORMAT(path));
	bool noted = false;

	for (size_t i = 0; i < trace->notes.len; i++)
		noted |= !strcmp(trace->notes.items[i], note);
	if (!noted)
		trace_note(trace, "%s", note);
	free(note);
}

void functions_name_one(struct trace *trace, struct site *site, struct symbols **symbols,
			uid_t reader)
{
	struct buf scratch = { 0 };
	uint64_t address;

	if (str_equal(site->category, STR(WIRE_FUNCTION_CATEGORY)) &&
	    parse(site->name, &address, &scratch)) {
		if (!*symbols)
			*symbols = symbols_new();

		struct str id = scratch.len ? buf_str(&scratch) : SYMBOLS_NO_ID;
		struct str name = symbols_at_address(
			symbols_module(*symbols, site->file, id, reader), address);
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

void functions_name(struct trace *trace, struct names *names, struct symbols **symbols,
		    uid_t reader)
{
	for (size_t i = 0; i < names->list.len; i++)
		functions_name_one(trace, &names->list.items[i].site, symbols, reader);
}
