#include "state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <weft_encode.h>
#include <weft_filter.h>

#include "sys.h"
#include "unload.h"

#define LOOK_INTERVAL_NS (250 * NS_PER_MS)
#define SILENCE_S 2

static const uint32_t no_page = 1;
const uint32_t *weft_generation = &no_page;

static const struct state_link *_Atomic current;
static _Atomic int64_t next_look_ns;

/* WEFT_DIR when the library was loaded, and at the first look. Later ones do not call getenv(),
 * which is not safe while another thread calls setenv(). */
static char dir_at_load[DIR_PATH_SIZE], dir_at_first_look[DIR_PATH_SIZE];
static _Atomic bool first_look_begun, first_look_done;

static COLD void read_environment(char dir[DIR_PATH_SIZE], const char *otherwise)
{
	const char *value = secure_getenv("WEFT_DIR");

	if (!value || !*value)
		dir_join(dir, otherwise, "");
	else if (dir_resolve(dir, value) < 0)
		dir_join(dir, "/dev/null", ""); /* off, rather than another daemon's client */
}

void weft_state_load(void)
{
	read_environment(dir_at_load, "");
}

static int find_dir(char dir[DIR_PATH_SIZE])
{
	char configured[DIR_PATH_SIZE];

	if (atomic_load(&first_look_done))
		return dir_resolve(dir, dir_at_first_look);
	read_environment(configured, dir_at_load);
	if (!atomic_exchange(&first_look_begun, true)) {
		dir_join(dir_at_first_look, configured, "");
		atomic_store(&first_look_done, true);
	}
	return dir_resolve(dir, configured);
}

static COLD bool map_page(struct state_link *link)
{
	char path[DIR_PATH_SIZE];
	struct stat clients, info;
	uid_t dir_owner = 0;

	if (find_dir(link->dir) < 0 || dir_check(link->dir, &dir_owner) < 0 ||
	    stat(dir_join(path, link->dir, WIRE_CLIENTS_DIR), &clients) < 0 ||
	    !dir_is_closed(&clients))
		return false;
	/* Root may have mounted a daemon's directory here, whoever that daemon runs as. */
	link->owner = clients.st_uid;
	if (dir_owner != 0 && link->owner != dir_owner && link->owner != 0)
		return false;

	int fd = (int)syscall(SYS_openat, AT_FDCWD, dir_join(path, link->dir, WIRE_STATE_FILE),
			      O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return false;

	void *page = MAP_FAILED;
	if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == link->owner &&
	    dir_is_closed(&info) && info.st_size >= (off_t)sizeof(*link->page))
		page = mmap(NULL, sizeof(*link->page), PROT_READ, MAP_SHARED, fd, 0);
	weft_sys_close(fd);
	link->page = page;
	return page != MAP_FAILED;
}

/* Takes `found` into use, if it is a state page and a new one. */
static bool adopt(const struct state_link *found, const struct state_link *known)
{
	if (found->page->magic != WIRE_MAGIC || found->page->version < WIRE_VERSION ||
	    (known && known->page->page_id == found->page->page_id))
		return false;

	struct state_link *link = weft_sys_allocate(sizeof(*link));
	if (!link)
		return false;
	*link = *found;
	if (!atomic_compare_exchange_strong(&current, &known, link)) {
		weft_sys_free(link, sizeof(*link));
		return false;
	}
	weft_unload_remember((void *)link->page, sizeof(*link->page));
	return true;
}

void weft_state_look(void)
{
	int64_t now_ns = wire_clock_ns(CLOCK_MONOTONIC_COARSE);
	struct state_link found;

	/* No lock, and the wait starts only after a look: threads that start together each look
	 * for themselves, so none of them misses its first event. */
	if (now_ns >= atomic_load(&next_look_ns)) {
		const struct state_link *known = atomic_load(&current);

		if (map_page(&found) && !adopt(&found, known))
			munmap((void *)found.page, sizeof(*found.page));
		const struct state_link *link = atomic_load(&current);
		if (link)
			__atomic_store_n(&weft_generation,
					 (const uint32_t *)&link->page->generation,
					 __ATOMIC_RELEASE);
		atomic_store(&next_look_ns, now_ns + LOOK_INTERVAL_NS);
	}
}

void weft_state_look_if_silent(void)
{
	const struct state_link *link = atomic_load(&current);
	/* The wall clock, because it is the same in every time namespace. */
	uint32_t now_s = (uint32_t)(wire_clock_ns(CLOCK_REALTIME_COARSE) / (1000 * NS_PER_MS));

	if (link && now_s + 1 - atomic_load(&link->page->ticked_unix_s) > SILENCE_S + 1)
		weft_state_look();
}

void weft_state_unload(void)
{
	atomic_store(&next_look_ns, INT64_MAX);
	atomic_store(&current, NULL);
	weft_generation = &no_page;
}

static bool is_wanted(const char *filters, const char *category)
{
	int level = encoder_level(&category);

	return !strcmp(category, WIRE_OWN_CATEGORY) ||
	       filter_is_wanted(filters, FILTER_OWN_UID, level, category, strlen(category));
}

struct settings weft_state_read(const char *category)
{
	struct settings settings = { .link = atomic_load(&current), .generation = no_page };

	if (!settings.link)
		return settings;

	/* The daemon fills in the other config, then releases the generation that picks it. If that
	 * is the same afterwards, this config was not being rewritten meanwhile. */
	const struct wire_state *page = settings.link->page;
	do {
		settings.generation = atomic_load_explicit(&page->generation, memory_order_acquire);

		const struct wire_config *config = &page->configs[settings.generation & 1];
		settings.daemon_id = config->daemon_id;
		settings.clock_era = config->clock_era;
		settings.clock = config->clock;
		settings.writers_wait = config->writers_wait;
		settings.recording =
			config->daemon_id && filter_has_consumer(config->filters, FILTER_OWN_UID);
		settings.wanted =
			settings.recording && category && is_wanted(config->filters, category);
		atomic_thread_fence(memory_order_acquire);
	} while (settings.generation !=
		 atomic_load_explicit(&page->generation, memory_order_relaxed));
	return settings;
}
