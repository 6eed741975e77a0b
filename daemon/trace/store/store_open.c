/* store_open.c - the store's index in memory, and rebuilding it from a file. */
#include "trace/store/gate.h"
#include "trace/store/pending.h"
#include "trace/store/store_private.h"

struct user *store_find_user(struct store *store, uint32_t uid)
{
	list_for_each (struct user, user, &store->users, link)
		if (user->uid == uid)
			return user;
	return NULL;
}

struct user *store_index_user(struct store *store, uint32_t uid, struct extent extent)
{
	struct user *user = MEM_NEW(struct user);

	user->store = store;
	user->uid = uid;
	user->extent = extent;
	shares_init(&user->shares);
	list_append(&store->users, &user->link);
	return user;
}

struct source *store_index_source(struct user *user, struct extent names)
{
	struct store *store = user->store;
	struct source *source = MEM_NEW(struct source);

	source->user = user;
	source->names = names;
	source->process = &names.head->process;
	list_init(&source->open);
	list_init(&source->sealed);
	share_init(&source->share);
	list_append(&store->sources, &source->link);
	map_put(&store->by_id, names.head->source, 0, source);
	map_put(&store->by_id, source->process->pool_id, 1 + (uint64_t)user->uid, source);
	user->fixed_pages += store_is_dead(source) ? 0 : names.count;
	store_reweigh(source, names.count);
	return source;
}

void store_free_source(struct source *source)
{
	pending_free(&source->pending);
	glossary_free(&source->glossary);
	free(source);
}

struct item *store_index_item(struct source *source, struct extent extent)
{
	struct item *item = MEM_NEW(struct item);
	const struct stored *head = extent.head;

	item->extent = extent;
	item->source = source;
	list_append(head->chunk.sealed || store_is_dead(source) ? &source->sealed : &source->open,
		    &item->link);
	map_put(&store_of(source)->items, head->source, head->chunk.wire.sequence, item);
	counts_add(&source->chunk_counts, stored_counts(head));
	store_reweigh(source, extent.count);
	return item;
}

/* Chunks in the order of eviction; processes in that of their deaths, then of their births. */
static int compare_age(const void *left, const void *right)
{
	const struct stored *a = ((const struct extent *)left)->head;
	const struct stored *b = ((const struct extent *)right)->head;

	if (a->kind == STORED_CHUNK)
		return (a->chunk.sealed > b->chunk.sealed) - (a->chunk.sealed < b->chunk.sealed);
	if (a->kind == STORED_PROCESS && a->process.ended_ns != b->process.ended_ns)
		return a->process.ended_ns > b->process.ended_ns ? 1 : -1;
	return (a->source > b->source) - (a->source < b->source);
}

/* Returns false for an item that is a duplicate, or belongs to nothing. */
static bool restore(struct store *store, struct extent extent)
{
	const struct stored *head = extent.head;
	struct source *source = map_get(&store->by_id, head->source, 0);
	struct user *user;

	switch (head->kind) {
	case STORED_USER:
		return !store_find_user(store, head->user.uid) &&
		       store_index_user(store, head->user.uid, extent);
	case STORED_PROCESS:
		user = store_find_user(store, head->process.uid);
		store->last_source = MAX(store->last_source, head->source);
		return user && !source && store_index_source(user, extent);
	case STORED_HITS:
		if (!source || source->hits.head)
			return false;
		source->hits = extent;
		source->user->fixed_pages += store_is_dead(source) ? 0 : extent.count;
		store_reweigh(source, extent.count);
		return true;
	default:
		store->last_sealed = MAX(store->last_sealed, head->chunk.sealed);
		return source && stored_size(head) <= WIRE_CHUNK_SIZE &&
		       !map_get(&store->items, head->source, head->chunk.wire.sequence) &&
		       store_index_item(source, extent);
	}
}

static void recover(struct store *store)
{
	static const enum stored_kind order[] = { STORED_USER, STORED_PROCESS, STORED_HITS,
						  STORED_CHUNK };
	ARRAY(struct extent) found = { 0 };
	struct extent extent;

	for (size_t i = 0; i < COUNT_OF(order); i++) {
		found.len = 0;
		for (uint32_t cursor = 0; pages_recover(store->pages, order[i], &cursor, &extent);)
			ARRAY_PUSH(found, extent);
		if (found.len)
			qsort(found.items, found.len, sizeof(struct extent), compare_age);
		for (size_t j = 0; j < found.len; j++)
			if (!restore(store, found.items[j]))
				pages_release(store->pages, &found.items[j]);
	}
	free(found.items);
	list_for_each (struct source, source, &store->sources, link) {
		pending_doubt(source);
		if (store_is_dead(source))
			share_bury(&source->user->shares, &source->share);
	}
}

int store_open(struct store **out, int fd, int64_t size)
{
	struct pages *pages;
	int r = pages_open(&pages, fd, size);

	if (r < 0)
		return r;

	struct store *store = MEM_NEW(struct store);
	store->pages = pages;
	store->size = size;
	store->gate = gate_new();
	store->halves = MEM_NEW(struct halves);
	store->records = mem_resize(NULL, WIRE_CHUNK_SIZE);
	store->ticked_ns = units_now_ns(CLOCK_BOOTTIME);
	list_init(&store->users);
	list_init(&store->sources);
	list_init(&store->watchers);
	recover(store);
	*out = store;
	return 0;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	map_for_each (entry, &store->items)
		free(entry->value);
	list_for_each (struct source, source, &store->sources, link)
		store_free_source(source);
	list_for_each (struct user, user, &store->users, link)
		free(user);
	map_free(&store->items);
	map_free(&store->by_id);
	gate_free(store->gate);
	pages_close(store->pages);
	free(store->halves);
	free(store->records);
	free(store);
}

static struct place body_of(struct store *store, const struct extent *extent, struct buf *scratch)
{
	size_t size = stored_size(extent->head);

	store_read(store, extent, 0, size, buf_reserve(scratch, size));
	return (struct place){ .memory = scratch->data };
}

static void import_chunks(struct source *source, struct store *old, struct list *items,
			  struct buf *scratch)
{
	list_for_each (struct item, item, items, link) {
		const struct stored_chunk *chunk = &item->extent.head->chunk;
		struct wire_slot slot = { chunk->wire, chunk->skip, chunk->skip_lost };

		store_keep_chunk(source, &slot, chunk->sealed,
				 body_of(old, &item->extent, scratch));
	}
}

static void import_source(struct store *store, struct source *from, struct buf *scratch)
{
	struct store *old = store_of(from);
	struct source *source = store_add_source(store, from->process);
	struct stored_user *gone = &from->user->extent.head->user;

	if (!source) {
		gone->overwritten += store_counts(from).kept + store_counts(from).overwritten;
		gone->lost += store_counts(from).lost;
		return;
	}
	store_put_names(source, 0, from->names.head->size, body_of(old, &from->names, scratch));
	if (from->hits.head)
		store_put_hits(source, (const uint64_t *)body_of(old, &from->hits, scratch).memory,
			       from->hits.head->size / sizeof(uint64_t));
	import_chunks(source, old, &from->sealed, scratch);
	import_chunks(source, old, &from->open, scratch);
	if (store_is_dead(from))
		store_end_source(source, from->process->ended_ns);
}

void store_import(struct store *store, struct store *old)
{
	struct buf scratch = { 0 };

	*pages_clock(store->pages) = *pages_clock(old->pages);
	list_for_each (struct source, source, &old->sources, link)
		import_source(store, source, &scratch);
	/* Spans may have ended while no daemon was recording. */
	list_for_each (struct source, source, &store->sources, link)
		pending_free(&source->pending);
	list_for_each (struct user, from, &old->users, link) {
		struct user *user = store_get_user(store, from->uid);

		if (user) {
			user->extent.head->user.overwritten += from->extent.head->user.overwritten;
			user->extent.head->user.lost += from->extent.head->user.lost;
			user->extent.head->user.written = from->extent.head->user.written;
		}
	}
	buf_free(&scratch);
}
