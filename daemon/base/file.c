#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A negative offset means the file's own position. */
int file_write_at(int fd, const void *bytes, size_t size, off_t offset)
{
	for (size_t done = 0; done < size;) {
		const char *rest = (const char *)bytes + done;
		ssize_t n = offset < 0 ? write(fd, rest, size - done)
				       : pwrite(fd, rest, size - done, offset + (off_t)done);

		if (n < 0 && errno != EINTR)
			return -errno;
		done += MAX(n, 0);
	}
	return 0;
}

int file_write(int fd, const void *bytes, size_t size)
{
	return file_write_at(fd, bytes, size, -1);
}

int file_read_at(int fd, void *bytes, size_t size, off_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = pread(fd, (char *)bytes + done, size - done, offset + (off_t)done);

		if (n == 0)
			return -EIO;
		if (n < 0 && errno != EINTR)
			return -errno;
		done += MAX(n, 0);
	}
	return 0;
}

int file_load(const char *path, size_t limit, struct buf *out)
{
	enum {
		STEP = 16384
	};
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	size_t start = out->len;
	ssize_t n;

	if (fd < 0)
		return -errno;
	while ((n = read(fd, buf_reserve(out, STEP), STEP)) > 0) {
		out->len += n;
		if (out->len - start > limit)
			break;
	}
	int r = n < 0 ? -errno : n ? -EFBIG : 0;
	close(fd);
	return r;
}

char *file_beside(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');

	return mem_printf("%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

const char *file_scratch_dir(void)
{
	const char *dir = getenv("TMPDIR");

	return dir && *dir ? dir : "/var/tmp";
}

int file_scratch(const char *dir)
{
	char *path = mem_printf("%s/.weft-XXXXXX", dir);
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0)
		fd = -errno;
	else
		unlink(path);
	free(path);
	return fd;
}

int file_in_memory(const char *name, struct str bytes)
{
	int fd = memfd_create(name, MFD_CLOEXEC);

	if (fd >= 0 && file_write_at(fd, bytes.text, bytes.len, 0) < 0)
		file_close(&fd);
	return fd;
}

void file_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

int file_make_dirs(const char *path, mode_t mode)
{
	char *partial = mem_printf("%s/", path);
	int r = 0;

	for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		r = mkdir(partial, mode) < 0 && errno != EEXIST ? -errno : 0;
	}
	free(partial);
	return r;
}
