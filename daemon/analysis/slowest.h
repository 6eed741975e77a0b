/* slowest.h - the slowest spans of a trace, with only a few of any one name. One thread. */
#pragma once
#include "trace/event.h"

#define SLOWEST_PER_NAME 3

struct span_instance {
	const struct track *track;
	int64_t start_ns, dur_ns;
	bool cut_short;	 /* unfinished or truncated: it lasted at least this long */
	struct buf name; /* its own, even if it is counted under another */
	struct buf args; /* long values are cut; last comes its chain_id, if it has one */
};

/* Appends as much of `args` as is worth showing. */
void span_args_add_cut(struct buf *out, struct str args);
/* Fills `instance` from a span's END, reusing its buffers. */
void span_instance_keep(struct span_instance *instance, const struct event *end);
void span_instance_free(struct span_instance *instance);

struct slow_span {
	uint32_t name;
	struct span_instance span;
};

/* Start with { .wanted = N }. */
struct slowest {
	size_t wanted;
	ARRAY(struct slow_span) spans; /* candidates, until slowest_settle() */
	size_t settled;		       /* how many that left */
	int64_t least_ns;	       /* a shorter span has no chance ... */
	ARRAY(struct slow_name) names; /* ... and each name has such a limit of its own */
};

/* `name` is a small number that stands for the span's name. */
void slowest_add(struct slowest *slowest, uint32_t name, const struct event *end);
/* Leaves the wanted spans, slowest first. */
void slowest_settle(struct slowest *slowest);
void slowest_free(struct slowest *slowest);
