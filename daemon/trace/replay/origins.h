/* origins.h - the latest OUT of each flow, in bounded memory. One thread.
 * OUTs go into a ring, each linked to the one before it with the same hash. Most are answered soon,
 * so unlike a map this touches little but its newest end. One that is still unanswered when the
 * ring comes round stays for another lap: that is the slow request which somebody is looking for.
 */
#pragma once
#include "trace/registry.h"

#define ORIGINS_RING_BITS 18
#define ORIGINS_RING (1U << ORIGINS_RING_BITS)
#define ORIGINS_SPARED (ORIGINS_RING / 8) /* unanswered ones, in a row */

struct origin {
	int64_t ts_ns;
	uint64_t ordinal; /* of the OUT; 0 if the filter left it out */
	uint64_t owner;	  /* the ordinal of its span or instant */
	uint32_t uid;
	uint32_t track; /* the index of its source's */
	bool matched;
	bool closed;
};

/* All zeros is an empty table. */
struct origins {
	struct origin_slot *ring;
	uint32_t *newest; /* by hash: a place in the ring, below more bits of its hash */
	uint64_t added;
	uint32_t debt;	    /* for sparing; each new OUT pays a little off */
	uint64_t unmatched; /* OUTs that no IN has joined so far */
};

/* Lends a blank origin for an OUT, to be filled in; `matched` if it passes on a flow that is. */
struct origin *origins_add(struct origins *origins, const struct input *input,
			   const struct event *flow, bool matched);
/* Lends the origin that `flow` joins at `ts_ns`, now matched, or returns NULL. `offset_ns` is the
 * input's. */
const struct origin *origins_join(struct origins *origins, struct input *input, int64_t offset_ns,
				  const struct event *flow, int64_t ts_ns);
/* Lends the origin that `age` others have followed, and sets the `key` and `id` of `flow` to its
 * own. Returns NULL if it is no longer the latest of its flow. */
const struct origin *origins_at(const struct origins *origins, const struct input *input,
				uint32_t age, struct event *flow);
/* Keeps its memory and its hash, so that another pass forgets the very same origins. */
void origins_clear(struct origins *origins);
void origins_free(struct origins *origins);

/* Sorts and joins the input's blind spots; origins_join() needs that done. */
void origins_prepare(struct input *input);

/* A key that means nothing in any other input. */
static inline uint64_t scoped_key(const struct input *input, uint64_t key)
{
	return key ^ map_mix(input->index);
}
