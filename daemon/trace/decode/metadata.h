/* metadata.h - gathers the WEFT_METADATA() of a snapshot's processes. One thread.
 * A key is root's, or else its first user's. Another user's value goes under "KEY (uid N)". */
#pragma once
#include "base/map.h"
#include "trace/names.h"
#include "trace/trace.h"

/* All zeros but for the trace. */
struct metadata {
	struct trace *trace;
	struct map items;  /* by two hashes of their key */
	struct map counts; /* of keys, by uid */
	uint64_t left_out;
};

void metadata_add(struct metadata *metadata, const struct name *name, uint32_t uid);
/* Notes what was left out, and frees all but the trace. */
void metadata_finish(struct metadata *metadata);
