/* trace.h - a trace being assembled: its inputs, processes, tracks and sites. One thread.
 * The trace owns every object that it hands out, and copies the strings that it is given.
 * Events stay on disk, so memory follows the number of names and tracks, not of events. */
#pragma once
#include <cJSON.h>

#include "trace/event.h"

/* What had to be mended or left out. docs/repairs.md states each rule. */
enum repair {
	REPAIR_STRAY_END,
	REPAIR_CROSSED_SPAN,
	REPAIR_TOO_DEEP,
	REPAIR_OUT_OF_ORDER,
	REPAIR_REUSED_PID,
	REPAIR_REUSED_TID,
	REPAIR_UNMATCHED_FLOW,
	REPAIR_NONFINITE_COUNTER,
	REPAIR_MALFORMED, /* a record that could not be decoded */
	REPAIR_COUNT
};

/* One file or snapshot. Its events' times are on its own clock. */
struct input {
	struct trace *trace;
	uint32_t index; /* dense, from 0; ids of flows and async spans do not reach across inputs */
	struct str name;
	/* Unix time = an event's time + this. Both may be set after the events were added. */
	int64_t wall_offset_ns;
	bool has_wall_clock;
	int64_t correction_ns; /* the user's --offset */
	/* Unfinished spans run to this, or to the last event if that is later. */
	bool has_end;
	int64_t end_ns;
	bool is_cut;	 /* a snapshot that the next one follows on from */
	bool has_untold; /* it may have events that are EVENT_UNTOLD */
	bool is_skimmed; /* only those are wanted for now, so its streams may pass over others */
	int64_t doubtful_ns;  /* no begin from then on is EVENT_DOUBTFUL; 0 if none is */
	bool has_flows;	      /* set by input_add(); a stream's owner sets it itself */
	struct counts counts; /* of all its processes, those that left no event included */
	uint64_t filtered;    /* events that were left out when the file was written */
	uint64_t repairs[REPAIR_COUNT]; /* made while loading; a replay counts its own */
};

/* Events that are already in order of time, produced on demand: one thread's chunks, say. */
struct stream {
	int64_t start_ns; /* none of its events is earlier; it is not opened before then */
	uint64_t events;  /* roughly how many it has, for progress */
	/* Starts again from the first event. `repairs` is the replay's, to count in. */
	int (*open)(struct stream *stream, uint64_t *repairs);
	/* Returns 1 and an event that lasts until the next call, 0 at the end, or -errno. It fills
	 * the same `event` each time, which starts zeroed; it leaves no stale field in it. */
	int (*next)(struct stream *stream, struct event *event);
	void (*close)(struct stream *stream); /* gives back the memory that `open` took */
	void (*free)(struct stream *stream);
};

struct trace {
	ARRAY(struct input *) inputs;
	ARRAY(struct process *) processes;
	ARRAY(struct track *) tracks;
	cJSON *metadata; /* an object: the caller's key-values, and unknown keys of imported files
			  */
	ARRAY(char *) notes;
	bool is_for_others; /* so a file that a process names is read only if its user could */
};

/* Its key in a summary, such as "stray_ends". */
const char *repair_name(enum repair repair);

struct trace *trace_new(void);
void trace_free(struct trace *trace); /* accepts NULL */

/* Something that the user should hear, such as that a file was cut short. */
PRINTF(2, 3) void trace_note(struct trace *trace, const char *format, ...);
/* A NUL-terminated copy that lasts as long as the trace; for names of processes and tracks. */
struct str trace_keep(struct trace *trace, struct str text);
/* The one site equal to `like`, whose index is ignored. Past the cap on distinct sites it returns
 * `like` itself, with its index set to 0. */
const struct site *trace_site(struct trace *trace, struct site *like);

struct input *trace_add_input(struct trace *trace, struct str name);

/* The latest life of `pid` in this input, made on first use. */
struct process *input_process(struct input *input, int32_t pid);
/* The same, or NULL if there is none. */
struct process *input_find_process(struct input *input, int32_t pid);
/* A new life of `pid`. */
struct process *input_new_process(struct input *input, int32_t pid);
/* The program that `before` became by exec. It takes over the number, so neither may have a thread
 * yet. */
struct process *process_exec(struct process *before);
/* The device of this name, made on first use. `owner` keeps apart those of different processes. */
struct process *input_device(struct input *input, struct process *owner, struct str name);

/* The latest thread `tid` of `process`, made on first use; and a new one of that number. */
struct track *process_thread(struct process *process, int32_t tid);
struct track *process_new_thread(struct process *process, int32_t tid);
/* The former, or NULL if there is none. */
struct track *process_find_thread(struct process *process, int32_t tid);
struct track *input_idle_thread(struct input *input);
struct track *input_cpu(struct input *input, uint32_t cpu);
/* The one track of this kind, owner and name, made on first use. Not for threads or lanes. */
struct track *input_track(struct input *input, enum track_kind kind, struct process *process,
			  struct track *parent, struct str name);

/* Adds one event, in any order; ties keep their order, but whole spans go longest first and before
 * the instants and flows of their track. Returns -errno if the scratch file cannot be written. */
int input_add(struct input *input, const struct event *event);
/* The trace takes the stream. */
void input_add_stream(struct input *input, struct stream *stream);
/* Origins of flows with this `key` may be missing between these times, so no arrow of that key is
 * drawn across any part of them: it could start at an earlier use of its id. */
void input_add_blind_spot(struct input *input, uint64_t key, int64_t from_ns, int64_t until_ns);

/* Takes over the counts and repairs in what replay_summary() wrote into an earlier file. Call it
 * once the input's processes exist. */
void input_restore_summary(struct input *input, const cJSON *summary);
