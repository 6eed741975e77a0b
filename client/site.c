/* site.c - decides whether a trace point is on, when the inline compare cannot. */
#include "link.h"
#include "names.h"
#include "thread.h"

/* With no daemon, a busy thread reads the coarse clock on one call in this many. */
#define BUSY_STRIDE 16

/* Lets the daemon list a category that is off, for `weft categories` and `weft doctor`. */
static void offer(const weft_site *site, const struct settings *settings)
{
	struct encoder_entry entry = { .head.kind = WEFT_KIND_QUESTION,
				       .strings = { site->category } };
	struct pool *pool = weft_link_pool(settings);

	entry.head.level = encoder_level(&entry.strings[0]);
	if (pool)
		weft_names_intern(pool, &entry);
}

static COLD bool decide(weft_site *site)
{
	int saved_errno = errno;
	struct settings settings = weft_state_read(site->category);

	if (!settings.daemon_id) {
		weft_state_look();
		settings = weft_state_read(site->category);
	}
	/* With no daemon the site caches nothing, so that it keeps coming here to look for one. */
	weft_tls.dormant_generation = settings.daemon_id ? 0 : settings.generation;
	if (settings.daemon_id)
		__atomic_store_n(settings.wanted ? &site->on_generation : &site->off_generation,
				 settings.generation, __ATOMIC_RELAXED);
	/* A hit does not check the generation, so send it the long way, past any new daemon. */
	if (site->kind == WEFT_KIND_HIT)
		__atomic_store_n(&site->ticket, 0, __ATOMIC_RELAXED);
	if (settings.recording && (!settings.wanted || site->kind == WEFT_KIND_QUESTION))
		offer(site, &settings);
	errno = saved_errno;
	return settings.wanted;
}

/* A thread skips calls only while they come faster than the coarse clock ticks. */
static __attribute__((noinline)) bool decide_once_a_tick(weft_site *site)
{
	int64_t now_ns = wire_clock_ns(CLOCK_MONOTONIC_COARSE);

	if (now_ns == weft_tls.checked_ns) {
		weft_tls.countdown =
			++weft_tls.checks_this_tick > BUSY_STRIDE ? BUSY_STRIDE - 1 : 0;
		return false;
	}
	weft_tls.checked_ns = now_ns;
	weft_tls.checks_this_tick = 0;
	return decide(site);
}

bool weft_site_check(weft_site *site)
{
	const uint32_t *generation = __atomic_load_n(&weft_generation, __ATOMIC_RELAXED);

	if (__atomic_load_n(generation, __ATOMIC_RELAXED) != weft_tls.dormant_generation)
		return decide(site);
	if (UNLIKELY(!weft_tls.countdown))
		return decide_once_a_tick(site);
	weft_tls.countdown--;
	return false;
}
