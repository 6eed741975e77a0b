/* names.h - one process's names table, checked and indexed. One thread.
 * The bytes are a private copy of a client's, and may be anything. */
#pragma once
#include <weft_wire.h>

#include "trace/event.h"

struct name {
	struct wire_entry entry;
	struct site site; /* for a track: `category` is its device and `file` that device's label */
	struct str unit;
	struct str
		tail; /* a trace point's keys, each with its NUL; or what its kind says follows */
	/* For the user of the table. */
	const struct site *interned;
	struct track *track;
	uint64_t key;
};

/* All zeros is an empty table. */
struct names {
	char *bytes;
	ARRAY(struct name) list;
	uint32_t *places; /* for each id, 1 + its place in `list`, or 0 */
	uint32_t id_limit;
};

/* Takes `bytes`, which came from malloc(). Entries that are unfinished or malformed are left out.
 */
void names_parse(struct names *names, char *bytes, size_t size);
void names_free(struct names *names); /* leaves it empty */

/* Reads one entry of a table that has not been parsed, as far as its category and name. */
#define NAMES_PEEK_BYTES (sizeof(struct wire_entry) + 2 * (size_t)(WIRE_NAME_MAX + 1))
bool names_peek(struct str table, uint32_t id, struct name *name);

static inline struct name *names_get(const struct names *names, uint32_t id)
{
	return id < names->id_limit && names->places[id] ? &names->list.items[names->places[id] - 1]
							 : NULL;
}

/* What a record's arguments say besides its values. */
struct name_options {
	bool has_name, has_time;
	struct str name;
	int64_t time_ns; /* on the client's CLOCK_MONOTONIC */
	uint32_t track;	 /* an id, or 0 */
};

/* Appends a record's values to `out`, as args.h packs them. `name` gives their keys, and either may
 * be NULL. Returns false if the bytes are malformed. */
bool names_read_args(const struct name *name, const char *bytes, uint32_t len, struct buf *out,
		     struct name_options *options);
