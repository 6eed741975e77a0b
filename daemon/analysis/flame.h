/* flame.h - merges nested spans, and sampled call stacks, into trees for flame graphs.
 * One thread. The first level of a tree is the process's name. */
#pragma once
#include "analysis/lexicon.h"
#include "trace/replay/replay.h"

/* Past this, the time of a new branch stays with its parent. */
#define FLAME_NODES_MAX 500000

struct flame_node {
	uint32_t parent; /* always an earlier node; node 0 is the root */
	uint32_t name;
	int64_t value; /* ns or samples, with all that is below it */
};

struct flame_tree {
	ARRAY(struct flame_node) nodes;
	struct map children;
};

struct flame {
	struct flame_tree spans, samples;
	struct lexicon names;

	/* Private. */
	struct sink sink;
	ARRAY(struct flame_track) tracks;
};

/* Returns 0 or -errno; either way, free `flame` afterwards. */
int flame_collect(struct flame *flame, struct trace *trace, const struct filter *filter);
void flame_free(struct flame *flame);
