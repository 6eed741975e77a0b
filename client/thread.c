#include "thread.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "chain.h"
#include "link.h"
#include "names.h"
#include "unload.h"

/* The kernel puts more than this on the stack between an interrupted function and the handler. */
#define SIGNAL_FRAME_MIN (sizeof(void *) * 96)
/* Searching a full pool costs ten times as much as an event, so not every dropped one does it. */
#define FULL_RETRY_TICKS 8192

__thread struct thread_local_state weft_tls;

_Atomic uint32_t weft_threads_seen;
static pthread_key_t exit_key;
static _Atomic bool has_exit_key;

static const void *chain_words(const struct thread *thread)
{
	return chain_is_some(thread->chain) ? &thread->chain : NULL;
}

/* Does the thread hold a chunk of this process's pool, and not of its parent's? */
static bool has_chunk(const struct thread *thread)
{
	return thread && thread->encoder.chunk && thread->pool == pool_current();
}

static void label_chunk(const struct thread *thread, struct wire_chunk *chunk)
{
	if (*thread->name) {
		memcpy(chunk->name, thread->name, sizeof(chunk->name));
		chunk->flags |= WIRE_CHUNK_NAMED;
	} else {
		prctl(PR_GET_NAME, chunk->name);
	}
}

static _Atomic uint8_t *state_of(struct pool *pool, struct wire_chunk *chunk)
{
	return &pool_states(pool)[(struct wire_slot *)chunk - pool_slots(pool)];
}

static void seal(struct pool *pool, struct wire_chunk *chunk)
{
	/* Release: pairs with the daemon's acquire, after which it takes the slot as final. */
	atomic_store_explicit(state_of(pool, chunk), WIRE_FULL, memory_order_release);
	if ((atomic_fetch_add(&pool->shared->sealed, 1) + 1) % WIRE_WAKE_CHUNKS == 0)
		weft_link_wake(pool);
}

static int claim(struct pool *pool)
{
	struct link_wait wait = { 0 };
	int index;

	while ((index = weft_pool_claim(pool)) < 0) {
		struct settings settings = weft_state_read(NULL);

		/* Nothing is being sealed, so this is what finds a daemon that was replaced. */
		weft_state_look();
		if (settings.writers_wait && !wait.since_ns && atomic_load(&pool->shared->sealed))
			weft_link_wake(pool);
		if (!weft_link_wait(&settings, &wait))
			break;
	}
	return index;
}

/* The thread keeps its chunk until it has another, for the open spans and the count of losses. */
static COLD bool next_chunk(struct thread *thread)
{
	struct pool *pool = thread->pool;
	struct wire_chunk *old = thread->encoder.chunk;
	int index = claim(pool);
	sigset_t saved;

	thread->encoder.limit = 0;
	if (index < 0)
		return false;
	weft_sys_defer_signals(&saved);

	struct wire_slot *slot = &pool_slots(pool)[index];
	*slot = (struct wire_slot){
		.chunk = { .sequence = atomic_fetch_add(&pool->shared->sequence, 1) + 1,
			   .thread = weft_tls.serial,
			   .tid = thread->tid,
			   .clock_era = thread->clock_era,
			   .kept_depth = WIRE_DEPTH_MAX }
	};
	label_chunk(thread, &slot->chunk);
	encoder_start(&thread->encoder, &slot->chunk,
		      pool_at(pool, pool->layout.chunks + (size_t)index * WIRE_CHUNK_SIZE),
		      thread_now(thread), chain_words(thread));
	atomic_store_explicit(state_of(pool, &slot->chunk), WIRE_WRITING, memory_order_release);
	if (old && !old->lost)
		old->until = thread->encoder.base;
	if (old)
		seal(pool, old);
	weft_sys_allow_signals(&saved);
	return true;
}

/* Atomic, because a signal handler may do the same in the middle of it. */
static void lose(struct thread *thread, uint64_t events)
{
	if (has_chunk(thread))
		__atomic_fetch_add(&thread->encoder.chunk->lost, events, __ATOMIC_RELAXED);
	else
		weft_pool_lose(events);
}

static void join(struct thread *thread, struct pool *pool)
{
	if (weft_tls.serial_epoch != pool->epoch) {
		weft_tls.serial = atomic_fetch_add(&weft_threads_seen, 1) + 1;
		weft_tls.serial_epoch = pool->epoch;
	}
	thread->encoder.chunk = NULL;
	thread->encoder.limit = thread->encoder.depth = thread->encoder.chain_at = 0;
	thread->encoder.epoch = pool->epoch;
	atomic_signal_fence(memory_order_seq_cst);
	thread->pool = pool;
	thread->tid = (int32_t)syscall(SYS_gettid);
	thread->token_base = (uint64_t)pool->epoch << TOKEN_EPOCH_SHIFT |
			     (uint64_t)(uint16_t)weft_tls.serial << TOKEN_SERIAL_SHIFT;
	atomic_fetch_add(&pool->threads, 1);
}

/* Catches up with a fork, a new daemon or new settings. */
static bool catch_up(struct thread *thread)
{
	struct settings settings = weft_state_read(NULL);
	struct pool *pool = weft_link_pool(&settings);
	if (!pool)
		return false;
	if (thread->pool != pool)
		join(thread, pool);
	if (thread->clock_era != settings.clock_era)
		thread->encoder.limit = 0;
	thread->clock_era = settings.clock_era;
	thread->reads_counter = settings.clock == WIRE_CLOCK_COUNTER;
	/* Until the daemon has the pool, every event comes this way and may try again. */
	thread->generation =
		!settings.daemon_id || link_is_up(pool, &settings) ? settings.generation : 0;
	return true;
}

void weft_thread_write_chain(struct thread *thread)
{
	thread->chain_changed = false;
	if (!encoder_chain(&thread->encoder, chain_words(thread)))
		thread->encoder.limit = thread->encoder.chain_at = 0;
}

static bool synchronise(struct thread *thread)
{
	if (!(thread->pool && thread_is_current(thread)) && !catch_up(thread))
		return false;
	if (thread->chain_changed)
		weft_thread_write_chain(thread);
	return true;
}

static COLD bool try_put(struct thread *thread, const struct encoder_record *record)
{
	wire_await_loads(); /* in case this answers another thread */

	uint64_t now = thread_now(thread);

	/* The time outgrows its field within seconds, however quiet the thread is. */
	if ((now - thread->encoder.base) >> ENCODER_TIME_BITS)
		weft_state_look_if_silent();
	return encoder_rebase(&thread->encoder, now) &&
	       encoder_write(&thread->encoder, *record, now);
}

/* Writes a record, or counts it as lost. Either way the thread's open spans stay right. */
static void put(struct thread *thread, const struct encoder_record *record)
{
	struct encoder *encoder = &thread->encoder;

	if (encoder->limit && try_put(thread, record))
		return;

	uint64_t now = thread_now(thread);
	if (now - thread->full_at > FULL_RETRY_TICKS) {
		if (next_chunk(thread) && try_put(thread, record))
			return;
		now = thread->full_at = thread_now(thread);
	}
	encoder->limit = 0;
	if (record->type == WIRE_BEGIN)
		encoder_push(encoder, record->id, now, 0);
	else if (record->type == WIRE_END)
		encoder->depth--;
	if (encoder->chunk) {
		if (encoder->depth < encoder->chunk->kept_depth)
			encoder->chunk->kept_depth = (uint8_t)encoder->depth;
		encoder->chunk->until = now;
	}
	lose(thread, record->events);
}

static void note_repair(struct thread *thread, enum wire_repair repair, uint8_t events)
{
	put(thread,
	    &(struct encoder_record){ .type = WIRE_REPAIR, .id = repair, .events = events });
}

/* Returns false inside a signal handler that interrupted an event. */
static bool enter(uintptr_t frame)
{
	if (busy_is_interrupted(weft_tls.busy, frame + SIGNAL_FRAME_MIN))
		return false;
	/* The event that left a stale mark will never go on. */
	if (weft_tls.busy && weft_tls.thread)
		weft_tls.thread->encoder.limit = 0;
	busy_set(&weft_tls.busy, frame);
	return true;
}

static weft_span write_entered(weft_site *site, struct encoder_record record)
{
	struct thread *thread = weft_thread_get();

	if (thread && synchronise(thread)) {
		if (record.type == WIRE_BEGIN && thread->encoder.depth == WIRE_DEPTH_MAX) {
			note_repair(thread, WIRE_TOO_DEEP, 0);
		} else if ((record.id = weft_names_site(thread->pool, site, record.args)) &&
			   weft_names_tracks(thread->pool, record.args)) {
			put(thread, &record);
			return record.type == WIRE_BEGIN ? thread_issue_token(thread) : 0;
		}
	}
	lose(thread, record.events);
	return TOKEN_DROPPED;
}

weft_span weft_thread_write(weft_site *site, const struct encoder_record *record)
{
	int saved_errno = errno;
	weft_span span = TOKEN_DROPPED;

	if (enter((uintptr_t)__builtin_frame_address(0))) {
		span = write_entered(site, *record);
		thread_leave();
	} else {
		lose(weft_tls.thread, record->events);
	}
	errno = saved_errno;
	return span;
}

static void end_entered(weft_span span, const weft_arg *args)
{
	struct thread *thread = weft_thread_get();
	uint32_t depth = span & TOKEN_DEPTH_MASK;
	uint8_t epoch = span >> TOKEN_EPOCH_SHIFT;

	if (!thread || !pool_current() || !synchronise(thread))
		return;
	/* A span from before a fork is the parent's to end; one in a pool that was given up is
	 * lost. */
	if (epoch != (uint8_t)thread->pool->epoch) {
		if (thread->pool->replaces && epoch == (uint8_t)thread->pool->replaces)
			lose(thread, 1);
		return;
	}
	if (depth >= thread->encoder.depth || thread->encoder.frames[depth].token != span) {
		note_repair(thread, WIRE_STRAY_END, 0);
		return;
	}
	while (thread->encoder.depth > depth + 1)
		put(thread, &(struct encoder_record){ .type = WIRE_END, .id = 1, .events = 1 });
	weft_names_tracks(thread->pool, args);
	put(thread, &(struct encoder_record){
			    .type = WIRE_END, .args = args, .own_keys = true, .events = 1 });
}

void weft_thread_end(weft_span span, const weft_arg *args)
{
	int saved_errno = errno;

	if (span != TOKEN_DROPPED && enter((uintptr_t)__builtin_frame_address(0))) {
		end_entered(span, args);
		thread_leave();
	} else {
		lose(weft_tls.thread, 1);
	}
	errno = saved_errno;
}

struct thread *weft_thread_get(void)
{
	struct thread *thread = weft_tls.thread, *earlier = NULL;
	int saved_errno = errno;

	if (thread || !(thread = weft_sys_allocate(sizeof(*thread)))) {
		errno = saved_errno;
		return thread;
	}
	/* A signal handler may have come first. */
	if (!__atomic_compare_exchange_n(&weft_tls.thread, &earlier, thread, false,
					 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		weft_sys_free(thread, sizeof(*thread));
	else if (atomic_load(&has_exit_key))
		pthread_setspecific(exit_key, thread);
	errno = saved_errno;
	return weft_tls.thread;
}

void weft_thread_name(const char *name)
{
	struct thread *thread = weft_thread_get();
	int saved_errno = errno;

	if (thread)
		encoder_label(thread->name, sizeof(thread->name), name);
	if (has_chunk(thread))
		label_chunk(thread, thread->encoder.chunk);
	errno = saved_errno;
}

static void on_thread_exit(void *state)
{
	struct thread *thread = state;
	int saved_errno = errno;

	busy_set(&weft_tls.busy, (uintptr_t)__builtin_frame_address(0));
	bool held = has_chunk(thread);
	weft_tls.thread = NULL;
	atomic_signal_fence(memory_order_seq_cst);
	if (held) {
		label_chunk(thread, thread->encoder.chunk);
		thread->encoder.chunk->flags |= WIRE_CHUNK_LAST;
		seal(thread->pool, thread->encoder.chunk);
	}
	if (thread->pool && thread->pool == pool_current())
		atomic_fetch_sub(&thread->pool->threads, 1);
	if (thread->hit_pool && thread->hit_pool == pool_current())
		atomic_fetch_and(&thread->hit_pool->owned_shards, ~(1U << thread->hit_shard));
	weft_sys_free(thread, sizeof(*thread));
	thread_leave();
	errno = saved_errno;
}

static void in_child(void)
{
	int saved_errno = errno;
	const struct pool *pool = weft_tls.thread ? weft_tls.thread->pool : NULL;

	/* A handler has forked in the middle of an event, which goes on if the handler returns. */
	if (weft_tls.busy && pool)
		(void)mmap(pool->shared, pool->size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
			   0);
	weft_pool_disown();
	errno = saved_errno;
}

/* Early, so that the key is among the first 32, whose values need no allocation. */
__attribute__((constructor(101))) static void on_load(void)
{
	int saved_errno = errno;

	weft_state_load();
	atomic_store(&has_exit_key, pthread_key_create(&exit_key, on_thread_exit) == 0);
	pthread_atfork(NULL, NULL, in_child);
	errno = saved_errno;
}

/* Any destructor that is still to come finds tracing off. */
static void let_go(void)
{
	weft_tls = (struct thread_local_state){ 0 };
	weft_state_unload();
	weft_pool_unload();
	weft_unload_unmap();
}

/* At exit it frees nothing: other threads and later destructors may still be writing. */
__attribute__((destructor(101))) static void on_unload(void)
{
	struct pool *pool = pool_current();
	int saved_errno = errno;

	/* A plug-in with its own static copy is about to take on_thread_exit() away. */
	if (atomic_exchange(&has_exit_key, false))
		pthread_key_delete(exit_key);
	if (has_chunk(weft_tls.thread))
		label_chunk(weft_tls.thread, weft_tls.thread->encoder.chunk);
	if (pool) {
		struct settings settings = weft_state_read(NULL);

		atomic_store(&pool->next_try_ns, 0);
		weft_link_pool(&settings);
	}
	if (weft_unload_is_under_way())
		let_go();
	errno = saved_errno;
}
