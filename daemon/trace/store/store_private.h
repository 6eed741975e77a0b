/* store_private.h - what the store's own files share: its index, and making room. */
#pragma once
#include "trace/store/store.h"

#define STORE_TELL(store, callback, ...)                                        \
	list_for_each (struct store_watcher, watcher, &(store)->watchers, link) \
		if (watcher->callback)                                          \
	watcher->callback(watcher, __VA_ARGS__)

struct user *store_index_user(struct store *store, uint32_t uid, struct extent extent);
struct user *store_find_user(struct store *store, uint32_t uid);
struct user *store_get_user(struct store *store, uint32_t uid); /* made if there is room */
struct source *store_index_source(struct user *user, struct extent names);
void store_free_source(struct source *source); /* its memory only */
struct item *store_index_item(struct source *source, struct extent extent);

/* Call it after a source's pages, chunks or life have changed. */
void store_reweigh(struct source *source, int64_t more_pages);

/* Grows an extent to `count` pages, evicting as need be. False if there is nothing left to evict.
 */
bool store_make_room(struct store *store, struct extent *extent, uint32_t count);
/* Can a chunk that had this `commit` and `lost` have become `now`? */
bool store_follows(const struct wire_chunk *now, uint64_t commit, uint64_t lost);
/* store_put_chunk(), past the gate. Giving a chunk again is harmless. */
int store_keep_chunk(struct source *source, const struct wire_slot *slot, bool final,
		     struct place records);
void store_seal_item(struct item *item);
/* Removes a chunk, counting its events as overwritten. */
void store_evict_item(struct item *item);
/* Removes a dead source, and adds its counts to its user's. */
void store_evict_source(struct source *source);
