/* chain.c - request chains: each thread's current one, and new ids. */
#include "chain.h"

#include "thread.h"

/* A thread draws a seed for each pool, so a forked child never goes on with its parent's ids. With
 * no pool it cannot tell that it was forked, and draws one each time. No two threads run on one CPU
 * in one nanosecond, and addresses differ between processes. */
static uint64_t new_id(struct thread *thread, unsigned bits)
{
	const struct pool *pool = pool_current();

	if (UNLIKELY(!pool || pool != thread->ids_pool)) {
		uint64_t place = (uintptr_t)thread ^ (uint64_t)sys_cpu() << 48;

		thread->ids += sys_mix(sys_mix((uint64_t)wire_clock_ns(CLOCK_REALTIME)) ^ place);
		thread->ids_pool = pool;
	}

	/* Atomic, because a signal handler may do the same in the middle of it. */
	uint64_t id =
		CHAIN_LOW(sys_mix(__atomic_add_fetch(&thread->ids, 1, __ATOMIC_RELAXED)), bits);
	return id ? id : 1;
}

/* The two ends of a call's arrow. Its id is made of what both forms in transit keep. */
static void mark_call(weft_site *site, weft_chain call)
{
	if (call.span && weft_site_on(site))
		weft_site_emit(site, wire_call_id(call.low, call.span), NULL);
}

/* The fence keeps a signal handler's event from clearing the flag before the chain is in place. */
static inline void set_chain(struct thread *thread, weft_chain chain)
{
	thread->chain = chain;
	atomic_signal_fence(memory_order_seq_cst);
	thread->chain_changed = true;
}

weft_chain weft_chain_get(void)
{
	return weft_tls.thread ? weft_tls.thread->chain : CHAIN_NONE;
}

void weft_chain_restore(weft_chain saved)
{
	struct thread *thread = weft_thread_get();

	if (thread)
		set_chain(thread, saved);
}

weft_chain weft_chain_begin(void)
{
	struct thread *thread = weft_thread_get();

	if (!thread || chain_is_some(thread->chain))
		return CHAIN_NONE;

	uint64_t id = new_id(thread, CHAIN_ID_BITS);
	set_chain(thread, (weft_chain){ .low = id });
	return (weft_chain){ .low = id };
}

void weft_chain_end(weft_chain chain)
{
	weft_chain current = weft_chain_get();

	if (chain_is_some(chain) && chain.high == current.high && chain.low == current.low)
		weft_chain_restore(CHAIN_NONE);
}

static weft_chain new_child(bool in_task)
{
	static weft_site site = { .category = WIRE_OWN_CATEGORY,
				  .name = "call",
				  .kind = WIRE_KIND_CHAIN_OUT };
	weft_chain child = weft_chain_get();

	if (!chain_is_some(child))
		return CHAIN_NONE;
	child.parent = child.span;
	child.span = new_id(weft_tls.thread, CHAIN_SPAN_BITS);
	if (in_task || weft_tls.thread->encoder.depth)
		mark_call(&site, child);
	return child;
}

weft_chain weft_chain_child(void)
{
	return new_child(false);
}

weft_chain weft_site_chain_child(void)
{
	return new_child(true);
}

weft_chain weft_chain_enter(weft_chain chain)
{
	static weft_site site = { .category = WIRE_OWN_CATEGORY,
				  .name = "call",
				  .kind = WIRE_KIND_CHAIN_IN };
	weft_chain saved = weft_chain_get();

	if (chain_is_some(chain)) {
		weft_chain_restore(chain);
		mark_call(&site, chain);
	}
	return saved;
}
