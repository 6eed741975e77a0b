#include "server/runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/control.h"
#include "base/file.h"
#include "base/log.h"
#include "base/replacement.h"
#include "server/service.h"
#include "source/watch.h"

#define LOCK_FILE "/lock"
#define STORE_FILE "/store"

static int fail(const char *doing, const char *path, int error)
{
	log_error("cannot %s %s: %s (check the directory's owner and free space, or set WEFT_DIR)",
		  doing, path, strerror(-error));
	return error;
}

/* Refuses a file that somebody else left while the directory was theirs. */
static int open_own(const char *dir, const char *name)
{
	char path[DIR_PATH_SIZE];
	struct stat info;
	int fd = open(dir_join(path, dir, name), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	if (fd < 0)
		return fail("open", path, -errno);
	if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == geteuid() &&
	    fchmod(fd, 0600) == 0)
		return fd;
	close(fd);
	control_refuse_dir(path, -EPERM);
	return -EPERM;
}

int runtime_open(struct runtime *runtime)
{
	char path[DIR_PATH_SIZE];

	runtime->lock_fd = -1;
	if (control_find_dir(runtime->dir) || control_make_dir(runtime->dir))
		return -EPERM;

	int fd = open_own(runtime->dir, LOCK_FILE);
	if (fd < 0)
		return fd;
	if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		log_error(
			"another daemon is already running in %s (stop it with 'weft shutdown', or set WEFT_DIR)",
			runtime->dir);
		close(fd);
		return -EBUSY;
	}
	runtime->lock_fd = fd;

	int r = control_make_own(dir_join(path, runtime->dir, WIRE_CLIENTS_DIR), 0755);
	if (r < 0)
		control_refuse_dir(path, r);
	return r;
}

bool runtime_was_removed(const struct runtime *runtime)
{
	struct stat info;

	return fstat(runtime->lock_fd, &info) == 0 && !info.st_nlink;
}

void runtime_close(struct runtime *runtime, bool remove_all)
{
	static const char *const names[] = { WIRE_STATE_FILE, WIRE_CLIENTS_DIR, LOCK_FILE, "" };
	char path[DIR_PATH_SIZE];

	/* Whatever is there now belongs to another daemon. */
	if (runtime_was_removed(runtime)) {
		runtime->sockets.len = 0;
		remove_all = false;
	}
	for (size_t i = 0; i < runtime->sockets.len; i++)
		unlink(dir_join(path, runtime->dir, runtime->sockets.items[i]));
	for (size_t i = 0; remove_all && runtime->lock_fd >= 0 && i < COUNT_OF(names); i++)
		remove(dir_join(path, runtime->dir, names[i]));
	free(runtime->sockets.items);
	file_close(&runtime->lock_fd);
}

int runtime_listen(struct runtime *runtime, const char *name, int type)
{
	struct sockaddr_un address = control_address(runtime->dir, name);
	int fd = service_socket(address.sun_path, type);

	if (fd == -EPROTOTYPE)
		log_error("%s is of the wrong type (use the socket units that come with weft)",
			  address.sun_path);
	if (fd != -ENOENT) {
		runtime->is_activated = true;
		return fd;
	}
	fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* Whoever can reach the directory may connect; what they may do depends on their uid. */
	unlink(address.sun_path);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    chmod(address.sun_path, 0666) < 0 || listen(fd, LISTENER_BACKLOG) < 0) {
		int r = fail("listen at", address.sun_path, -errno);

		file_close(&fd);
		return r;
	}
	ARRAY_PUSH(runtime->sockets, name);
	return fd;
}

static int open_store(struct runtime *runtime, int fd, int64_t size, struct store **out)
{
	int r = fd < 0 ? fd : store_open(out, fd, size);

	return r < 0 && fd >= 0 ? fail("make the buffer in", runtime->dir, r) : r;
}

static int resize_store(struct runtime *runtime, struct store *old, int64_t size,
			struct store **out)
{
	char path[DIR_PATH_SIZE];
	struct replacement file;
	int r = replacement_open(&file, AT_FDCWD, dir_join(path, runtime->dir, STORE_FILE), 0600);

	if (r == 0)
		r = store_open(out, fcntl(file.fd, F_DUPFD_CLOEXEC, 0), size);
	if (r == 0) {
		store_import(*out, old);
		r = replacement_commit(&file);
	}
	replacement_close(&file);
	return r < 0 ? fail("replace", path, r) : 0;
}

int runtime_open_store(struct runtime *runtime, int64_t size, bool in_memory, struct store **out)
{
	int fd = in_memory ? memfd_create("weft-store", MFD_CLOEXEC)
			   : open_own(runtime->dir, STORE_FILE);
	int64_t old_size = fd < 0 ? 0 : pages_size_of(fd);
	struct store *old = NULL;

	if (old_size < STORE_SIZE_MIN || old_size == size)
		return open_store(runtime, fd, size, out);

	int r = open_store(runtime, fd, old_size, &old);
	if (r == 0)
		r = resize_store(runtime, old, size, out);
	store_close(old);
	return r;
}
