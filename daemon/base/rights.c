#include "base/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"

#define LINKS_MAX 40 /* as in the kernel */
#define GROUPS_MAX 1024

struct fd_path {
	char text[32];
};

static struct fd_path path_of(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

bool rights_is_member(uid_t user, gid_t group)
{
	const struct passwd *entry = getpwuid(user);
	gid_t groups[GROUPS_MAX];
	int count = GROUPS_MAX;

	if (!entry || getgrouplist(entry->pw_name, entry->pw_gid, groups, &count) < 0)
		return false;
	while (count && groups[count - 1] != group)
		count--;
	return count;
}

/* `bit` is S_IROTH or S_IXOTH. A process may have groups that the database does not list, so what
 * others may do counts only if the file's group may too. An owner can change the mode. */
static bool permits(int fd, uid_t user, mode_t bit)
{
	struct stat info;

	if (fstat(fd, &info) < 0)
		return false;
	return info.st_uid == user ||
	       (info.st_mode & bit << 3 &&
		(info.st_mode & bit || rights_is_member(user, info.st_gid)) &&
		getxattr(path_of(fd).text, "system.posix_acl_access", NULL, 0) < 0 &&
		(errno == ENODATA || errno == ENOTSUP));
}

/* The user can rename folders and swap links meanwhile, so each step is pinned, and then judged.
 * Returns an O_PATH descriptor, or -1. */
static int walk(const char *path, uid_t user)
{
	char *whole = mem_printf("%s", path), *rest = whole, target[PATH_MAX];
	int at = *path == '/' ? open("/", O_PATH | O_CLOEXEC) : -1, links = 0;

	for (const char *name; at >= 0 && (name = strsep(&rest, "/"));) {
		int next = permits(at, user, S_IXOTH)
				   ? openat(at, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC)
				   : -1;
		ssize_t len = readlinkat(next, "", target, sizeof(target));

		if (len > 0) {
			char *joined = mem_printf("%.*s%s%s", (int)len, target, rest ? "/" : "",
						  rest ? rest : "");

			free(whole);
			whole = rest = joined;
			file_close(&next);
			if (++links <= LINKS_MAX)
				next = openat(at, *target == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
		}
		close(at);
		at = next;
	}
	free(whole);
	if (at >= 0 && !permits(at, user, S_IROTH))
		file_close(&at);
	return at;
}

/* Only a regular file is really opened: opening a device may do something. */
int rights_open(const char *path, uid_t user)
{
	bool is_own = user == RIGHTS_OWN || user == geteuid();
	int pinned = is_own ? open(path, O_PATH | O_CLOEXEC) : walk(path, user), fd;
	struct stat info;

	if (pinned < 0)
		return is_own ? -errno : -EACCES;
	if (fstat(pinned, &info) < 0 || !S_ISREG(info.st_mode))
		fd = -EINVAL;
	else if ((fd = open(is_own ? path : path_of(pinned).text,
			    O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) < 0)
		fd = -errno;
	close(pinned);
	return fd;
}
