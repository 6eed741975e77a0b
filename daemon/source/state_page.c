#include "source/state_page.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <weft_dir.h>

#include "base/file.h"
#include "base/replacement.h"

static bool is_sound(int fd)
{
	struct stat info;
	uint32_t start[2];

	return fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == geteuid() &&
	       dir_is_closed(&info) && info.st_size >= (off_t)sizeof(struct wire_state) &&
	       file_read_at(fd, start, sizeof(start), 0) == 0 && start[0] == WIRE_MAGIC &&
	       start[1] == WIRE_VERSION;
}

static int map(struct wire_state **out, int fd)
{
	void *page = mmap(NULL, sizeof(**out), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return -errno;
	*out = page;
	return 0;
}

/* Whole, so that no client ever maps a short file. */
static int create(struct wire_state **out, const char *path)
{
	struct wire_state state = { .magic = WIRE_MAGIC, .version = WIRE_VERSION };
	struct replacement file;

	if (getentropy(&state.page_id, sizeof(state.page_id)) < 0)
		return -errno;
	/* Random, so that no client has it cached from a page that this one replaces. */
	state.generation = (uint32_t)state.page_id >> 1 | 2;

	int r = replacement_open(&file, AT_FDCWD, path, 0600);
	if (r == 0)
		r = file_write(file.fd, &state, sizeof(state));
	if (r == 0)
		r = fchmod(file.fd, 0644) < 0 ? -errno : replacement_commit(&file);
	if (r == 0)
		r = map(out, file.fd);
	replacement_close(&file);
	return r;
}

int state_page_open(struct wire_state **out, const char *dir)
{
	char path[DIR_PATH_SIZE];
	int fd = open(dir_join(path, dir, WIRE_STATE_FILE),
		      O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	int r = fd >= 0 && is_sound(fd) ? map(out, fd) : create(out, path);

	file_close(&fd);
	return r;
}

void state_page_close(struct wire_state *page)
{
	if (page)
		munmap(page, sizeof(*page));
}

void state_page_publish(struct wire_state *page, const struct wire_config *config)
{
	uint32_t generation = atomic_load(&page->generation) + 1;

	generation += generation < 2 ? 2 : 0;
	page->configs[generation & 1] = *config;
	/* Pairs with the loads in the library's weft_state_read(): whoever sees this generation
	 * sees the whole of its config. */
	atomic_store(&page->generation, generation);
}
