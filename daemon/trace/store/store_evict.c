/* store_evict.c - takes things out of the store: to make room, or because it is cleared. */
#include "trace/store/gate.h"
#include "trace/store/pending.h"
#include "trace/store/store_private.h"

#define FLOOD_CHUNKS (WIRE_BACKLOG_CHUNKS / 8)
#define CLOCK_ERROR_NS (10 * NS_PER_US) /* of a time after the latest reading of the clocks */

void store_reweigh(struct source *source, int64_t more_pages)
{
	bool evictable =
		store_is_dead(source) || !list_empty(&source->sealed) || !list_empty(&source->open);

	source->user->pages += more_pages;
	share_resize(&source->user->shares, &source->share, source->share.pages + more_pages,
		     evictable);
}

/* A chunk may wait a second to be stored, so the time at which it filled up says more. */
static int64_t filled_ns(const struct source *source, const struct wire_chunk *chunk,
			 int64_t stored_ns)
{
	const struct clock_table *clock = pages_clock(store_of(source)->pages);

	if (!chunk->until || !clock->len)
		return stored_ns;

	struct clock_line line = clock_line(clock, chunk->clock_era,
					    source->process->monotonic_offset_ns, chunk->until);
	int64_t until_ns = clock_convert(&line, chunk->until);
	bool exact = line.slope > 0 && until_ns < line.limit_ns;

	return exact ? MIN(until_ns + CLOCK_ERROR_NS, stored_ns) : stored_ns;
}

static int64_t last_written_ns(const struct item *item)
{
	const struct stored_chunk *chunk = &item->extent.head->chunk;

	return chunk->sealed ? filled_ns(item->source, &chunk->wire, chunk->stored_ns)
			     : chunk->stored_ns;
}

void store_evict_item(struct item *item)
{
	struct source *source = item->source;
	struct store *store = store_of(source);
	struct stored_process *process = source->process;
	struct stored *head = item->extent.head;
	struct counts counts = stored_counts(head);

	if (item->pins || !head->chunk.sealed)
		STORE_TELL(store, evicting, item);
	process->evicted_ns = MAX(process->evicted_ns, last_written_ns(item));
	map_remove(&store->items, head->source, head->chunk.wire.sequence);
	pages_change(store->pages,
		     (struct pages_change[]){
			     { &head->kind, STORED_NONE },
			     { &process->overwritten, process->overwritten + counts.kept },
			     { &process->lost_evicted, process->lost_evicted + counts.lost } },
		     3);
	source->chunk_counts.kept -= counts.kept;
	source->chunk_counts.lost -= counts.lost;
	list_remove(&item->link);
	store_reweigh(source, -(int64_t)item->extent.count);
	pages_release(store->pages, &item->extent);
	free(item);
}

void store_evict_source(struct source *source)
{
	struct store *store = store_of(source);
	struct stored_user *user = &source->user->extent.head->user;
	struct stored *head = source->names.head;

	list_for_each (struct item, item, &source->sealed, link)
		store_evict_item(item);

	struct counts counts = stored_counts(head);
	map_remove(&store->by_id, head->source, 0);
	map_remove(&store->by_id, head->process.pool_id, 1 + (uint64_t)head->process.uid);
	pages_change(store->pages,
		     (struct pages_change[]){
			     { &head->kind, STORED_NONE },
			     { &user->overwritten, user->overwritten + counts.overwritten },
			     { &user->lost, user->lost + counts.lost } },
		     3);
	source->user->pages -= source->share.pages;
	share_remove(&source->share);
	list_remove(&source->link);
	pages_release(store->pages, &source->names);
	pages_release(store->pages, &source->hits);
	store_free_source(source);
}

/* A chunk that is still open holds what its thread is doing now, however old it is: it goes last.
 */
static bool evict_oldest(struct source *source)
{
	struct list *lists[] = { &source->sealed, &source->open };

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		list_for_each (struct item, item, lists[i], link) {
			if (item != store_of(source)->busy_item) {
				store_evict_item(item);
				return true;
			}
		}
	}
	if (!store_is_dead(source))
		return false;
	store_evict_source(source);
	return true;
}

static bool evict_one(struct store *store)
{
	struct share *victim = NULL;
	uint32_t most = 0;

	list_for_each (struct user, user, &store->users, link) {
		struct share *share =
			user->pages > most ? shares_victim(&user->shares, user->pages) : NULL;

		if (share) {
			victim = share;
			most = user->pages;
		}
	}
	/* One that has only the chunk being written is passed over, until it is next reweighed. */
	if (victim && !evict_oldest(CONTAINER_OF(victim, struct source, share)))
		share_remove(victim);
	return victim;
}

/* A store that stops when full gives up only dead processes that have no event in it. */
static bool evict_empty(struct store *store)
{
	for (struct list *link = store->sources.previous; link != &store->sources;) {
		struct source *source = CONTAINER_OF(link, struct source, link);

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed source has left the list */
		link = link->previous;
		if (store_is_dead(source) && list_empty(&source->sealed)) {
			store_evict_source(source);
			return true;
		}
	}
	return false;
}

bool store_make_room(struct store *store, struct extent *extent, uint32_t count)
{
	while (!pages_grow(store->pages, extent, count))
		if (!(store->stops_when_full ? evict_empty(store) : evict_one(store)))
			return false;
	return true;
}

static bool is_needed_whole(struct source *source)
{
	struct store *store = store_of(source);

	list_for_each (struct store_watcher, watcher, &store->watchers, link)
		if (watcher->needs_all && watcher->needs_all(watcher, source))
			return true;
	return store->stops_when_full || !gate_is_plain(store->gate, source);
}

/* Floods of one user get equal shares. Twice that is kept, in case some of the others stop. */
size_t store_surplus(struct source *source, size_t waiting)
{
	struct store *store = store_of(source);
	size_t floods = 1;

	if (waiting < FLOOD_CHUNKS)
		return 0;
	source->flooded_ns = units_now_ns(CLOCK_BOOTTIME);
	if (waiting < 2 * FLOOD_CHUNKS || is_needed_whole(source))
		return 0;
	list_for_each (struct source, other, &store->sources, link)
		floods += other != source && other->user == source->user &&
			  source->flooded_ns - other->flooded_ns < NS_PER_S;

	size_t kept = MAX(2 * store->size / WIRE_CHUNK_SIZE / floods, 2 * FLOOD_CHUNKS);
	return waiting - MIN(waiting, kept);
}

bool store_pass_over(struct source *source, const struct wire_slot *slot)
{
	struct store *store = store_of(source);
	struct stored_process *process = source->process;
	const struct wire_chunk *chunk = &slot->chunk;

	/* Only one that the store has had nothing of is counted in a single step. */
	if (slot->taken || slot->taken_lost || chunk->sequence == process->passed_over ||
	    map_get(&store->items, source->names.head->source, chunk->sequence << GATE_PART_BITS) ||
	    !store_follows(chunk, 0, 0))
		return false;
	list_for_each (struct item, item, &source->sealed, link)
		store_evict_item(item);
	pending_forget(source->pending, NULL);
	pending_doubt(source);
	process->evicted_ns =
		MAX(process->evicted_ns, filled_ns(source, chunk, source->flooded_ns));
	pages_change(
		store->pages,
		(struct pages_change[]){
			{ &process->passed_over, chunk->sequence },
			{ &process->overwritten, process->overwritten + (chunk->commit >> 32) },
			{ &process->lost_evicted, process->lost_evicted + chunk->lost } },
		3);
	source->received += (chunk->commit >> 32) + chunk->lost;
	source->user->extent.head->user.written += (chunk->commit >> 32) + chunk->lost;
	return true;
}

static void clear_live(struct source *source)
{
	list_for_each (struct item, item, &source->sealed, link)
		store_evict_item(item);
	list_for_each (struct item, item, &source->open, link) {
		struct stored_chunk *chunk = &item->extent.head->chunk;

		chunk->skip = chunk->wire.commit;
		chunk->skip_lost = chunk->wire.lost;
	}
	source->chunk_counts = (struct counts){ 0 };
	source->process->evicted_ns = 0;
	source->process->overwritten = source->process->lost_evicted = 0;
	source->process->skip_lost = source->process->lost_unplaced;
}

void store_clear(struct store *store)
{
	store->full_ns = 0;
	store->cleared_ns = units_now_ns(CLOCK_BOOTTIME);
	list_for_each (struct source, source, &store->sources, link) {
		if (store_is_dead(source))
			store_evict_source(source);
		else
			clear_live(source);
	}
	list_for_each (struct user, user, &store->users, link)
		user->extent.head->user.overwritten = user->extent.head->user.lost = 0;
}
