/* hit.c - hotness counters. Each CPU adds to its own shard of the pool, and the daemon sums them.
 * The addition is atomic, so a thread that migrates or is interrupted loses nothing. */
#include <sched.h>

#include "link.h"
#include "names.h"

static inline void add(struct pool *pool, uint32_t index, uint64_t amount)
{
	_Atomic uint64_t *sums = pool_at(pool, pool->layout.hits);
	size_t shard = (unsigned)sched_getcpu() % WIRE_HIT_SHARDS;

	atomic_fetch_add_explicit(&sums[shard * pool->layout.hit_count + index], amount,
				  memory_order_relaxed);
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
