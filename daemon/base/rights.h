/* rights.h - what another user may do, as far as modes and the user database tell. One thread. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#define RIGHTS_OWN ((uid_t)0) /* as a user: nothing is kept from root, so only our own count */

bool rights_is_member(uid_t user, gid_t group);

/* Opens a regular file for reading, if both the caller and `user` could. Returns -errno, and
 * -EACCES wherever that is in doubt, as for a relative path, or when an access control list has
 * a say. */
int rights_open(const char *path, uid_t user);
