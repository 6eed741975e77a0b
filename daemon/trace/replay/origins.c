#include "trace/replay/origins.h"

/* Keeps the memory: growing a table again costs more than all that is looked up in it. */
static void forget(struct origins *origins, struct origin_generation *generation)
{
	for (size_t i = 0; i < generation->len; i++)
		origins->unmatched += !generation->items[i].matched;
	map_clear(&generation->map);
	generation->len = 0;
}

static void generation_free(struct origins *origins, struct origin_generation *generation)
{
	forget(origins, generation);
	map_free(&generation->map);
	free(generation->items);
	generation->items = NULL;
}

void origins_free(struct origins *origins)
{
	generation_free(origins, &origins->young);
	generation_free(origins, &origins->old);
}

void origins_put(struct origins *origins, const struct input *input, const struct event *flow,
		 struct origin origin)
{
	struct origin_generation *young = &origins->young;
	uint64_t key = scoped_key(input, flow->key);
	struct origin *slot = map_get(&young->map, key, flow->id);

	if (slot) {
		origins->unmatched += !slot->matched;
		*slot = origin;
		return;
	}
	if (young->len == ORIGINS_PER_GENERATION) {
		struct origin_generation spare = origins->old;

		forget(origins, &spare);
		origins->old = *young;
		*young = spare;
	}
	if (!young->items)
		young->items = mem_resize(NULL, ORIGINS_PER_GENERATION * sizeof(*young->items));
	young->items[young->len] = origin;
	map_put(&young->map, key, flow->id, &young->items[young->len++]);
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

struct origin *origins_find(struct origins *origins, struct input *input, int64_t offset_ns,
			    const struct event *flow, int64_t ts_ns)
{
	uint64_t key = scoped_key(input, flow->key);
	struct origin *origin = map_get(&origins->young.map, key, flow->id);

	if (!origin)
		origin = map_get(&origins->old.map, key, flow->id);
	if (!origin || origin->closed)
		return NULL;

	struct blind_spot arrow = { flow->key, time_add(origin->ts_ns, -offset_ns),
				    time_add(ts_ns, -offset_ns) };

	return is_blind(source_of(input), &arrow) ? NULL : origin;
}
