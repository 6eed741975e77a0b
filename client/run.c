/* run.c - calls that concern the whole run: triggers, metadata and features. */
#include "link.h"
#include "names.h"
#include "thread.h"

/* Enough to wake the daemon at once, and too rare to matter if a program calls it in a loop. */
#define TRIGGER_WAKE_NS (10 * NS_PER_MS)

int64_t weft_now(void)
{
	return wire_clock_ns(CLOCK_MONOTONIC);
}

void weft_trigger(const char *reason)
{
	static weft_site site = { .category = WIRE_OWN_CATEGORY,
				  .name = "trigger",
				  .kind = WIRE_KIND_TRIGGER };
	static _Atomic int64_t next_wake_ns;
	int saved_errno = errno;

	if (!weft_site_on(&site))
		return;
	weft_site_emit(&site, 0, (weft_arg[]){ WEFT_ARG("reason", reason), WEFT_LAST_ });

	struct pool *pool = pool_current();
	int64_t now_ns = weft_now();
	if (pool)
		atomic_fetch_add(&pool->shared->triggers, 1);
	if (pool && now_ns >= atomic_load(&next_wake_ns)) {
		atomic_store(&next_wake_ns, now_ns + TRIGGER_WAKE_NS);
		weft_link_wake(pool);
	}
	errno = saved_errno;
}

/* Makes the pool even with no daemon, since one that starts later still needs this. */
static void keep(struct encoder_entry *entry)
{
	int saved_errno = errno;

	weft_state_look();

	struct settings settings = weft_state_read(NULL);
	struct pool *pool = settings.recording ? weft_link_pool(&settings) : weft_pool_get();
	if (!pool || entry->tail_size > WIRE_FEATURE_MAX || !weft_names_append(pool, entry))
		weft_pool_lose(1);
	errno = saved_errno;
}

COLD void weft_metadata(weft_arg value)
{
	char bytes[WIRE_TEXT_MAX + 2 * ENCODER_ARG_ROOM];

	if (!value.type || value.type > WEFT_TYPE_TEXT)
		return;

	char *end = encoder_args(NULL, bytes, bytes + sizeof(bytes) - ENCODER_ARG_ROOM,
				 (weft_arg[]){ value, WEFT_LAST_ }, false);
	keep(&(struct encoder_entry){ .head.kind = WIRE_KIND_METADATA,
				      .strings = { NULL, value.key },
				      .tail = bytes,
				      .tail_size = (uint32_t)(end - bytes) });
}

COLD void weft_feature(const char *name, const void *bytes, size_t size)
{
	uint32_t kept = size > WIRE_FEATURE_MAX ? UINT32_MAX : (uint32_t)size;

	keep(&(struct encoder_entry){ .head = { .kind = WIRE_KIND_FEATURE, .number = kept },
				      .strings = { NULL, name },
				      .tail = bytes,
				      .tail_size = kept });
}
