#include "analysis/flame.h"

#include "analysis/stats.h"

#define NO_NODE UINT32_MAX

struct flame_track {
	ARRAY(uint32_t) open; /* the track's root, then the node of each open span */
};

static uint32_t child_of(struct flame_tree *tree, uint32_t parent, uint32_t name)
{
	uint32_t node = (uintptr_t)map_get(&tree->children, parent, name);

	if (node)
		return node;
	if (tree->nodes.len >= FLAME_NODES_MAX)
		return NO_NODE;
	node = tree->nodes.len;
	ARRAY_PUSH(tree->nodes, (struct flame_node){ parent, name });
	map_put(&tree->children, parent, name, (void *)(uintptr_t)node);
	return node;
}

static void add_value(struct flame_tree *tree, uint32_t node, int64_t value)
{
	if (node != NO_NODE)
		tree->nodes.items[node].value = durations_sum(tree->nodes.items[node].value, value);
}

static void begin_span(struct flame *flame, const struct event *event)
{
	struct flame_track *track = ARRAY_AT(flame->tracks, event->track->index);

	if (!track->open.len) {
		uint32_t process = lexicon_add_process(&flame->names, event->track->process);
		uint32_t root = child_of(&flame->spans, 0, process);

		/* These overlap the time of the threads, so they stand apart. */
		if (event->track->kind == TRACK_ASYNC)
			root = child_of(&flame->spans, root,
					lexicon_add(&flame->names, STR("(async)")));
		ARRAY_PUSH(track->open, root);
	}

	uint32_t node = child_of(&flame->spans, track->open.items[event->depth],
				 lexicon_add_site(&flame->names, event->site));
	*ARRAY_AT(track->open, event->depth + 1) = node;
}

static void end_span(struct flame *flame, const struct event *event)
{
	const uint32_t *open = flame->tracks.items[event->track->index].open.items;

	add_value(&flame->spans, open[event->depth + 1], event->dur_ns);
	if (event->depth)
		return;
	for (uint32_t node = open[0]; node && node != NO_NODE;
	     node = flame->spans.nodes.items[node].parent)
		add_value(&flame->spans, node, event->dur_ns);
	add_value(&flame->spans, 0, event->dur_ns);
}

static void add_sample(struct flame *flame, const struct event *event)
{
	struct flame_tree *tree = &flame->samples;
	uint32_t node =
		child_of(tree, 0, lexicon_add_process(&flame->names, event->track->process));
	struct str frames = event->args;
	struct arg frame;

	add_value(tree, 0, 1);
	add_value(tree, node, 1);
	while (args_next(&frames, &frame)) {
		struct str function = frame.text.len ? frame.text : frame.key;

		node = child_of(tree, node, lexicon_add(&flame->names, function));
		add_value(tree, node, 1);
	}
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct flame *flame = CONTAINER_OF(sink, struct flame, sink);

	if (event->kind == EVENT_BEGIN && !stats_is_kernel_span(event))
		begin_span(flame, event);
	else if (event->kind == EVENT_END && !stats_is_kernel_span(event))
		end_span(flame, event);
	else if (event->kind == EVENT_SAMPLE)
		add_sample(flame, event);
	return 0;
}

int flame_collect(struct flame *flame, struct trace *trace, const struct filter *filter)
{
	*flame = (struct flame){ .sink.event = on_event };

	struct flame_node root = { .name = lexicon_add(&flame->names, STR("all")) };
	ARRAY_PUSH(flame->spans.nodes, root);
	ARRAY_PUSH(flame->samples.nodes, root);
	return replay_run(trace, filter, &flame->sink, NULL, NULL);
}

static void free_tree(struct flame_tree *tree)
{
	free(tree->nodes.items);
	map_free(&tree->children);
}

void flame_free(struct flame *flame)
{
	for (size_t i = 0; i < flame->tracks.len; i++)
		free(flame->tracks.items[i].open.items);
	free(flame->tracks.items);
	free_tree(&flame->spans);
	free_tree(&flame->samples);
	lexicon_free(&flame->names);
}
