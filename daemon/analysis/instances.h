/* instances.h - picks two spans of one name: the one to explain, and a typical one. One thread. */
#pragma once
#include "trace/replay/replay.h"

#define INSTANCES_RANK_MAX 100000
/* Among more spans than this, the median is that of a uniform sample of this size. */
#define INSTANCES_SAMPLE 262144

struct instance {
	const struct track *track;
	int64_t start_ns, dur_ns;
};

struct instances {
	uint64_t count;
	uint64_t lost;		/* events of the selected processes */
	struct instance ranked; /* set if `count` reaches the rank */
	struct instance median; /* set unless `count` is 0 */
};

/* `rank` is 1 for the slowest. The kernel's spans count only if no program has one of that name.
 * Returns 0 or -errno. */
int instances_pick(struct instances *out, struct trace *trace, const struct filter *filter,
		   struct str name, size_t rank);
