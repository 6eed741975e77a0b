/* replacement.h - a file that takes its name only when it is whole, in place of any that had it.
 * Any thread. Where the file system allows, it has no name until then, so a crash leaves nothing
 * behind. Errors are -errno. */
#pragma once
#include <sys/types.h>

/* All zeros is a closed one. */
struct replacement {
	int fd; /* to write and read it by */
	int dir_fd;
	char *path;
	char *hidden; /* its path meanwhile, if it has one */
};

/* `path` is relative to `dir_fd`, as for openat(). Close the replacement even after a failure. */
int replacement_open(struct replacement *replacement, int dir_fd, const char *path, mode_t mode);
/* Sets `hidden`, for a library that opens files only by their path. */
int replacement_reveal(struct replacement *replacement);
/* The descriptor stays open. */
int replacement_commit(struct replacement *replacement);
/* Removes the file, unless it was committed. Safe in a signal handler. */
void replacement_abandon(const struct replacement *replacement);
/* The same, and releases the rest. */
void replacement_close(struct replacement *replacement);
