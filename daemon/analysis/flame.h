/* flame.h - merges nested spans, and sampled call stacks, into trees for flame graphs.
 * One thread. The first level of a tree is the process's name. */
#pragma once
#include "analysis/lexicon.h"

/* A tree that grows past this forgets its smaller half, whose time stays with their parents. */
#define FLAME_NODES_MAX 130000

struct flame_node {
	uint32_t parent; /* always an earlier node; node 0 is the root */
	uint32_t name;
	int64_t value; /* ns or samples, with all that is below it */
};

struct flame_tree {
	ARRAY(struct flame_node) nodes;
	struct finder children;
	size_t survivors; /* of the last pruning */
};

struct flame {
	struct flame_tree spans, samples;
	struct lexicon *names; /* borrowed */
	ARRAY(struct flame_track) tracks;
};

void flame_init(struct flame *flame, struct lexicon *names);
void flame_free(struct flame *flame);

/* Each takes a replay's event of that kind. `dur_ns` is how much of the span to count. */
void flame_begin(struct flame *flame, const struct event *begin);
void flame_end(struct flame *flame, const struct event *end, int64_t dur_ns);
void flame_sample(struct flame *flame, const struct event *sample);
