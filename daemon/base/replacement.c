#include "base/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

static char *hidden_beside(const char *path)
{
	uint64_t number = units_now_ns(CLOCK_REALTIME);
	char name[32];

	(void)!getrandom(&number, sizeof(number), GRND_NONBLOCK);
	snprintf(name, sizeof(name), ".weft-%016jx", (uintmax_t)number);
	return file_beside(path, name);
}

int replacement_open(struct replacement *replacement, int dir_fd, const char *path, mode_t mode)
{
	char *dir = file_beside(path, ".");

	*replacement = (struct replacement){
		.fd = openat(dir_fd, dir, O_TMPFILE | O_RDWR | O_CLOEXEC, mode),
		.dir_fd = dir_fd,
		.path = mem_printf("%s", path),
	};
	free(dir);
	/* A nameless file can be given its name only through /proc. */
	if (replacement->fd >= 0 && access("/proc/self/fd", X_OK) == 0)
		return 0;
	file_close(&replacement->fd);
	replacement->hidden = hidden_beside(path);
	replacement->fd =
		openat(dir_fd, replacement->hidden, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
	return replacement->fd < 0 ? -errno : 0;
}

static int link_as(const struct replacement *replacement, const char *path)
{
	char self[32];

	snprintf(self, sizeof(self), "/proc/self/fd/%d", replacement->fd);
	return linkat(AT_FDCWD, self, replacement->dir_fd, path, AT_SYMLINK_FOLLOW) < 0 ? -errno
											: 0;
}

int replacement_reveal(struct replacement *replacement)
{
	if (replacement->hidden)
		return 0;
	replacement->hidden = hidden_beside(replacement->path);
	return link_as(replacement, replacement->hidden);
}

int replacement_commit(struct replacement *replacement)
{
	int dir_fd = replacement->dir_fd, copy = fcntl(replacement->fd, F_DUPFD_CLOEXEC, 0);

	/* Network file systems report a full disk only when a descriptor is closed. */
	if (copy < 0 || close(copy) < 0)
		return -errno;
	if (!replacement->hidden && link_as(replacement, replacement->path) == 0)
		return 0;

	int r = replacement_reveal(replacement);
	if (r < 0)
		return r;
	return renameat(dir_fd, replacement->hidden, dir_fd, replacement->path) < 0 ? -errno : 0;
}

void replacement_abandon(const struct replacement *replacement)
{
	if (replacement->hidden)
		unlinkat(replacement->dir_fd, replacement->hidden, 0);
}

void replacement_close(struct replacement *replacement)
{
	replacement_abandon(replacement);
	if (replacement->path)
		file_close(&replacement->fd);
	free(replacement->path);
	free(replacement->hidden);
	*replacement = (struct replacement){ 0 };
}
