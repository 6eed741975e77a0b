/* share.h - picks which of one user's processes loses its oldest data, in constant time.
 * That is whichever holds most, so a flood pushes out only itself. But once the dead hold more than
 * half, they give way oldest first: the large ones, unless the small ones together hold more. */
#pragma once
#include <stdint.h>

#include "base/list.h"

#define SHARE_CLASSES 256 /* eight for each power of two */

struct share {
	struct list by_size, by_death;
	uint32_t pages;
	struct graveyard *graveyard; /* NULL while it lives */
};

struct graveyard {
	struct list oldest_first;
	uint64_t pages;
};

struct shares {
	struct list classes[SHARE_CLASSES];
	unsigned top; /* no class above this one has members */
	struct graveyard small, large;
};

void shares_init(struct shares *shares);
void share_init(struct share *share);

/* `evictable` is false for a process that has nothing to give up. */
void share_resize(struct shares *shares, struct share *share, uint32_t pages, bool evictable);
void share_bury(struct shares *shares, struct share *share);
/* Takes it out of every list; share_resize() puts it back among the living. */
void share_remove(struct share *share);

/* NULL if none has anything to give up. `all_pages` is what the user holds. */
struct share *shares_victim(struct shares *shares, uint32_t all_pages);
