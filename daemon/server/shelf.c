#include "server/shelf.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/replacement.h"
#include "format/dprof.h"

/* Being read-only also tells weft's files from dprof's, which are never removed. */
#define FILE_MODE 0400
#define ENTRIES_MAX 100000 /* so that a user who stuffs the folder cannot stall the daemon */

struct shelved {
	char name[SHELF_NAME_SIZE];
	int64_t size, written_ns;
};

struct shelf {
	int fd;
	uid_t uid;
	ARRAY(struct shelved) files; /* oldest first */
	int64_t bytes;
};

static void note(struct shelf *shelf, const char *name, int64_t size, int64_t written_ns)
{
	struct shelved file = { .size = size, .written_ns = written_ns };

	memcpy(file.name, name, strnlen(name, sizeof(file.name) - 1));
	ARRAY_PUSH(shelf->files, file);
	shelf->bytes += size;
}

static void forget(struct shelf *shelf, size_t at)
{
	struct shelved *file = &shelf->files.items[at];

	shelf->bytes -= file->size;
	memmove(file, file + 1, (--shelf->files.len - at) * sizeof(*file));
}

static int by_age(const void *left, const void *right)
{
	const struct shelved *a = left, *b = right;

	return (a->written_ns > b->written_ns) - (a->written_ns < b->written_ns);
}

static void survey(struct shelf *shelf)
{
	int fd = openat(shelf->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fdopendir(fd);
	struct dirent *entry;
	struct stat info;

	if (!dir) {
		file_close(&fd);
		return;
	}
	for (int i = 0; i < ENTRIES_MAX && (entry = readdir(dir)); i++) {
		if (strlen(entry->d_name) < SHELF_NAME_SIZE &&
		    fnmatch("*@[0-9]*@[0-9]*", entry->d_name, 0) == 0 &&
		    fstatat(fd, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
		    info.st_mode == (S_IFREG | FILE_MODE))
			note(shelf, entry->d_name, MIN(info.st_size, SHELF_BYTES_MAX),
			     MAX(0, MIN(info.st_mtim.tv_sec, UINT32_MAX)) * NS_PER_S +
				     info.st_mtim.tv_nsec);
	}
	closedir(dir);
	if (shelf->files.len)
		qsort(shelf->files.items, shelf->files.len, sizeof(*shelf->files.items), by_age);
}

/* A daemon that may not give a file away keeps it, for its admins. */
static int give(int fd, uid_t uid)
{
	return uid == geteuid() || fchown(fd, uid, -1) == 0 || errno == EPERM || errno == EINVAL
		       ? 0
		       : -errno;
}

static int open_folder(int dir_fd, uid_t uid)
{
	char name[32] = ".";
	struct stat info;

	if (uid != geteuid()) {
		snprintf(name, sizeof(name), DPROF_USER_DIR, uid);
		mkdirat(dir_fd, name, 0700);
	}

	int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || uid == geteuid())
		return fd < 0 ? -errno : fd;

	bool planted = fstat(fd, &info) < 0 || (info.st_uid != uid && info.st_uid != geteuid());
	int r = planted ? -EPERM : give(fd, uid);
	if (r < 0)
		close(fd);
	return r < 0 ? r : fd;
}

int shelf_open(struct shelf **out, int dir_fd, uid_t uid)
{
	int fd = open_folder(dir_fd, uid);

	if (fd < 0)
		return fd;
	*out = MEM_NEW(struct shelf);
	(*out)->fd = fd;
	(*out)->uid = uid;
	survey(*out);
	return 0;
}

void shelf_close(struct shelf *shelf)
{
	close(shelf->fd);
	free(shelf->files.items);
	free(shelf);
}

static int write_file(const struct shelf *shelf, const char *name, struct str bytes)
{
	struct replacement file;
	int r = replacement_open(&file, shelf->fd, name, FILE_MODE);

	if (r == 0)
		r = file_write(file.fd, bytes.text, bytes.len);
	if (r == 0)
		r = give(file.fd, shelf->uid);
	if (r == 0)
		r = replacement_commit(&file);
	replacement_close(&file);
	return r;
}

int shelf_put(struct shelf *shelf, const char *name, struct str bytes)
{
	int r = write_file(shelf, name, bytes);

	if (r < 0)
		return r;
	for (size_t i = shelf->files.len; i--;)
		if (!strcmp(shelf->files.items[i].name, name))
			forget(shelf, i);
	note(shelf, name, (int64_t)bytes.len, 0);
	while (shelf->files.len > SHELF_FILES_MAX || shelf->bytes > SHELF_BYTES_MAX) {
		unlinkat(shelf->fd, shelf->files.items[0].name, 0);
		forget(shelf, 0);
	}
	return 0;
}
