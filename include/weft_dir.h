/* weft_dir.h - where the runtime directory is, and whether to trust it. The library, the daemon
 * and the CLI must agree on both. Safe in a signal handler, but for errno. */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIR_SYSTEM "/run/weft"
#define DIR_PATH_SIZE 108	     /* that of a socket's address */
#define DIR_MAX (DIR_PATH_SIZE - 21) /* leaves room for the longest name inside it */

/* `name` starts with a slash. */
static inline char *dir_join(char path[DIR_PATH_SIZE], const char *dir, const char *name)
{
	size_t len = strlen(dir);

	len = len < DIR_MAX ? len : DIR_MAX;
	memmove(path, dir, len);
	memcpy(path + len, name, strlen(name) + 1);
	return path;
}

/* Fills in the absolute path that `configured`, the value of WEFT_DIR or NULL, stands for.
 * Returns 0 or -ENAMETOOLONG. */
static inline int dir_resolve(char dir[DIR_PATH_SIZE], const char *configured)
{
	struct stat info;
	char digits[16], *first = digits + sizeof(digits) - 1;
	uid_t uid = geteuid();

	dir[0] = '\0';
	if (configured && *configured) {
		if (*configured != '/' && !getcwd(dir, DIR_MAX))
			return -ENAMETOOLONG;
		if (*configured != '/')
			dir_join(dir, dir, "/");
		if (strlen(dir) + strlen(configured) > DIR_MAX)
			return -ENAMETOOLONG;
		dir_join(dir, dir, configured);
	} else if (uid == 0 || stat(DIR_SYSTEM, &info) == 0) {
		dir_join(dir, DIR_SYSTEM, "");
	} else {
		for (*first = '\0'; uid; uid /= 10)
			*--first = (char)('0' + uid % 10);
		dir_join(dir, "/tmp/weft-", first);
	}
	return 0;
}

static inline bool dir_is_ours(uid_t owner)
{
	return owner == 0 || owner == geteuid();
}

static inline bool dir_is_closed(const struct stat *info)
{
	return !(info->st_mode & (S_IWGRP | S_IWOTH));
}

/* A directory is trusted if only its owner can write to it, and that is root, the caller, or
 * somebody to whom root gave it, since nobody else could have put it there. Returns 0 and the
 * owner, -EPERM, or why it cannot be seen. */
static inline int dir_check(const char *dir, uid_t *owner)
{
	char path[DIR_PATH_SIZE];
	struct stat link, info, parent;

	if (lstat(dir, &link) < 0 || stat(dir, &info) < 0)
		return -errno;
	if (!S_ISDIR(info.st_mode))
		return -ENOTDIR;
	if (!dir_is_closed(&info) || (S_ISLNK(link.st_mode) && !dir_is_ours(link.st_uid)))
		return -EPERM;
	if (!dir_is_ours(info.st_uid) && (stat(dir_join(path, dir, "/.."), &parent) < 0 ||
					  parent.st_uid != 0 || !dir_is_closed(&parent)))
		return -EPERM;
	*owner = info.st_uid;
	return 0;
}
