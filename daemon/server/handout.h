/* handout.h - snapshots that a user holds. Their pages are the daemon's, so they count against the
 * user until closed, and are emptied then. Loop thread only. */
#pragma once
#include "base/list.h"
#include "base/quota.h"

/* Takes `fd`, and returns a read-only descriptor of the same file to hand over, or -errno. */
int handout_make(struct list *handouts, struct quota_account *account, int fd);
/* Lets go of those that have been closed. */
void handouts_reap(struct list *handouts);
/* Lets go of all, and leaves them readable. */
void handouts_free(struct list *handouts);
