#include "trace/replay/origins.h"

#define PLACE_MASK (ORIGINS_RING - 1)
#define BUCKETS (ORIGINS_RING / 4)
#define SPARING_COST 4 /* so the latest half of a ring of OUTs is always there */
#define AHEAD 16       /* slots that are fetched before they are needed */
#define OTHERS_MAX 16  /* other users' origins that are looked past */

struct origin_slot {
	uint64_t key, id;
	struct origin origin;
	uint32_t older; /* a place, which may have been used again since */
};

void origins_free(struct origins *origins)
{
	free(origins->ring);
	free(origins->newest);
}

void origins_clear(struct origins *origins)
{
	if (origins->ring)
		memset(origins->newest, 0, BUCKETS * sizeof(*origins->newest));
	origins->added = origins->debt = origins->unmatched = 0;
}

/* The ring's address salts the hash, so that a peer cannot pick ids that collide. */
static inline uint64_t hash_of(const struct origins *origins, uint64_t key, uint64_t id)
{
	return map_mix(map_mix(key ^ (uintptr_t)origins->ring) ^ id);
}

/* How many were added after the one at `place`. */
static inline uint32_t age_of(const struct origins *origins, uint32_t place)
{
	return (origins->added - 1 - place) & PLACE_MASK;
}

static inline uint32_t uid_of(const struct event *flow)
{
	return flow->track->process ? flow->track->process->uid : 0;
}

/* The latest; but users may pick the same ids, so one of `uid`'s own that is unanswered comes
 * first. */
static struct origin *find(const struct origins *origins, uint64_t key, uint64_t id, uint32_t uid)
{
	struct origin *latest = NULL;

	if (!origins->added)
		return NULL;

	uint32_t place = origins->newest[hash_of(origins, key, id) % BUCKETS] & PLACE_MASK;

	/* A link to a place that was used again leads among other hashes, or forward in time. */
	for (uint32_t least = 0, others = 0; age_of(origins, place) >= least;) {
		struct origin_slot *slot = &origins->ring[place];

		if (slot->key == key && slot->id == id) {
			if (slot->origin.uid == uid)
				return latest && slot->origin.matched ? latest : &slot->origin;
			latest = latest ? latest : &slot->origin;
			if (++others > OTHERS_MAX)
				break;
		}
		least = age_of(origins, place) + 1;
		place = slot->older;
	}
	return latest;
}

/* Never 0. It tells most ids in a bucket apart without a look at the ring. */
static inline uint32_t tag_of(uint64_t hash)
{
	return ((uint32_t)(hash >> 32) & ~PLACE_MASK) | ORIGINS_RING;
}

static inline struct origin_slot *next_slot(const struct origins *origins)
{
	return &origins->ring[origins->added & PLACE_MASK];
}

static inline void link_next(struct origins *origins, uint64_t hash)
{
	uint32_t *newest = &origins->newest[hash % BUCKETS];

	next_slot(origins)->older = *newest & PLACE_MASK;
	*newest = tag_of(hash) | (origins->added++ & PLACE_MASK);
}

static void spare_unanswered(struct origins *origins)
{
	origins->debt -= origins->debt > 0;
	while (origins->added >= ORIGINS_RING && origins->debt < SPARING_COST * ORIGINS_SPARED) {
		const struct origin_slot *oldest = next_slot(origins);

		if (oldest->origin.matched ||
		    find(origins, oldest->key, oldest->id, oldest->origin.uid) != &oldest->origin)
			break;
		origins->debt += SPARING_COST;
		link_next(origins, hash_of(origins, oldest->key, oldest->id));
	}
}

struct origin *origins_add(struct origins *origins, const struct input *input,
			   const struct event *flow, bool matched)
{
	if (UNLIKELY(!origins->ring)) {
		origins->ring = mem_resize(NULL, ORIGINS_RING * sizeof(*origins->ring));
		origins->newest = mem_zero(BUCKETS * sizeof(*origins->newest));
	}

	uint64_t key = scoped_key(input, flow->key), hash = hash_of(origins, key, flow->id);
	uint32_t newest = origins->newest[hash % BUCKETS];
	struct origin_slot *slot = &origins->ring[newest & PLACE_MASK];

	/* An id that is used over and over keeps its slot, and so pushes no others out. */
	if ((newest & ~PLACE_MASK) != tag_of(hash) ||
	    age_of(origins, newest & PLACE_MASK) >= ORIGINS_RING / 4 || slot->key != key ||
	    slot->id != flow->id || slot->origin.uid != uid_of(flow)) {
		spare_unanswered(origins);
		__builtin_prefetch(&origins->ring[(origins->added + AHEAD) & PLACE_MASK]);
		slot = next_slot(origins);
		slot->key = key;
		slot->id = flow->id;
		link_next(origins, hash);
	}
	slot->origin = (struct origin){ .uid = uid_of(flow), .matched = matched };
	origins->unmatched += !matched;
	return &slot->origin;
}

const struct origin *origins_at(const struct origins *origins, const struct input *input,
				uint32_t age, struct event *flow)
{
	const struct origin_slot *slot = &origins->ring[(origins->added - 1 - age) & PLACE_MASK];

	flow->key = scoped_key(input, slot->key);
	flow->id = slot->id;
	return find(origins, slot->key, slot->id, slot->origin.uid) == &slot->origin ? &slot->origin
										     : NULL;
}

static int compare_spots(const void *first, const void *second)
{
	const struct blind_spot *a = first, *b = second;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

void origins_prepare(struct input *input)
{
	struct source *source = source_of(input);
	struct blind_spot *spots = source->blind_spots.items;
	size_t last = 0;

	if (!source->blind_spots.len)
		return;
	qsort(spots, source->blind_spots.len, sizeof(*spots), compare_spots);
	for (size_t i = 1; i < source->blind_spots.len; i++) {
		if (spots[i].key == spots[last].key && spots[i].from_ns <= spots[last].until_ns)
			spots[last].until_ns = MAX(spots[last].until_ns, spots[i].until_ns);
		else
			spots[++last] = spots[i];
	}
	source->blind_spots.len = last + 1;
}

static bool is_blind(const struct source *source, const struct blind_spot *arrow)
{
	const struct blind_spot *spots = source->blind_spots.items;
	const struct blind_spot head = { arrow->key, arrow->until_ns };
	size_t low = 0, high = source->blind_spots.len;

	/* Only the last spot that starts by the arrow's head can reach back to its tail. */
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_spots(&spots[middle], &head) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && spots[low - 1].key == arrow->key && spots[low - 1].until_ns > arrow->from_ns;
}

const struct origin *origins_join(struct origins *origins, struct input *input, int64_t offset_ns,
				  const struct event *flow, int64_t ts_ns)
{
	struct origin *origin = find(origins, scoped_key(input, flow->key), flow->id, uid_of(flow));

	if (!origin || origin->closed)
		return NULL;

	struct blind_spot arrow = { flow->key, time_add(origin->ts_ns, -offset_ns),
				    time_add(ts_ns, -offset_ns) };

	if (is_blind(source_of(input), &arrow))
		return NULL;
	origins->unmatched -= !origin->matched;
	origin->matched = true;
	origin->closed = flow->flags & EVENT_CLOSES_FLOW;
	return origin;
}
