/* identity.h - gives each span the ids that OpenTelemetry needs. One thread.
 * Many spans of weft can carry the same ids of a chain, and others carry none, but in OpenTelemetry
 * every span has an id of its own and one parent. docs/otlp.md states the rules. */
#pragma once
#include "base/map.h"
#include "trace/event.h"

struct identity {
	struct chain ids;
	bool chained;	     /* it is in a chain, or inside a span that is */
	uint64_t chain_span; /* then, the chain's span id */
};

/* All zeros, but for `seed`, which must differ between traces. */
struct identities {
	uint64_t seed, made;
	struct map claimed[2]; /* the chains' span ids in use: the recent, and those before them */
};

/* `enclosing` may be NULL. */
struct identity identity_begin(struct identities *all, const struct event *event,
			       const struct identity *enclosing);
void identity_end(struct identities *all, const struct identity *identity);
void identities_free(struct identities *all);
