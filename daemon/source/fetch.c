#include "source/fetch.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "source/proc.h"

#define POOL_LINK "/memfd:weft (deleted)"

struct search {
	struct clients *clients;
	uint64_t page_id, daemon_id;
	int64_t until_ns;
	struct map visited; /* by pid */
};

/* Asks no file system: one in user space could keep the daemon waiting for ever. */
static dev_t device_of(int fd)
{
	struct statx info;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &info) < 0)
		return 0;
	return makedev(info.stx_dev_major, info.stx_dev_minor);
}

static bool is_memfd(int fd)
{
	int own = memfd_create("weft-probe", MFD_CLOEXEC);
	dev_t device = device_of(own);

	file_close(&own);
	return device && device == device_of(fd);
}

/* The process can swap a descriptor at any time, so the file is pinned before it is judged. */
static int open_pool(int dir_fd, const char *name)
{
	char text[sizeof(POOL_LINK) + 8] = "";

	if (readlinkat(dir_fd, name, text, sizeof(text) - 1) < 0 || strcmp(text, POOL_LINK) != 0)
		return -1;

	int pinned = openat(dir_fd, name, O_PATH | O_CLOEXEC);
	snprintf(text, sizeof(text), "/proc/self/fd/%d", pinned);
	int fd = pinned >= 0 && is_memfd(pinned) ? open(text, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
	file_close(&pinned);
	return fd;
}

static void take_if_wanted(const struct search *search, pid_t pid, int fd)
{
	struct wire_pool header;
	struct stat info;

	/* A child of _Fork() or clone() still has its parent's descriptor. */
	if (file_read_at(fd, &header, sizeof(header), 0) == 0 && header.magic == WIRE_MAGIC &&
	    header.version <= WIRE_VERSION && header.page_id == search->page_id &&
	    header.pid == proc_inner_id(pid, pid) && fstat(fd, &info) == 0)
		clients_take(search->clients, &(struct ucred){ pid, info.st_uid }, fd,
			     search->daemon_id);
	else
		close(fd);
}

/* Closes `dir` and returns NULL at its end, or once time is up. Accepts NULL. */
static const char *next_name(const struct search *search, DIR *dir)
{
	const struct dirent *entry =
		dir && units_now_ns(CLOCK_MONOTONIC) < search->until_ns ? readdir(dir) : NULL;

	if (dir && !entry)
		closedir(dir);
	return entry ? entry->d_name : NULL;
}

static void visit(struct search *search, pid_t pid)
{
	if (!pid || pid == getpid() || map_get(&search->visited, pid, 0))
		return;
	map_put(&search->visited, pid, 0, search);

	DIR *dir = proc_list(pid, "fd");
	for (const char *name; (name = next_name(search, dir));) {
		int fd = open_pool(dirfd(dir), name);

		if (fd >= 0)
			take_if_wanted(search, pid, fd);
	}
}

void fetch_pools(struct clients *clients, const struct wire_state *page, uint64_t daemon_id)
{
	struct search search = { clients, page->page_id, daemon_id,
				 units_now_ns(CLOCK_MONOTONIC) + NS_PER_S };
	ARRAY(pid_t) known = { 0 };

	/* Listed first, because taking a pool may evict a source. */
	list_for_each (struct source, source, &clients->store->sources, link)
		if (!store_is_dead(source))
			ARRAY_PUSH(known, source->process->pid);
	for (size_t i = 0; i < known.len; i++)
		visit(&search, known.items[i]);
	free(known.items);

	/* A daemon that stops cleanly withdraws its id, and nothing is recorded until the next. */
	DIR *all = page->configs[page->generation & 1].daemon_id ? opendir("/proc") : NULL;
	for (const char *name; (name = next_name(&search, all));)
		visit(&search, (pid_t)strtol(name, NULL, 10));
	map_free(&search.visited);
}
