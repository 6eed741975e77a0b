/* places.h - for the reader: the process, track and site that an event names, and the metadata
 * events that describe them. One thread. */
#pragma once
#include "base/map.h"
#include "format/chrome/parse.h"
#include "trace/trace.h"

/* All zeros at first, but for `input`. */
struct chrome_places {
	struct input *input;
	struct map threads;  /* by pid and tid */
	struct map declared; /* sites, by category, name and number */
	cJSON *unknown;	     /* the metadata events that mean nothing to weft */
	size_t unknown_bytes;
};

/* A pid that is no number makes a device, and such a tid a virtual track. */
struct process *chrome_find_process(struct chrome_places *places,
				    const struct chrome_fields *fields);
struct track *chrome_find_thread(struct chrome_places *places, const struct chrome_fields *fields);
/* The result may be `room`. */
const struct site *chrome_find_site(struct chrome_places *places,
				    const struct chrome_fields *fields, struct str name,
				    struct site *room);

/* Takes an "M" event. Returns false if it had to be left out. */
bool chrome_apply_metadata(struct chrome_places *places, const struct chrome_fields *fields);
/* Hands the unknown ones over to the caller, or returns NULL. */
cJSON *chrome_take_unknown_metadata(struct chrome_places *places);
void chrome_places_free(struct chrome_places *places);

/* These give nothing, or `fallback`, for an absent or mistyped argument. */
struct str chrome_arg_text(struct str args, struct str key);
int64_t chrome_arg_int(struct str args, struct str key, int64_t fallback);
