/* emitter.h - lets the daemon's own sources write events into the store, as a client would.
 * Loop thread only; it knows no socket and no libuv. Strings may be any bytes, and are copied.
 *
 * An emitter stands for one process, and becomes a source of the store at its first event. A reader
 * joins it with the other emitters and pools of that process. It is never resumed: a new daemon
 * makes a new one, so nothing is stored twice. To add a kind of event, give it a number in
 * enum wire_kind and a meaning in trace/decode/points.c. */
#pragma once
#include "trace/store/store.h"

/* What one user's threads may hold. Past it the longest unused are closed, idle ones first. */
#define EMITTER_USER_BYTES (32 * MIB)

/* All zeros but for the first two fields, then emitters_init(). */
struct emitters {
	struct store *store;
	const struct wire_state *page; /* says what is wanted, and which clock to use */
	struct list unflushed;
	struct map accounts;
};

struct emitter;
struct emitter_thread;

struct emitter_event {
	uint8_t kind;  /* enum weft_kind or enum wire_kind; begins and ends ignore it */
	uint8_t scope; /* enum weft_scope, or 0 */
	enum level level;
	bool is_real;
	bool has_time;	 /* without it, the event happens now */
	int64_t time_ns; /* on CLOCK_MONOTONIC; in any order */
	union {
		uint64_t value; /* as its kind says: an id, a duration or a counter's value */
		double real;
	};
	struct str category, name;
	struct str lane;	   /* an async span's, or the row of anything else; often empty */
	struct str args;	   /* as in trace/args.h; the first 61 are kept */
	const struct chain *chain; /* or NULL */
};

void emitters_init(struct emitters *emitters);
/* Stores all that has been written. */
void emitters_flush(struct emitters *emitters);
/* Offers the captures the open spans of threads that have written nothing, as a sweep of a pool
 * does. */
void emitters_show_spans(struct emitters *emitters);
/* Stores all that has been written, and lets go of idle threads. Call it once a second. */
void emitters_tick(struct emitters *emitters);
/* Call it once every emitter has been freed. */
void emitters_free(struct emitters *emitters);

/* Give `process` its uid, its pid and what proc_describe() reads; `life` is proc_identity(), or 0.
 * With `apart`, its threads get rows of their own in a process that also links libweft, so that the
 * two cannot end each other's spans. */
struct emitter *emitter_new(struct emitters *emitters, const struct stored_process *process,
			    bool apart);
/* Stores what is left. `ended_ns` is the process's death, or TIME_NEVER if the daemon is stopping.
 * Accepts NULL. */
void emitter_free(struct emitter *emitter, int64_t ended_ns);
void emitter_rename(struct emitter *emitter, struct str name);

/* Does anybody want any events of its user's? */
bool emitter_is_recorded(const struct emitter *emitter);
/* Does anybody want such events? If not, `weft categories` lists the category as off. The functions
 * below do not ask. */
bool emitter_wants(struct emitter *emitter, struct str category, enum level level);

/* The thread `tid`, and the row called `name`, each made on first use. The result lasts until the
 * next call of either, or of emitters_tick(). */
struct emitter_thread *emitter_thread(struct emitter *emitter, int32_t tid);
struct emitter_thread *emitter_row(struct emitter *emitter, struct str name);
void emitter_name_thread(struct emitter_thread *thread, struct str name);

/* These return false if the store has no room for another process of this user. */
bool emitter_emit(struct emitter_thread *thread, const struct emitter_event *event);
bool emitter_begin(struct emitter_thread *thread, const struct emitter_event *event);
/* Ends the innermost span. If none is known to be open, the reader is left to pair it. */
bool emitter_end(struct emitter_thread *thread, const struct emitter_event *event);
/* Stands for a begin that is not wanted, so that its end is left out too. */
void emitter_skip_begin(struct emitter_thread *thread);
bool emitter_in_span(const struct emitter_thread *thread); /* skipped ones count */
