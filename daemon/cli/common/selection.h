/* selection.h - the options that choose what programs record, for `start` and `record`. */
#pragma once
#include "base/json.h"
#include "base/options.h"
#include "trace/event.h"

extern const struct option_spec selection_options[];

extern struct selection {
	const char *categories; /* or NULL */
	const char *kernel;	/* likewise */
	bool has_level;
	enum level level;
} selection;

/* A control request that carries what was given. */
cJSON *selection_request(const char *name);
