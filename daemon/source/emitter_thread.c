/* emitter_thread.c - an emitter's threads: their chunks, and the memory that those take. */
#include <assert.h>

#include "source/emitter_private.h"

#define FIRST_CAPACITY 512
#define IDLE_TICKS 60
#define ROW_NUMBER (UINT32_C(1) << 31) /* set in the number of a row; a thread's is its tid */

struct emitter_account {
	int64_t bytes;
	struct list threads; /* the longest unused first */
	bool lacks_idle;     /* closing the idle ones did not give back enough, last time */
};

static uint64_t read_ticks(const struct wire_config *config)
{
	return config->clock == WIRE_CLOCK_COUNTER ? wire_counter()
						   : (uint64_t)units_now_ns(CLOCK_MONOTONIC);
}

static void flush(struct emitter_thread *thread, bool seal)
{
	struct emitter *emitter = thread->emitter;

	list_remove(&thread->unflushed_link);
	if (!emitter->source || !thread->capacity)
		return;
	emitter_store_names(emitter);
	store_put_chunk(emitter->source, &thread->slot, seal,
			(struct place){ .memory = thread->encoder.bytes });
	thread->slot.taken = thread->slot.chunk.commit;
}

static void resize(struct emitter_thread *thread, uint32_t capacity)
{
	thread->account->bytes += capacity - thread->capacity;
	thread->capacity = capacity;
	thread->encoder.bytes = mem_resize(thread->encoder.bytes, capacity);
	thread->encoder.limit = capacity - ENCODER_HEAD_MAX - ENCODER_ARG_ROOM;
}

static void next_chunk(struct emitter_thread *thread, uint32_t era, uint64_t now)
{
	/* The open spans are read from the old chunk, so the new one cannot start in its place. */
	static char opening[WIRE_CHUNK_SIZE];
	struct wire_chunk *chunk = &thread->slot.chunk;
	char *bytes = thread->encoder.bytes;

	assert(bytes || !thread->encoder.depth);
	flush(thread, true);
	chunk->sequence = ++thread->emitter->sequence;
	chunk->clock_era = era;
	chunk->flags &= ~WIRE_CHUNK_TIMED;
	thread->slot.taken = 0;
	encoder_start(&thread->encoder, chunk, opening, now,
		      thread->has_chain ? &thread->chain : NULL);
	thread->encoder.bytes = bytes;
	resize(thread, bytes ? WIRE_CHUNK_SIZE : FIRST_CAPACITY);
	memcpy(thread->encoder.bytes, opening, (uint32_t)chunk->commit);
}

static bool enter_chain(struct emitter_thread *thread, const struct chain *chain)
{
	if (chain ? thread->has_chain && !memcmp(chain, &thread->chain, sizeof(*chain))
		  : !thread->has_chain)
		return true;
	if (!encoder_chain(&thread->encoder, chain))
		return false;
	thread->has_chain = chain;
	if (chain)
		thread->chain = *chain;
	return true;
}

static void mark_unflushed(struct emitter_thread *thread)
{
	thread->idle_ticks = 0;
	if (list_empty(&thread->unflushed_link))
		list_append(&thread->emitter->emitters->unflushed, &thread->unflushed_link);
}

void emitter_thread_write(struct emitter_thread *thread, struct encoder_record record,
			  const struct chain *chain)
{
	const struct wire_config *config = emitters_config(thread->emitter->emitters);
	uint64_t now = read_ticks(config);

	if (UNLIKELY(!thread->capacity || thread->slot.chunk.clock_era != config->clock_era))
		next_chunk(thread, config->clock_era, now);
	while (!encoder_rebase(&thread->encoder, now) || !enter_chain(thread, chain) ||
	       !encoder_write(&thread->encoder, record, now)) {
		if (thread->capacity < WIRE_CHUNK_SIZE)
			resize(thread, 2 * thread->capacity);
		else
			next_chunk(thread, config->clock_era, now);
	}
	mark_unflushed(thread);
}

void emitter_thread_free(struct emitter_thread *thread, bool seal)
{
	flush(thread, seal);
	thread->account->bytes -= (int64_t)sizeof(*thread) + thread->capacity;
	map_remove(&thread->emitter->threads, thread->slot.chunk.thread, 0);
	list_remove(&thread->link);
	list_remove(&thread->account_link);
	free(thread->spans.items);
	free(thread->encoder.bytes);
	free(thread);
}

static struct emitter_account *account_of(struct emitter *emitter)
{
	struct map *accounts = &emitter->emitters->accounts;
	struct emitter_account *account = map_get(accounts, emitter->process.uid, 0);

	if (!account) {
		account = MEM_NEW(struct emitter_account);
		list_init(&account->threads);
		map_put(accounts, emitter->process.uid, 0, account);
	}
	return account;
}

/* Gives back an eighth at once, so that the walk past busy threads is seldom made. */
static void shrink(struct emitter_account *account, const struct emitter_thread *spared)
{
	bool even_busy = account->lacks_idle;

	account->lacks_idle = false;
	list_for_each (struct emitter_thread, thread, &account->threads, account_link) {
		if (account->bytes <= EMITTER_USER_BYTES / 8 * 7)
			return;
		if (thread != spared && (even_busy || !emitter_in_span(thread)))
			emitter_thread_free(thread, true);
	}
	account->lacks_idle = account->bytes > EMITTER_USER_BYTES / 8 * 7;
}

static struct emitter_thread *new_thread(struct emitter *emitter, uint32_t number, struct str name)
{
	struct emitter_thread *thread = MEM_NEW(struct emitter_thread);
	bool is_row = number & ROW_NUMBER;

	thread->emitter = emitter;
	thread->account = account_of(emitter);
	thread->account->bytes += sizeof(*thread);
	thread->slot.chunk = (struct wire_chunk){
		.thread = number,
		.tid = is_row ? 0 : (int32_t)number,
		.flags = (is_row ? WIRE_CHUNK_ROW : 0) | (emitter->apart ? WIRE_CHUNK_APART : 0),
		.kept_depth = WIRE_DEPTH_MAX,
	};
	emitter_set_label(thread->slot.chunk.name, name);
	list_init(&thread->unflushed_link);
	list_init(&thread->account_link);
	list_append(&emitter->all_threads, &thread->link);
	map_put(&emitter->threads, number, 0, thread);
	return thread;
}

static struct emitter_thread *use(struct emitter_thread *thread)
{
	list_remove(&thread->account_link);
	list_append(&thread->account->threads, &thread->account_link);
	if (UNLIKELY(thread->account->bytes > EMITTER_USER_BYTES))
		shrink(thread->account, thread);
	return thread;
}

struct emitter_thread *emitter_thread(struct emitter *emitter, int32_t tid)
{
	uint32_t number = (uint32_t)tid & ~ROW_NUMBER;
	struct emitter_thread *thread = map_get(&emitter->threads, number, 0);

	if (LIKELY(thread))
		return use(thread);
	return use(new_thread(emitter, number,
			      tid == emitter->process.pid ? STORED_LABEL(emitter->process.name)
							  : STR("")));
}

struct emitter_thread *emitter_row(struct emitter *emitter, struct str name)
{
	uint32_t number = (uint32_t)str_hash(name, 0) | ROW_NUMBER;
	struct emitter_thread *thread = map_get(&emitter->threads, number, 0);

	return use(thread ? thread : new_thread(emitter, number, name));
}

void emitter_name_thread(struct emitter_thread *thread, struct str name)
{
	emitter_set_label(thread->slot.chunk.name, name);
	thread->slot.chunk.flags |= WIRE_CHUNK_NAMED;
	mark_unflushed(thread);
}

void emitters_init(struct emitters *emitters)
{
	list_init(&emitters->unflushed);
}

void emitters_flush(struct emitters *emitters)
{
	list_for_each (struct emitter_thread, thread, &emitters->unflushed, unflushed_link)
		flush(thread, false);
}

void emitters_show_spans(struct emitters *emitters)
{
	map_for_each (entry, &emitters->accounts) {
		struct emitter_account *account = entry->value;

		list_for_each (struct emitter_thread, thread, &account->threads, account_link)
			if (thread->encoder.depth)
				flush(thread, false);
	}
}

/* A thread that was given a name stays, since a new one would not have it. */
void emitters_tick(struct emitters *emitters)
{
	emitters_flush(emitters);
	map_for_each (entry, &emitters->accounts) {
		struct emitter_account *account = entry->value;

		list_for_each (struct emitter_thread, thread, &account->threads, account_link)
			if (++thread->idle_ticks > IDLE_TICKS && !emitter_in_span(thread) &&
			    !(thread->slot.chunk.flags & WIRE_CHUNK_NAMED))
				emitter_thread_free(thread, true);
	}
}

void emitters_free(struct emitters *emitters)
{
	map_for_each (entry, &emitters->accounts)
		free(entry->value);
	map_free(&emitters->accounts);
}
