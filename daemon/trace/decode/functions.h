/* functions.h - gives names to the trace points of libweft-functions, which knows only addresses.
 * One thread; for the CLI only. */
#pragma once
#include "trace/decode/symbols.h"
#include "trace/names.h"
#include "trace/trace.h"

/* Renames those among `names`. One that has no symbol is called "file+0xaddress", with a note.
 * *symbols is made when it is first needed; the caller frees it. Only files that `reader` could
 * read are used. */
void functions_name(struct trace *trace, struct names *names, struct symbols **symbols,
		    uid_t reader);
void functions_name_one(struct trace *trace, struct site *site, struct symbols **symbols,
			uid_t reader);
