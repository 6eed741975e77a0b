/* origins.h - the latest OUT of each flow, in bounded memory. One thread.
 * There are two generations. When the young one is full, the old one is forgotten. */
#pragma once
#include "trace/registry.h"

#define ORIGINS_PER_GENERATION 98000

struct origin {
	int64_t ts_ns;
	uint64_t ordinal; /* of the OUT; 0 if the filter left it out */
	uint64_t owner;	  /* the ordinal of its span or instant */
	bool matched;
	bool closed;
};

struct origin_generation {
	struct map map;
	struct origin *items;
	size_t len;
};

/* All zeros is an empty table. */
struct origins {
	struct origin_generation young, old;
	uint64_t unmatched; /* forgotten before any IN joined them */
};

void origins_put(struct origins *origins, const struct input *input, const struct event *flow,
		 struct origin origin);
/* Lends the origin that `flow` joins at `ts_ns`, or returns NULL. `offset_ns` is the input's. */
struct origin *origins_find(struct origins *origins, struct input *input, int64_t offset_ns,
			    const struct event *flow, int64_t ts_ns);
/* Forgets them all, which completes `unmatched`. */
void origins_free(struct origins *origins);

/* Sorts and joins the input's blind spots; origins_find() needs that done. */
void origins_prepare(struct input *input);

/* A key that means nothing in any other input. */
static inline uint64_t scoped_key(const struct input *input, uint64_t key)
{
	return key ^ map_mix(input->index);
}
