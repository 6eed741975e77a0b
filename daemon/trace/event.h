/* event.h - the one event model, between every source and every sink.
 * Sources hand in events as they found them. A replay (replay.h) merges them by time, repairs
 * and pairs them, and hands them to a sink. All strings are untrusted bytes. */
#pragma once
#include "trace/args.h"

#define EVENT_DEPTH_MAX 252	   /* Perfetto mispairs slices from its 256th level on */
#define TIME_NEVER INT64_MAX	   /* later than any event */
#define TIME_LIMIT (INT64_MAX / 2) /* times and durations are clamped to plus or minus this */

/* The argument of an iteration that says how many spans its process's threads began in it. */
#define STEP_OPS_KEY "Op count"

enum level {
	LEVEL_DEBUG,
	LEVEL_INFO,
	LEVEL_CRITICAL,
	LEVEL_COMMERCIAL,
};

/* What an event is called and where it was written. Equal sites are one object. */
struct site {
	/* Dense, from 1, for a sink's own tables. 0 marks a site past the trace's cap on distinct
	 * names: it lasts only as long as its event, and nothing may be cached for it. */
	uint32_t index;
	uint32_t line;
	enum level level;
	struct str category, name, file;
};

/* emitted = kept + overwritten + lost. A span is two events. */
struct counts {
	uint64_t kept, overwritten, lost;
};

/* From the first time, and up to but not including the second. */
struct period {
	int64_t from_ns, until_ns;
};

static inline void counts_add(struct counts *sum, struct counts more)
{
	sum->kept += more.kept;
	sum->overwritten += more.overwritten;
	sum->lost += more.lost;
}

/* One life of a process, or a device that groups virtual tracks. */
/* What a snapshot lacks of one process. */
struct shortfall {
	bool is_known;	    /* false for a process of a file, or that only the kernel has told of */
	int64_t horizon_ns; /* every event that is missing was written before this */
	int64_t async_ns;   /* every open async span that is missing began before this; or 0 */
	uint64_t omitted;   /* events that count as kept, but were not asked for */
};

struct process {
	uint32_t index; /* dense, from 0 */
	int32_t pid;	/* unique in the trace: `real_pid`, unless another process has that */
	int32_t real_pid;
	int32_t input_pid;  /* what its input calls it, which a reader may know is not the real one
			     */
	int32_t inner_pid;  /* in its own pid namespace; 0 when that is the same, or unknown */
	int32_t parent_pid; /* a real pid; 0 when unknown */
	uint32_t uid;	    /* in a snapshot; else 0 */
	bool is_device;
	bool has_sort_index;
	int32_t sort_index;
	int64_t end_ns; /* its death, on its input's clock, or TIME_NEVER */
	struct str name, label, cgroup;
	struct counts counts;
	struct input *input;
	uint64_t spans_begun;  /* on its threads, in all replays: iterations take the difference */
	struct process *owner; /* of a device, or NULL */
	struct period period;  /* for a filter that goes by that */
	bool selected;	       /* by the filter of the latest replay */
	struct shortfall shortfall;
};

enum track_kind {
	TRACK_THREAD,
	TRACK_VIRTUAL, /* a named row with the caller's own times, or the overflow of `parent` */
	TRACK_ASYNC,   /* one lane of the async spans that share `name` */
	TRACK_STEPS,   /* the iterations called `name`: spans named ProfilerStep#n, with id n */
	TRACK_COUNTER, /* of the thread or virtual track `parent`, else of `process`, else the host
			*/
	TRACK_PROCESS, /* instants of a whole process */
	TRACK_HOST,    /* instants of the whole host */
	TRACK_CPU,     /* interrupts on CPU `real_tid` */
};

struct track {
	uint32_t index; /* dense, from 0; a replay adds lanes as it goes */
	enum track_kind kind;
	struct process *process; /* NULL on the host's tracks, and on the idle thread */
	struct track *parent;
	struct input *input;
	/* Threads, virtual tracks and steps: unique in the trace. A thread has its `real_tid`
	 * and a main thread its process's `pid`, unless another has that. Only idle threads have 0.
	 */
	int32_t tid;
	int32_t real_tid;
	int32_t input_tid; /* of a thread: as `input_pid` */
	uint32_t lane;	   /* from 0, among async lanes of one name or overflows of one parent */
	bool is_named;	   /* of a thread in a snapshot: by its program, not by the kernel */
	bool has_sort_index;
	int32_t sort_index;
	struct str name, unit;
};

static inline bool track_has_tid(const struct track *track)
{
	return track->kind == TRACK_THREAD || track->kind == TRACK_VIRTUAL ||
	       track->kind == TRACK_STEPS;
}

/* A request's identity. HiTrace's chain id is `low`; W3C's trace id is `high`, then `low`. */
struct chain {
	uint64_t high, low, span, parent;
};

enum event_kind {
	/* From sources and to sinks. A sink sees each track's spans nested, and every one ended. */
	EVENT_BEGIN,
	EVENT_END,
	EVENT_INSTANT,
	EVENT_COUNTER, /* `value`; always finite when it reaches a sink */
	/* From a source, the flow is (`key`, `id`), and each IN is joined to the latest OUT. To a
	 * sink, `id` is one arrow, from 1 and never reused, with exactly one OUT and a later IN.
	 * Both lie in the innermost open span of `track`, or directly follow their EVENT_INSTANT
	 * on that track.
	 * A source's flow whose `lane` is not empty (any text) lies in an async span instead: the
	 * one that `track` began last or, with EVENT_BINDS_NEXT, the one that it ends next.
	 * To input_add(), a flow with a `dur_ns` stays behind the EVENT_COMPLETE of that length;
	 * -1 stands for one of no length. */
	EVENT_FLOW_OUT,
	EVENT_FLOW_IN,
	EVENT_SWITCH, /* on `cpu`, thread `track` gives way to `other`; `id` is its Linux state */
	EVENT_WAKEUP, /* on `cpu`, thread `track` wakes `other`; `id` is the CPU chosen for it */
	EVENT_SAMPLE, /* on `cpu`, the stack of `track`, root first: args of module = function */

	/* From sources only. */
	EVENT_COMPLETE,	   /* a whole span of `dur_ns` */
	EVENT_ASYNC_BEGIN, /* paired by (`key`, `id`); the lane is called `lane`, else as the span
			    */
	EVENT_ASYNC_END,
	EVENT_FLOW_STEP, /* an IN, then an OUT */
	EVENT_STEP,	 /* iteration `id` of the loop `site->name` starts; the one before ends */
};

enum event_flag {
	EVENT_UNFINISHED =
		1 << 0,		  /* the span was still open when the window or its process ended */
	EVENT_TRUNCATED = 1 << 1, /* its end was lost or crossed: it lasted at least this long */
	EVENT_REAL = 1 << 2,	  /* a counter's value is `real`, not `integer` */
	EVENT_BINDS_NEXT = 1 << 3,   /* from a source: this IN belongs to the next span to begin */
	EVENT_OR_ENCLOSING = 1 << 4, /* with that: only in its chain; else to the open span */
	EVENT_CLOSES_FLOW =
		1 << 5,		/* from a source: no later IN joins the OUT that this IN joins */
	EVENT_ON_LANE = 1 << 6, /* from a source: this INSTANT lies in async span (`key`, `id`) */
	EVENT_AIMS = 1 << 7, /* with that: it is not shown, but the track's next flow lies there */
	EVENT_UNTOLD = 1 << 8, /* from a snapshot: later chunks do not say that this span is open */
	EVENT_OUTLASTS_INPUT =
		1 << 9, /* from one that `is_cut`: they do, and it is open at the cut */
	EVENT_CARRIED =
		1 << 10, /* an earlier file has counted it; an OUT is shown only if joined */
	EVENT_MATCHED = 1 << 11,  /* with that: an IN has joined this OUT there */
	EVENT_DOUBTFUL = 1 << 12, /* from a snapshot: this ASYNC_BEGIN's end may be overwritten */
};

/* An event and all that it points to, but for tracks and indexed sites, lasts for one call. */
struct event {
	enum event_kind kind;
	uint16_t flags;
	uint16_t depth; /* to a sink: the spans open around this one on its track */
	int64_t ts_ns;
	/* To a sink: set on an END (which began at ts_ns - dur_ns), and on a BEGIN if it asked. */
	int64_t dur_ns;
	struct track *track; /* from a source, async events and steps name their thread here */
	/* From a source, an END may leave it NULL; with one, it ends the innermost span of that
	 * name. To a sink it is NULL only on the kernel's three kinds. */
	const struct site *site;
	struct str args;	   /* to a sink, an END has those of the begin, then its own */
	const struct chain *chain; /* or NULL; to a sink, an END has that of the begin */
	union {
		uint64_t id; /* also the caller's id on the spans of an async lane */
		int64_t integer;
		double real;
	};
	uint64_t key; /* from a source: a hash of all else that scopes `id` */
	/* Also, on the spans of an async lane, the thread that began it. On a source's END there,
	 * the thread that ended it. */
	struct track *other;
	uint32_t cpu;
	int16_t priority; /* the kernel's, of `other` */
	struct str lane;

	/* To a sink only. */
	/* On the END of an async span that a thread besides `other` ended: that thread. */
	struct track *ender;
	size_t begin_args_len; /* on an END: how much of `args` the begin brought */
	/* The arrows that leave this BEGIN or INSTANT, and that reach this END or INSTANT. */
	const uint64_t *flows_out, *flows_in;
	uint32_t flows_out_len, flows_in_len;
};
