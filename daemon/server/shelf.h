/* shelf.h - one user's files in the storage directory, within a bound. Loop thread only.
 * The user may own the folder, so no link in it is followed and no file in it is opened. */
#pragma once
#include <sys/types.h>

#include "base/str.h"
#include "base/units.h"

#define SHELF_FILES_MAX 4096
#define SHELF_BYTES_MAX (256 * MIB)
#define SHELF_NAME_SIZE 112

struct shelf;

/* The daemon's own user has `dir_fd` itself, and any other a folder in it. Returns 0 or -errno. */
int shelf_open(struct shelf **out, int dir_fd, uid_t uid);
void shelf_close(struct shelf *shelf);

/* Makes or replaces a file, whole or not at all, and removes the oldest of those that a daemon
 * wrote if there are too many. Returns 0 or -errno. */
int shelf_put(struct shelf *shelf, const char *name, struct str bytes);
