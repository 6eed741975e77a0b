/* thread.h - what each thread knows, and the slow paths of writing an event.
 * Only the thread itself and its signal handlers touch its state. */
#pragma once
#include <weft.h>
#include <weft_encode.h>

#include "busy.h"
#include "pool.h"

/* A span's token: the low bits of its pool's epoch and its thread's serial, a count, its depth. */
#define TOKEN_DEPTH_MASK 0xffu
#define TOKEN_SERIAL_SHIFT 40
#define TOKEN_EPOCH_SHIFT 56
#define TOKEN_DROPPED UINT64_C(0xff) /* its begin was counted as lost, and its end will be */

struct thread {
	/* The fast path applies while both of these are current. */
	struct pool *pool;
	uint32_t generation;
	bool reads_counter;
	bool chain_changed; /* since the chunk was last told */
	uint32_t tokens;
	uint64_t token_base;
	struct encoder encoder;

	/* Its own shard of hotness counters, if `hit_pool` is current. */
	struct pool *hit_pool;
	uint64_t *hit_sums;
	uint32_t hit_shard;

	uint64_t full_at; /* when it last found no free chunk, in ticks */
	uint32_t clock_era;
	int32_t tid;
	weft_chain chain;
	uint64_t ids; /* for chain.c; seeded while `ids_pool` is current */
	const struct pool *ids_pool;
	char name[WIRE_LABEL_SIZE]; /* empty unless the program chose it */
};

/* Kept small: a library that is loaded late gets only a few hundred bytes of this model. */
struct thread_local_state {
	struct thread *thread;
	uintptr_t busy; /* while an event is being written */
	uint32_t serial, serial_epoch;
	uint32_t dormant_generation; /* for site.c, while there is no daemon */
	uint32_t countdown, checks_this_tick;
	int64_t checked_ns;
};

extern __thread __attribute__((tls_model("initial-exec"),
			       visibility("hidden"))) struct thread_local_state weft_tls;

/* How many threads have ever written an event. */
extern __attribute__((visibility("hidden"))) _Atomic uint32_t weft_threads_seen;

static inline bool thread_is_current(const struct thread *thread)
{
	return thread->pool == pool_current() &&
	       thread->generation ==
		       __atomic_load_n(__atomic_load_n(&weft_generation, __ATOMIC_RELAXED),
				       __ATOMIC_RELAXED);
}

static inline void thread_leave(void)
{
	busy_clear(&weft_tls.busy);
}

static inline uint64_t thread_now(const struct thread *thread)
{
	return LIKELY(thread->reads_counter) ? wire_counter()
					     : (uint64_t)wire_clock_ns(CLOCK_MONOTONIC);
}

/* For the span that was just pushed. */
static inline weft_span thread_issue_token(struct thread *thread)
{
	uint32_t depth = thread->encoder.depth - 1;

	return thread->encoder.frames[depth].token =
		       thread->token_base | (uint64_t)++thread->tokens << 8 | depth;
}

/* This thread's state, made if need be; NULL if memory has run out. Preserves errno. */
struct thread *weft_thread_get(void);

/* Tells the chunk of a changed chain; or if it is full, leaves that to the next chunk. */
void weft_thread_write_chain(struct thread *thread);

/* These two do whatever the fast path could not, and preserve errno. Each event is written or
 * counted as lost. `record.id` is ignored, and the result is a begin's token. */
weft_span weft_thread_write(weft_site *site, const struct encoder_record *record);
void weft_thread_end(weft_span span, const weft_arg *args);
