/* rows.h - what the parts of the SQLite sink share. Each part fills a few tables. */
#pragma once
#include "base/map.h"
#include "format/sqlite/schema.h"
#include "format/sqlite/table.h"

enum table_name {
	TABLE_CALLSTACK,
	TABLE_IRQ,
	TABLE_FLOW,
	TABLE_HANDOFF,
	TABLE_SITE,
	TABLE_MEASURE,
	TABLE_ARGS,
	TABLE_DICT,
	TABLE_SCHED,
	TABLE_STATE,
	TABLE_INSTANT,
	TABLE_SAMPLE,
	TABLE_FRAME,
	TABLE_TRACK,
	TABLE_THREAD,
	TABLE_PROCESS,
	TABLE_RANGE,
	TABLE_STAT,
	TABLE_META,
	TABLE_COUNT
};

struct process_row {
	const struct process *process; /* NULL until it has an event */
	uint32_t main_itid;	       /* 0 until it is needed */
	int64_t start_ns;
	int64_t switches, threads, slices, values;
};

struct thread_row {
	const struct process *process;
	const struct track *track; /* NULL for a main thread that only stands for its process */
	int64_t start_ns;
	int64_t switches;

	/* The state that it has been in since `since_ns`, if `has_state`. */
	bool has_state, is_running;
	uint64_t state;
	int64_t since_ns, state_id, sched_id;
	uint32_t cpu;
	int16_t priority;
};

/* A counter's latest value: its row waits for the next one, which gives its duration. */
struct measure {
	bool is_set, is_real;
	int64_t id, ts_ns, argset, site_id;
	union {
		int64_t integer;
		double real;
	};
};

struct track_row {
	const struct track *track; /* NULL until it has an event */
	uint32_t itid;
	ARRAY(int64_t) open; /* the ids of its open slices */
	struct measure measure;
};

struct site_row {
	bool is_known;
	uint8_t colour;
	struct str tags;
	int64_t source_id; /* or -1 */
	int64_t number;	   /* its id in the table `site` plus 1, or 0 */
};

struct rows {
	struct sink sink;
	sqlite3 *db;
	bool owns_db;
	int error;
	struct table tables[TABLE_COUNT];

	ARRAY(struct process_row) processes; /* by index; the ipid is one more */
	ARRAY(struct thread_row) threads;    /* by itid; 0 is the idle thread */
	ARRAY(struct track_row) tracks;	     /* by index, which is also the id */
	ARRAY(struct site_row) sites;	     /* by index */
	struct map words, stacks;	     /* recently stored ones: hash to id + 1 */
	struct map arrows;		     /* those under way: id to slice id + 1 */
	int64_t next_argset, next_measure, next_state, next_sched, next_stack;
	struct buf args, text;
};

/* owners.c: processes, threads and tracks. A row lasts until the next of these calls. */
struct track_row *rows_track(struct rows *rows, const struct track *track, int64_t ts_ns);
struct process_row *rows_process(struct rows *rows, const struct process *process, int64_t ts_ns);
/* Of a track that is no thread: that of its process's main thread. */
uint32_t rows_itid(struct rows *rows, const struct track *track, int64_t ts_ns);
void rows_finish_owners(struct rows *rows);

/* values.c: arguments and counters. */
int64_t rows_word(struct rows *rows, struct str text); /* its id in data_dict */
void rows_add_args(struct rows *rows, int64_t argset, struct str args);
/* For rows that are no slices. Returns the new argset, or -1 if it would be empty. */
int64_t rows_new_argset(struct rows *rows, const struct event *event);
/* The event's arguments, and those that its flags and `chain` stand for. */
struct str rows_args(struct rows *rows, const struct event *event, const struct chain *chain);
void rows_add_counter(struct rows *rows, const struct event *event);
void rows_finish_counters(struct rows *rows);
/* Looks `bytes` up in `recent`. If they are not there, it enters them as `id` and returns that. */
int64_t rows_recall(struct map *recent, struct str bytes, int64_t id);

/* slices.c: spans, instants and their arrows. */
void rows_add_slice_event(struct rows *rows, const struct event *event);
int64_t rows_site_id(struct rows *rows, const struct site *site);
/* For what passes between two tracks, which the other tables hold only the effects of. */
void rows_add_handoff(struct rows *rows, const struct event *event);

/* kernel.c: switches, wake-ups and samples. */
void rows_add_kernel_event(struct rows *rows, const struct event *event);
void rows_finish_kernel(struct rows *rows, int64_t end_ns);

static inline int64_t rows_ipid(const struct process *process)
{
	return process ? process->index + 1 : 0;
}

/* The two columns that say whose row it is. */
static inline void rows_put_pid_tid(struct table *table, const struct track *track)
{
	const struct track *thread =
		track->kind == TRACK_COUNTER && track->parent ? track->parent : track;

	table_int_if(table, track->process, track->process ? track->process->pid : 0);
	table_int_if(table, track_has_tid(thread), thread->tid);
}
