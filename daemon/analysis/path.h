/* path.h - the critical path of one span: where each of its nanoseconds went. One thread.
 * docs/analysis.md gives the rules. */
#pragma once
#include "analysis/instances.h"
#include "analysis/stats.h"
#include "base/map.h"

#define PATH_ROUTE_MAX 8

enum path_state {
	PATH_WORKING, /* there is no scheduler data to say more */
	PATH_RUNNING,
	PATH_RUNNABLE, /* waiting for a CPU whose holder is unknown */
	PATH_DISK,
	PATH_SLEEPING,
	PATH_HOLDS_CPU, /* on the CPU that the path was waiting for */
	PATH_AHEAD,	/* other work, on the thread that a request was waiting for */
	PATH_QUEUED,	/* sent to this span, which had not begun */
	PATH_WAITING,	/* for another thread; only in `own_ns` */
	PATH_STATE_COUNT
};

struct path_hop {
	const struct track *track;
	uint32_t name;
};

/* All the time in one process name, span name and state. */
struct path_part {
	uint32_t process, name;
	enum path_state state;
	int64_t ns;
	/* Of the one span that gave it the most time. */
	int64_t largest_ns;
	uint64_t largest, ticket; /* its number in the walk, and its arguments in the stash or 0 */
	struct buf args;
	/* The way from the explained span to that span's longest stretch, which is the last hop. */
	int64_t longest_ns;
	size_t route_len;
	size_t hops_omitted; /* before the last */
	struct path_hop route[PATH_ROUTE_MAX];
};

struct path {
	struct span_instance span;
	ARRAY(struct path_part *) parts;  /* largest first; they add up to span.dur_ns */
	int64_t own_ns[PATH_STATE_COUNT]; /* what the span's own thread did; so do these */
	struct map by_key;
};

struct paths {
	const struct path *chosen, *median; /* in `found`; they may be one */
	struct path found[2];
	struct lexicon names; /* of their processes and spans */
	struct replay replay;
	bool has_scheduler, has_wakeups;
};

/* Finds the paths of the two spans called `name` that instances_pick() chose with `filter`.
 * Returns 0 or -errno; either way, free `paths` afterwards. */
int paths_find(struct paths *paths, struct trace *trace, const struct filter *filter,
	       struct str name, const struct instances *instances);
void paths_free(struct paths *paths);

/* The time in `path` of the part that is like `part`, which may be of the other path. */
int64_t path_time_of(const struct path *path, const struct path_part *part);

/* The one part with these, made on first use. */
struct path_part *path_part(struct path *path, uint32_t process, uint32_t name,
			    enum path_state state);
