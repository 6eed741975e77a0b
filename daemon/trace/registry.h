/* registry.h - the side of a trace and its inputs that only this folder sees. One thread. */
#pragma once
#include "base/arena.h"
#include "base/finder.h"
#include "base/map.h"
#include "trace/trace.h"

#define SITES_MAX 196000
#define SITE_TEXT_MAX ((size_t)16 << 20) /* for all sites together */

struct registry {
	struct trace trace;
	/* By index - 1. They lie in one reserved range, so that an index and an address lead to
	 * each other without a look at memory: with many names, each look would miss the cache. */
	struct site *sites;
	size_t site_count, site_text;
	struct finder site_finder;
	struct map objects, pids, tids;
	int32_t made_up_ids;
	struct str lane_name; /* the latest */
	struct arena arena;   /* holds the objects and their strings */
};

struct blind_spot {
	uint64_t key;
	int64_t from_ns, until_ns;
};

struct source {
	struct input input;
	ARRAY(struct stream *) streams;
	ARRAY(struct blind_spot) blind_spots;
	struct spool *spool; /* one of `streams`, once input_add() was called */
	uint64_t added;	     /* by input_add(); a span is two */
};

static inline struct registry *registry_of(struct trace *trace)
{
	return CONTAINER_OF(trace, struct registry, trace);
}

static inline struct source *source_of(struct input *input)
{
	return CONTAINER_OF(input, struct source, input);
}

/* The same as site->index, for a site of this trace or NULL. */
static inline uint32_t registry_site_index(const struct registry *registry, const struct site *site)
{
	size_t at = ((uintptr_t)site - (uintptr_t)registry->sites) / sizeof(*site);

	if (LIKELY(at < registry->site_count))
		return at + 1;
	return site ? site->index : 0;
}

static inline int64_t time_clamp(int64_t ns)
{
	return MAX(-TIME_LIMIT, MIN(ns, TIME_LIMIT));
}

/* The sum, clamped to plus or minus TIME_LIMIT. */
static inline int64_t time_add(int64_t a_ns, int64_t b_ns)
{
	int64_t sum;

	return time_clamp(__builtin_add_overflow(a_ns, b_ns, &sum) ? a_ns : sum);
}

/* As input_track(), for one of the lanes that share an owner and a name. */
struct track *input_lane(struct input *input, enum track_kind kind, struct process *process,
			 struct track *parent, struct str name, uint32_t lane);
/* Gives back the memory that input_add() holds. Accepts NULL. */
void spool_rest(struct spool *spool);
/* One block that the caller frees. */
struct site *site_copy(const struct site *site);
