/* store.c - what goes into the store. store_evict.c takes it out, and store_open.c finds it again.
 */
#include <errno.h>

#include "trace/store/gate.h"
#include "trace/store/pending.h"
#include "trace/store/store_private.h"

#define LATE_NS (1500 * NS_PER_MS)
#define FIXED_SHARE 4 /* a user's live names and hits may fill one part in this many */

static uint32_t fixed_pages(const struct source *source)
{
	return source->names.count + source->hits.count;
}

static bool within_quota(const struct user *user, uint32_t more_pages)
{
	int64_t left = pages_capacity(user->store->pages);

	/* Of what the others leave, so that several together cannot shut out the next. */
	list_for_each (struct user, other, &user->store->users, link)
		left -= other == user ? 0 : other->fixed_pages;
	return user->fixed_pages + more_pages <= left / FIXED_SHARE;
}

struct user *store_get_user(struct store *store, uint32_t uid)
{
	struct user *user = store_find_user(store, uid);
	struct extent extent = { 0 };

	if (user || !store_make_room(store, &extent, 1))
		return user;
	extent.head->user.uid = uid;
	pages_commit(&extent.head->kind, STORED_USER);
	return store_index_user(store, uid, extent);
}

struct source *store_add_source(struct store *store, const struct stored_process *process)
{
	struct user *user = store_get_user(store, process->uid);
	struct extent names = { 0 };

	if (!user || !within_quota(user, 1) || !store_make_room(store, &names, 1))
		return NULL;
	names.head->source = ++store->last_source;
	names.head->process = *process;
	names.head->process.ended_ns = TIME_NEVER;
	pages_commit(&names.head->kind, STORED_PROCESS);

	struct source *source = store_index_source(user, names);
	STORE_TELL(store, added, source);
	return source;
}

struct source *store_find_source(struct store *store, uint32_t uid, uint64_t pool_id)
{
	return map_get(&store->by_id, pool_id, 1 + (uint64_t)uid);
}

void store_revive_source(struct source *source)
{
	if (!store_is_dead(source))
		return;
	source->process->ended_ns = TIME_NEVER;
	source->user->fixed_pages += fixed_pages(source);
	share_remove(&source->share);
	store_reweigh(source, 0);
}

static void seal(struct item *item)
{
	pages_commit(&item->extent.head->chunk.sealed, ++store_of(item->source)->last_sealed);
	list_remove(&item->link);
	list_append(&item->source->sealed, &item->link);
}

void store_seal_item(struct item *item)
{
	seal(item);
	STORE_TELL(store_of(item->source), stored, item, item->extent.head->chunk.wire.commit);
}

void store_end_source(struct source *source, int64_t ended_ns)
{
	struct store *store = store_of(source);

	gate_forget(store->gate, source);
	list_for_each (struct item, item, &source->open, link)
		store_seal_item(item);
	source->process->ended_ns = ended_ns;
	source->user->fixed_pages -= fixed_pages(source);
	source->rate = 0;
	share_bury(&source->user->shares, &source->share);
	store_reweigh(source, 0);
	STORE_TELL(store, ended, source);
	glossary_free(&source->glossary);
	/* The dead must leave room for the living. */
	if (source->user->pending_bytes > PENDING_BYTES / 2)
		pending_free(&source->pending);
}

static int put_fixed(struct source *source, struct extent *extent, enum stored_kind kind,
		     size_t from, size_t size, struct place place)
{
	struct store *store = store_of(source);
	uint32_t count = MAX(pages_for(kind, size), extent->count), more = count - extent->count;

	if (more && (!within_quota(source->user, more) || !store_make_room(store, extent, count)))
		return -EDQUOT;
	source->user->fixed_pages += more;
	store_reweigh(source, more);

	place.offset += (off_t)from;
	int r = pages_copy_in(store->pages, extent, stored_head_size(kind) + from, size - from,
			      place);
	if (r < 0)
		return r;
	extent->head->source = source->names.head->source;
	pages_commit(&extent->head->size, MAX(size, extent->head->size));
	pages_commit(&extent->head->kind, kind);
	return 0;
}

int store_put_names(struct source *source, size_t from, size_t size, struct place table)
{
	from = MIN(MIN(from, size), source->names.head->size);

	int r = put_fixed(source, &source->names, STORED_PROCESS, from, size, table);
	source->names_refused = r == -EDQUOT;
	if (r == 0)
		glossary_update(source, from);
	return r;
}

int store_put_hits(struct source *source, const uint64_t *sums, size_t count)
{
	return put_fixed(source, &source->hits, STORED_HITS, 0, count * sizeof(*sums),
			 (struct place){ .memory = (char *)sums });
}

void store_put_lost(struct source *source, uint64_t lost)
{
	if (lost <= source->process->lost_unplaced)
		return;
	source->user->extent.head->user.written += lost - source->process->lost_unplaced;
	source->process->lost_unplaced = lost;
	pending_forget(source->pending, NULL);
}

void store_set_interest(struct store *store, const struct interest *interest)
{
	bool was_on = gate_recorder(store->gate)->is_on;

	/* While it is off they stay, for a dump that ends where it stopped. */
	if (!gate_set_recorder(store->gate, interest) || !interest->is_on)
		return;
	list_for_each (struct source, source, &store->sources, link) {
		if (store_is_dead(source))
			continue;
		if (was_on) {
			pending_forget(source->pending, interest);
		} else {
			pending_free(&source->pending);
			pending_doubt(source);
		}
	}
}

/* No record is shorter than four bytes for each event that it counts as. */
bool store_follows(const struct wire_chunk *now, uint64_t commit, uint64_t lost)
{
	uint32_t size = (uint32_t)now->commit;

	return size <= WIRE_CHUNK_SIZE && size >= (uint32_t)commit &&
	       now->commit >> 32 >= commit >> 32 && now->commit >> 32 <= size / 4 &&
	       now->lost >= lost && now->lost <= STORE_LOST_MAX;
}

/* The labels first, then each count with one store, since a crash can come between any two. */
static void update_head(struct stored_chunk *chunk, const struct wire_chunk *now)
{
	struct wire_chunk labels = *now;

	labels.commit = chunk->wire.commit;
	labels.lost = chunk->wire.lost;
	chunk->wire = labels;
	chunk->stored_ns = units_now_ns(CLOCK_BOOTTIME);
	pages_commit(&chunk->wire.lost, now->lost);
	pages_commit(&chunk->wire.commit, now->commit);
}

/* Copies the records that `extent` lacks, and then counts them in its head. */
static int append(struct source *source, struct extent *extent, const struct wire_chunk *now,
		  struct place records)
{
	struct store *store = store_of(source);
	uint32_t had_pages = extent->count, size = (uint32_t)now->commit;

	if (!store_make_room(store, extent, pages_for(STORED_CHUNK, size)))
		return -ENOSPC;
	store_reweigh(source, extent->count - had_pages);

	uint32_t from = (uint32_t)extent->head->chunk.wire.commit;
	records.offset += from;
	source->copied_bytes += size - from;
	int r = pages_copy_in(store->pages, extent, stored_head_size(STORED_CHUNK) + from,
			      size - from, records);
	if (r == 0)
		update_head(&extent->head->chunk, now);
	return r;
}

static int add_item(struct source *source, const struct wire_slot *slot, struct place records,
		    struct item **item)
{
	struct extent extent = { 0 };
	int r = append(source, &extent, &slot->chunk, records);

	store_reweigh(source, -(int64_t)extent.count);
	if (r < 0) {
		pages_release(store_of(source)->pages, &extent);
		return r;
	}
	extent.head->source = source->names.head->source;
	extent.head->chunk.skip = slot->taken;
	extent.head->chunk.skip_lost = slot->taken_lost;
	pages_commit(&extent.head->kind, STORED_CHUNK);
	*item = store_index_item(source, extent);
	return 0;
}

static int grow_item(struct item *item, const struct wire_chunk *now, struct place records)
{
	struct source *source = item->source;
	struct counts before = stored_counts(item->extent.head);

	store_of(source)->busy_item = item;
	int r = append(source, &item->extent, now, records);
	store_of(source)->busy_item = NULL;

	struct counts after = stored_counts(item->extent.head);
	source->chunk_counts.kept += after.kept - before.kept;
	source->chunk_counts.lost += after.lost - before.lost;
	return r;
}

/* Part of a store that stops when full is kept for names. Part of that goes to the quiet
 * processes, whose events from before the stop are drained up to a tick after it. */
static bool is_full_for(struct source *source, uint32_t bytes)
{
	struct store *store = store_of(source);
	uint32_t capacity = pages_capacity(store->pages);
	uint32_t needed = pages_used(store->pages) + pages_for(STORED_CHUNK, bytes);

	if (!store->stops_when_full || (!store->full_ns && needed <= capacity - capacity / 8))
		return false;

	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);
	if (!store->full_ns) {
		store->full_ns = now_ns;
		return true;
	}
	return source->process->lost_evicted || needed > capacity - capacity / 16 ||
	       now_ns - store->full_ns > LATE_NS;
}

static void refuse(struct source *source, uint64_t events)
{
	pending_forget(source->pending, NULL);
	STORE_TELL(store_of(source), refused, source, events);
}

static void tell_grown(struct item *item, uint64_t before, bool has_lost)
{
	struct source *source = item->source;
	struct store *store = store_of(source);
	const struct wire_chunk *wire = &item->extent.head->chunk.wire;
	struct halves *halves = store->halves;

	if (source->glossary.has_halves && wire->commit != before) {
		halves->source = source;
		halves->chunk = wire;
		halves->records = store_records(item);
		halves->from = (uint32_t)before;
		halves_find(halves, UINT64_MAX);
		pending_take(&source->pending, &source->user->pending_bytes, halves);
	}
	if (has_lost)
		pending_forget(source->pending, NULL);
	STORE_TELL(store, stored, item, before);
	halves->chunk = NULL;
}

static void lose(struct source *source, struct item *item, uint64_t events)
{
	if (item && !item->extent.head->chunk.sealed)
		store_seal_item(item);
	source->received += events;
	source->process->lost_evicted += events;
	refuse(source, events);
}

int store_keep_chunk(struct source *source, const struct wire_slot *slot, bool final,
		     struct place records)
{
	struct store *store = store_of(source);
	const struct wire_chunk *now = &slot->chunk;
	struct item *item = map_get(&store->items, source->names.head->source, now->sequence);
	const struct stored_chunk *had = item ? &item->extent.head->chunk : NULL;
	uint64_t commit = had ? had->wire.commit : slot->taken;
	uint64_t lost = had ? had->wire.lost : slot->taken_lost;

	if (!now->sequence || !store_follows(now, commit, lost))
		return -EBADMSG;

	bool changed = now->commit != commit || now->lost != lost;
	if (had ? !changed && (had->sealed || (!final && !memcmp(&had->wire, now, sizeof(*now))))
		: !changed)
		return 0;

	uint64_t events = (now->commit >> 32) - (commit >> 32) + now->lost - lost;
	if (changed && is_full_for(source, (uint32_t)now->commit)) {
		lose(source, item, events);
		return 0;
	}

	int r = item ? grow_item(item, now, records) : add_item(source, slot, records, &item);
	if (r < 0 && r != -ENOSPC)
		return r;
	source->received += events;
	if (r == -ENOSPC) {
		/* What is left of it goes too: a later copy starts after all that is counted here.
		 */
		if (item)
			store_evict_item(item);
		source->process->overwritten += (now->commit >> 32) - (commit >> 32);
		source->process->lost_evicted += now->lost - lost;
		refuse(source, events);
		return 0;
	}
	if (final)
		seal(item);
	tell_grown(item, commit, now->lost != lost);
	return 0;
}

void store_read(struct store *store, const struct extent *extent, size_t offset, size_t size,
		void *out)
{
	pages_copy_out(store->pages, extent, stored_head_size(extent->head->kind) + offset, size,
		       (struct place){ .memory = out });
}

const char *store_records(const struct item *item)
{
	struct store *store = store_of(item->source);

	return pages_view(store->pages, &item->extent, stored_head_size(STORED_CHUNK),
			  stored_size(item->extent.head), store->records);
}

struct counts store_counts(const struct source *source)
{
	struct counts counts = stored_counts(source->names.head);

	counts_add(&counts, source->chunk_counts);
	return counts;
}

void store_tick(struct store *store, int64_t now_ns)
{
	double seconds = (double)(now_ns - store->ticked_ns) / NS_PER_S;

	gate_tick(store->gate);
	store->ticked_ns = now_ns;
	list_for_each (struct source, source, &store->sources, link) {
		if (!store_is_dead(source) && seconds > 0)
			source->rate =
				(uint64_t)((double)(source->received - source->received_before) /
						   seconds +
					   0.5);
		source->received_before = source->received;
	}
}
