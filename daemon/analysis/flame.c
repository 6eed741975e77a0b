#include "analysis/flame.h"

#include "analysis/durations.h"
#include "base/map.h"

struct flame_track {
	ARRAY(uint32_t) open; /* the track's root, then the node of each open span */
};

static uint32_t hash_of(const struct flame_tree *tree, uint32_t parent, uint32_t name)
{
	return map_mix(((uint64_t)parent << 32 | name) ^ (uintptr_t)tree);
}

static uint32_t add_node(struct flame_tree *tree, struct flame_node node)
{
	finder_add(&tree->children, hash_of(tree, node.parent, node.name), tree->nodes.len);
	ARRAY_PUSH(tree->nodes, node);
	return tree->nodes.len - 1;
}

static uint32_t child_of(struct flame_tree *tree, uint32_t parent, uint32_t name)
{
	uint32_t hash = hash_of(tree, parent, name);

	finder_for_each (node, &tree->children, hash)
		if (tree->nodes.items[node].parent == parent &&
		    tree->nodes.items[node].name == name)
			return node;
	return add_node(tree, (struct flame_node){ parent, name });
}

static void add_value(struct flame_tree *tree, uint32_t node, int64_t value)
{
	tree->nodes.items[node].value = durations_sum(tree->nodes.items[node].value, value);
}

static bool is_full(const struct flame_tree *tree)
{
	return tree->nodes.len >= MAX(FLAME_NODES_MAX, 2 * tree->survivors);
}

static int64_t median_value(const struct flame_tree *tree)
{
	size_t len = tree->nodes.len;
	int64_t *values = mem_resize(NULL, len * sizeof(*values));

	for (size_t i = 0; i < len; i++)
		values[i] = tree->nodes.items[i].value;

	int64_t median = durations_select(values, len, len / 2);

	free(values);
	return median;
}

/* Keeps the larger half of the nodes, those that are open on `tracks`, and their ancestors. */
static void prune(struct flame_tree *tree, struct flame_track *tracks, size_t track_count)
{
	struct flame_node *nodes = tree->nodes.items;
	size_t len = tree->nodes.len;
	int64_t median = median_value(tree);
	uint32_t *places = mem_zero(len * sizeof(*places)); /* first whether it stays, then where */

	for (size_t i = 0; i < track_count; i++)
		for (size_t depth = 0; depth < tracks[i].open.len; depth++)
			places[tracks[i].open.items[depth]] = true;
	for (size_t i = len; --i;) {
		places[i] |= nodes[i].value > median;
		places[nodes[i].parent] |= places[i];
	}
	places[0] = 0;
	tree->nodes.len = 1;
	finder_clear(&tree->children);
	for (size_t i = 1; i < len; i++) {
		nodes[i].parent = places[nodes[i].parent];
		if (places[i])
			places[i] = add_node(tree, nodes[i]);
	}
	for (size_t i = 0; i < track_count; i++)
		for (size_t depth = 0; depth < tracks[i].open.len; depth++)
			tracks[i].open.items[depth] = places[tracks[i].open.items[depth]];
	tree->survivors = tree->nodes.len;
	free(places);
}

static uint32_t root_of(struct flame *flame, const struct track *track)
{
	uint32_t root =
		child_of(&flame->spans, 0, lexicon_add_process(flame->names, track->process));

	/* These overlap the time of the threads, so they stand apart. */
	if (track->kind == TRACK_ASYNC)
		return child_of(&flame->spans, root, lexicon_add(flame->names, STR("(async)")));
	return root;
}

void flame_begin(struct flame *flame, const struct event *begin)
{
	struct flame_track *track = ARRAY_AT(flame->tracks, begin->track->index);

	if (UNLIKELY(is_full(&flame->spans)))
		prune(&flame->spans, flame->tracks.items, flame->tracks.len);
	if (UNLIKELY(!track->open.len))
		ARRAY_PUSH(track->open, root_of(flame, begin->track));

	uint32_t node = child_of(&flame->spans, track->open.items[track->open.len - 1],
				 lexicon_add_site(flame->names, begin->site));

	ARRAY_PUSH(track->open, node);
}

void flame_end(struct flame *flame, const struct event *end, int64_t dur_ns)
{
	struct flame_track *track = &flame->tracks.items[end->track->index];
	uint32_t node = track->open.items[--track->open.len];

	add_value(&flame->spans, node, dur_ns);
	while (track->open.len == 1 && node) {
		node = flame->spans.nodes.items[node].parent;
		add_value(&flame->spans, node, dur_ns);
	}
}

void flame_sample(struct flame *flame, const struct event *sample)
{
	struct flame_tree *tree = &flame->samples;
	struct str frames = sample->args;
	struct arg frame;

	if (is_full(tree))
		prune(tree, NULL, 0);

	uint32_t node =
		child_of(tree, 0, lexicon_add_process(flame->names, sample->track->process));

	add_value(tree, 0, 1);
	add_value(tree, node, 1);
	while (args_next(&frames, &frame)) {
		struct str function = frame.text.len ? frame.text : frame.key;

		node = child_of(tree, node, lexicon_add(flame->names, function));
		add_value(tree, node, 1);
	}
}

void flame_init(struct flame *flame, struct lexicon *names)
{
	struct flame_node root = { .name = lexicon_add(names, STR("all")) };

	*flame = (struct flame){ .names = names };
	ARRAY_PUSH(flame->spans.nodes, root);
	ARRAY_PUSH(flame->samples.nodes, root);
}

static void free_tree(struct flame_tree *tree)
{
	free(tree->nodes.items);
	finder_free(&tree->children);
}

void flame_free(struct flame *flame)
{
	for (size_t i = 0; i < flame->tracks.len; i++)
		free(flame->tracks.items[i].open.items);
	free(flame->tracks.items);
	free_tree(&flame->spans);
	free_tree(&flame->samples);
}
