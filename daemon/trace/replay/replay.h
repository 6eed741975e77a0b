/* replay.h - plays a trace to a sink: merged by time, repaired, paired and filtered. One thread.
 * A trace can be replayed any number of times, and gives the same events each time.
 * Inputs with a wall clock are aligned by it; the times are those of the first, moved up if any
 * would be negative. */
#pragma once
#include "trace/trace.h"

/* All zeros selects everything. A span that reaches into the window keeps its true start. */
struct filter {
	int64_t last_ns;	    /* only this much before the trace's end */
	int64_t since_ns, until_ns; /* Unix times */
	int64_t from_ns, to_ns;	    /* times after the trace's start */
	ARRAY(int32_t) pids;	    /* real pids; a device goes with its owner */
	ARRAY(char *) names;	    /* patterns for more processes, besides those */
	const char *categories;	    /* as in weft_filter.h */
	enum level level;	    /* the lowest to keep */
	bool has_chain;
	struct chain chain; /* `high` and `low` only */
	/* Only what begins in its process's `period`; the kernel's and the host's events, in this.
	 */
	bool by_period;
	struct period period;
	struct carry *carry; /* if set, spans that may yet end are left out and put there */
};

static inline bool filter_picks_processes(const struct filter *filter)
{
	return filter->pids.len || filter->names.len;
}

struct replay {
	struct trace *trace;
	/* No event is outside these. `start_ns` is at least 0. `end_ns` is final only at finish().
	 */
	int64_t start_ns, end_ns;
	int64_t origin_ns;	/* the whole trace's start, which a filter's times count from */
	int64_t from_ns;	/* the window's start: only spans that reach into it are earlier */
	int64_t wall_offset_ns; /* Unix time = an event's time + this */
	bool has_wall_clock;
	/* Final at finish(). */
	uint64_t events;		    /* for the sink, with the flows that it did not need */
	uint64_t filtered;		    /* left out by the filter */
	uint64_t spans, processes, threads; /* among the events handed over */
	struct counts counts;		    /* of the selected processes */
	uint64_t repairs[REPAIR_COUNT];
};

/* Embed it in the sink's own state. A callback returns 0, or -errno to stop the replay. */
struct sink {
	/* A BEGIN then has its `dur_ns`, its flags and the END's arguments too. Costs one more
	 * pass. */
	bool needs_ends;
	/* Without it, the sink gets no flow event and no arrows. Costs that pass if there are
	 * flows. */
	bool needs_flows;
	int (*start)(struct sink *sink, const struct replay *replay); /* optional */
	int (*event)(struct sink *sink, const struct event *event);
	int (*finish)(struct sink *sink, const struct replay *replay); /* optional */
	void (*free)(struct sink *sink);			       /* for the sink's owner */
};

struct progress {
	/* Called every few milliseconds with 0 to 1. Returns 0, or -errno to stop the replay. */
	int (*report)(struct progress *progress, double done);
};

/* `filter`, `progress` and `result` may be NULL. Returns 0 or -errno. */
int replay_run(struct trace *trace, const struct filter *filter, struct sink *sink,
	       struct progress *progress, struct replay *result);

/* The account that every file carries; the caller deletes it:
 * {"version", "events": {"emitted", "kept", "overwritten", "lost", "filtered"},
 *  "repairs": {"stray_ends", ...}, "processes": [{"pid", "real_pid", "name", "events", ...}],
 *  "notes": [...]} */
cJSON *replay_summary(const struct replay *replay);
