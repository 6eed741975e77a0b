#include "format/otlp/identity.h"

#define CLAIMS_MAX 100000 /* in each of the two generations */
#define OPEN ((void *)1)
#define ENDED ((void *)2)

/* The same trace gives the same ids, so sending it again makes no new spans. */
static uint64_t make_id(struct identities *all, const struct event *event)
{
	uint64_t where = map_mix(event->ts_ns) ^ (uint32_t)event->track->real_tid;
	uint64_t id = map_mix(map_mix(all->seed ^ where) + ++all->made);

	return id ? id : 1;
}

static uint64_t trace_key(const struct chain *chain)
{
	return map_mix(chain->high) ^ chain->low;
}

/* HiTrace's root span has the id 0, which OpenTelemetry forbids. */
static uint64_t wire_id(const struct chain *chain, uint64_t span)
{
	return span ? span : map_mix(trace_key(chain)) | 1;
}

static void *claim_of(const struct identities *all, const struct chain *chain, uint64_t id)
{
	void *claim = map_get(&all->claimed[0], trace_key(chain), id);

	return claim ? claim : map_get(&all->claimed[1], trace_key(chain), id);
}

static void set_claim(struct identities *all, const struct chain *chain, void *claim)
{
	if (all->claimed[0].len == CLAIMS_MAX) {
		map_free(&all->claimed[1]);
		all->claimed[1] = all->claimed[0];
		all->claimed[0] = (struct map){ 0 };
	}
	map_put(&all->claimed[0], trace_key(chain), chain->span, claim);
}

static bool same_trace(const struct identity *identity, const struct chain *chain)
{
	return identity && identity->ids.high == chain->high && identity->ids.low == chain->low;
}

static uint64_t parent_in_chain(const struct identities *all, const struct chain *chain,
				const struct identity *enclosing)
{
	uint64_t root = wire_id(chain, 0);

	if (same_trace(enclosing, chain) &&
	    (!chain->parent || enclosing->chain_span == chain->parent))
		return enclosing->ids.span;
	if (chain->parent)
		return chain->parent;
	return chain->span && claim_of(all, chain, root) ? root : 0;
}

static struct identity join_chain(struct identities *all, const struct event *event,
				  const struct identity *enclosing)
{
	const struct chain *chain = event->chain;
	struct identity identity = { *chain, true, chain->span };
	uint64_t wanted = wire_id(chain, chain->span);
	void *claim = claim_of(all, chain, wanted);

	identity.ids.parent = claim == OPEN ? wanted : parent_in_chain(all, chain, enclosing);
	if (claim || event->kind != EVENT_BEGIN) {
		identity.ids.span = make_id(all, event);
	} else {
		identity.ids.span = wanted;
		set_claim(all, &identity.ids, OPEN);
	}
	return identity;
}

struct identity identity_begin(struct identities *all, const struct event *event,
			       const struct identity *enclosing)
{
	const struct chain *chain = event->chain;
	struct identity identity = { 0 };

	if (chain && (chain->high || chain->low) &&
	    !(same_trace(enclosing, chain) && enclosing->chain_span == chain->span))
		return join_chain(all, event, enclosing);
	if (enclosing) {
		identity = *enclosing;
		identity.ids.parent = enclosing->ids.span;
	} else {
		identity.ids.high = make_id(all, event);
		identity.ids.low = make_id(all, event);
	}
	identity.ids.span = make_id(all, event);
	return identity;
}

void identity_end(struct identities *all, const struct identity *identity)
{
	const struct chain *ids = &identity->ids;

	if (identity->chained && ids->span == wire_id(ids, identity->chain_span))
		set_claim(all, ids, ENDED);
}

void identities_free(struct identities *all)
{
	map_free(&all->claimed[0]);
	map_free(&all->claimed[1]);
}
