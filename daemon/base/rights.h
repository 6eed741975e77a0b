/* rights.h - opens a file on behalf of another user, who must not learn what they could not read.
 * For the CLI only: it asks the user database. */
#pragma once
#include <sys/types.h>

#define RIGHTS_OWN ((uid_t)0) /* as a user: nothing is kept from root, so only our own count */

/* Opens a regular file for reading, if both the caller and `user` could. Returns -errno, and
 * -EACCES wherever that is in doubt, as when an access control list has a say. */
int rights_open(const char *path, uid_t user);
