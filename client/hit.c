/* hit.c - hotness counters: sums in the pool, kept in shards that the daemon adds up.
 * The first threads each own a shard, and add to it without a locked instruction. Any more share
 * the other shards, by CPU. */
#include "link.h"
#include "names.h"
#include "thread.h"

static uint64_t *shard_sums(const struct pool *pool, unsigned shard)
{
	return (uint64_t *)pool_at(pool, pool->layout.hits) +
	       (size_t)shard * pool->layout.hit_count;
}

/* One instruction, so that a signal handler which hits the same counter loses nothing. */
static inline void add_alone(uint64_t *sum, uint64_t amount)
{
#ifdef __x86_64__
	__asm__ volatile("addq %1, %0" : "+m"(*sum) : "r"(amount));
#else
	__atomic_fetch_add(sum, amount, __ATOMIC_RELAXED);
#endif
}

static void announce(struct pool *pool, unsigned shard)
{
	if (!(atomic_load_explicit(&pool->shared->hit_shards, memory_order_relaxed) >> shard & 1))
		atomic_fetch_or(&pool->shared->hit_shards, 1U << shard);
}

/* on_thread_exit() gives the shard back. */
static void claim_shard(struct thread *thread, struct pool *pool)
{
	uint32_t owned = atomic_load_explicit(&pool->owned_shards, memory_order_relaxed);

	for (unsigned shard; (shard = __builtin_ctz(~owned)) < POOL_OWNED_SHARDS;) {
		if (atomic_compare_exchange_weak(&pool->owned_shards, &owned,
						 owned | 1U << shard)) {
			announce(pool, shard);
			thread->hit_shard = shard;
			thread->hit_sums = shard_sums(pool, shard);
			atomic_signal_fence(memory_order_seq_cst);
			thread->hit_pool = pool;
			return;
		}
	}
}

static __attribute__((noinline)) void add_without_shard(struct pool *pool, uint32_t index,
							uint64_t amount)
{
	struct thread *thread = weft_tls.thread ? weft_tls.thread : weft_thread_get();
	unsigned shard = POOL_OWNED_SHARDS + sys_cpu() % (WIRE_HIT_SHARDS - POOL_OWNED_SHARDS);

	if (thread)
		claim_shard(thread, pool);
	announce(pool, shard);
	__atomic_fetch_add(&shard_sums(pool, shard)[index], amount, __ATOMIC_RELAXED);
}

static inline void add(struct pool *pool, uint32_t index, uint64_t amount)
{
	const struct thread *thread = weft_tls.thread;

	if (LIKELY(thread && thread->hit_pool == pool))
		add_alone(&thread->hit_sums[index], amount);
	else
		add_without_shard(pool, index, amount);
}

/* With a site, also gives that a ticket: the pool's epoch, and the counter's index. */
static __attribute__((noinline)) void add_by_name(weft_site *site, const char *name,
						  uint64_t amount)
{
	int saved_errno = errno;
	struct settings settings = weft_state_read(NULL);
	struct pool *pool = weft_link_pool(&settings);
	struct encoder_entry entry;

	/* Field by field: an initialiser would clear every key, on each call by name. */
	entry.head = (struct wire_entry){ .kind = WEFT_KIND_HIT };
	entry.strings[0] = entry.strings[2] = entry.strings[3] = entry.tail = NULL;
	entry.strings[1] = name;
	entry.key_count = entry.tail_size = 0;

	uint32_t id = pool ? weft_names_intern(pool, &entry) : 0;
	if (id) {
		uint32_t index = names_entry(pool, id)->index;

		add(pool, index, amount);
		if (site && link_is_up(pool, &settings)) {
			__atomic_store_n(&site->ticket, names_ticket(pool, index),
					 __ATOMIC_RELEASE);
		}
	} else {
		weft_pool_lose(1);
	}
	errno = saved_errno;
}

void weft_site_hit(weft_site *site, uint64_t amount)
{
	struct pool *pool = pool_current();
	uint64_t ticket = __atomic_load_n(&site->ticket, __ATOMIC_ACQUIRE);

	if (LIKELY(pool && ticket >> 32 == pool->epoch))
		add(pool, (uint32_t)ticket, amount);
	else
		add_by_name(site, site->name, amount);
}

void weft_site_hit_named(const char *name, uint64_t amount)
{
	add_by_name(NULL, name, amount);
}
