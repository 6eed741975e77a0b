/* file.h - whole reads and writes, and scratch files. Any thread. Errors are -errno. */
#pragma once
#include <sys/types.h>

#include "base/str.h"

int file_write(int fd, const void *bytes, size_t size);
int file_write_at(int fd, const void *bytes, size_t size, off_t offset);
int file_read_at(int fd, void *bytes, size_t size, off_t offset); /* -EIO if it ends early */

/* Appends the file at `path` to `out`; -EFBIG if it is longer than `limit`. */
int file_load(const char *path, size_t limit, struct buf *out);

/* The path of `name` in the folder of `path`. The caller frees it. */
char *file_beside(const char *path, const char *name);

/* $TMPDIR, or else /var/tmp: a disk, where /tmp may be memory. */
const char *file_scratch_dir(void);
/* Returns the descriptor of a new, private, nameless file in `dir`. */
int file_scratch(const char *dir);

/* Returns the descriptor of a memfd that holds `bytes`, to be read from its start; or -1. */
int file_in_memory(const char *name, struct str bytes);

/* Closes *fd unless it is negative, and sets it to -1. */
void file_close(int *fd);

/* Makes a directory and its missing parents. */
int file_make_dirs(const char *path, mode_t mode);
