#include "trace/store/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "trace/kernel/record.h"
#include "trace/store/gate.h"
#include "trace/store/pending.h"
#include "trace/store/snapshot_file.h"

/* Disk kept ahead of a following snapshot, so that a full one still has room for the names. */
#define RESERVE (8 * MIB)

/* Where a following snapshot stands with one chunk, or with (sequence 0) one process. */
struct mark {
	uint64_t commit, lost;
	uint64_t dropped; /* events that did not fit */
	bool used;	  /* the file has some of the process's chunks */
	/* The chunk was open at the start, or the process was dead by then. */
	bool is_past;
	int64_t followed_bytes;
	uint64_t overwritten, omitted, lost_evicted; /* at the start */
	int64_t evicted_ns;
};

struct pinned {
	uint64_t source, sequence;
};

struct snapshot {
	struct store_watcher watcher;
	struct store *store;
	struct snapshot_request request;
	struct snapshot_file file;
	off_t reserved;
	int overflow;
	uint64_t pin;
	ARRAY(struct pinned) pinned;
	size_t next;
	struct map marks;
	int64_t followed_bytes;
	uint64_t left_out;
	uint64_t dropped; /* events of processes for which there was no room at all */
};

static bool may_see(const struct snapshot *snapshot, const struct user *user)
{
	return snapshot->request.uid == SNAPSHOT_EVERYONE || snapshot->request.uid == user->uid;
}

static void put(struct snapshot *snapshot, const struct stored *head, const struct extent *extent)
{
	snapshot_file_copy(&snapshot->file, head, snapshot->store->pages, extent);
}

static void put_process(struct snapshot *snapshot, const struct source *source,
			const struct stored *head)
{
	put(snapshot, head, &source->names);
	if (source->hits.head && source->hits.head->kind)
		put(snapshot, source->hits.head, &source->hits);
}

/* The past. */

static void unpin(struct snapshot *snapshot, struct item *item, bool copy)
{
	if (!item || !(item->pins & snapshot->pin))
		return;
	item->pins &= ~snapshot->pin;
	if (copy)
		put(snapshot, item->extent.head, &item->extent);
}

static void rescue(struct store_watcher *watcher, struct item *item)
{
	unpin(CONTAINER_OF(watcher, struct snapshot, watcher), item, true);
}

/* A thread's sealed chunks since the request's time. */
struct tally {
	uint32_t all, passed;
};

static struct tally *tally_of(struct map *tallies, const struct item *item)
{
	uint32_t thread = item->extent.head->chunk.wire.thread;
	struct tally *tally = map_get(tallies, thread, 0);

	if (!tally)
		map_put(tallies, thread, 0, tally = MEM_NEW(struct tally));
	return tally;
}

/* Whether a thread's next chunk is too old for a sample of the `newest`. */
static bool is_surplus(struct tally *tally, uint32_t newest)
{
	return tally->all > newest && tally->all - ++tally->passed >= MAX(newest / 4, 1);
}

static void omit(struct stored_process *process, const struct stored *chunk)
{
	process->evicted_ns = MAX(process->evicted_ns, chunk->chunk.stored_ns);
	process->omitted += stored_counts(chunk).kept;
	process->lost_evicted += stored_counts(chunk).lost;
}

/* Tells the begins that are stuck from those whose ends were in chunks that are gone. */
static void put_open(struct snapshot *snapshot, const struct source *source)
{
	struct buf spots = { 0 };

	pending_write_open(source->pending, &spots);
	snapshot_file_put(&snapshot->file,
			  &(struct stored){ STORED_OPEN, source->names.head->source, spots.len },
			  spots.data);
	buf_free(&spots);
}

/* Also writes the remnants of the chunks that are gone or left out. Returns the process's head,
 * with the latter counted in it. */
static struct stored pin_sealed(struct snapshot *snapshot, struct source *source)
{
	struct stored head = *source->names.head;
	uint32_t newest = snapshot->request.newest;
	int64_t since_ns = snapshot->request.since_ns;
	struct map tallies = { 0 };

	if (newest)
		list_for_each (struct item, item, &source->sealed, link)
			tally_of(&tallies, item)->all +=
				item->extent.head->chunk.stored_ns >= since_ns;
	list_for_each (struct item, item, &source->sealed, link) {
		const struct stored *chunk = item->extent.head;

		if (chunk->chunk.stored_ns < since_ns ||
		    (newest && is_surplus(tally_of(&tallies, item), newest))) {
			omit(&head.process, chunk);
			continue;
		}
		item->pins |= snapshot->pin;
		ARRAY_PUSH(snapshot->pinned,
			   (struct pinned){ chunk->source, chunk->chunk.wire.sequence });
	}
	map_for_each (entry, &tallies)
		free(entry->value);
	map_free(&tallies);
	snapshot_file_put_pending(&snapshot->file, source->pending, snapshot->pin);
	if (head.process.evicted_ns && (halves_are_threaded(source) ||
					(head.process.passed_over && head.process.halves_thread)))
		put_open(snapshot, source);
	return head;
}

/* Is all that is open in it on its threads' stacks? Then a sample needs no old record. */
static bool may_outline(const struct snapshot *snapshot, const struct source *source)
{
	return snapshot->request.newest && !source->glossary.has_halves &&
	       !source->glossary.has_steps && !source->process->halves_thread;
}

static void put_outline(struct snapshot *snapshot, const struct item *item)
{
	if (item->source->user->uid == KERNEL_UID ||
	    item->extent.head->chunk.wire.flags & WIRE_CHUNK_LAST)
		return;

	const struct sieve *sieve = gate_outline(item);
	struct stored head = { .kind = STORED_CHUNK,
			       .source = item->extent.head->source,
			       .chunk = { .wire = sieve->chunk, .skip = sieve->opening } };

	head.chunk.wire.flags &= ~WIRE_CHUNK_TIMED;
	snapshot_file_put(&snapshot->file, &head, sieve->bytes);
}

/* Each thread's latest chunk tells which spans it is in. */
static void take_present(struct snapshot *snapshot, struct source *source)
{
	struct list *lists[] = { &source->sealed, &source->open };
	struct stored head = *source->names.head;
	struct map latest = { 0 };

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		list_for_each (struct item, item, lists[i], link) {
			const struct wire_chunk *wire = &item->extent.head->chunk.wire;
			const struct item *other = map_get(&latest, wire->thread, 0);

			omit(&head.process, item->extent.head);
			if (!other || other->extent.head->chunk.wire.sequence < wire->sequence)
				map_put(&latest, wire->thread, 0, item);
		}
	}
	map_for_each (entry, &latest)
		put_outline(snapshot, entry->value);
	map_free(&latest);
	put_process(snapshot, source, &head);
}

/* What can still change is copied now. Sealed chunks cannot, so they wait for snapshot_step(). */
static void take_past(struct snapshot *snapshot, struct source *source)
{
	struct stored head = pin_sealed(snapshot, source);

	list_for_each (struct item, item, &source->open, link) {
		if (item->extent.head->chunk.stored_ns < snapshot->request.since_ns &&
		    may_outline(snapshot, source)) {
			omit(&head.process, item->extent.head);
			put_outline(snapshot, item);
		} else {
			put(snapshot, item->extent.head, &item->extent);
		}
	}
	put_process(snapshot, source, &head);
}

static struct item *next_pinned(struct snapshot *snapshot)
{
	struct pinned pinned = snapshot->pinned.items[snapshot->next++];

	return map_get(&snapshot->store->items, pinned.source, pinned.sequence);
}

bool snapshot_step(struct snapshot *snapshot, size_t bytes)
{
	off_t start = snapshot->file.size;

	while (snapshot->next < snapshot->pinned.len &&
	       (size_t)(snapshot->file.size - start) < bytes)
		unpin(snapshot, next_pinned(snapshot), true);
	return snapshot->next == snapshot->pinned.len;
}

/* The future. */

static struct mark *mark_of(struct snapshot *snapshot, uint64_t source, uint64_t sequence)
{
	struct mark *mark = map_get(&snapshot->marks, source, sequence);

	if (!mark)
		map_put(&snapshot->marks, source, sequence, mark = MEM_NEW(struct mark));
	return mark;
}

static bool has_room(struct snapshot *snapshot)
{
	if (!snapshot->overflow && snapshot->reserved < snapshot->file.size + RESERVE) {
		snapshot->reserved = snapshot->file.size + 2 * RESERVE;
		if (fallocate(snapshot->request.fd, FALLOC_FL_KEEP_SIZE, snapshot->file.size,
			      2 * RESERVE) < 0 &&
		    errno != EOPNOTSUPP && errno != EINTR && snapshot->file.size >= RESERVE / 8)
			snapshot->overflow = -errno;
	}
	return !snapshot->overflow;
}

/* A process may take more for as long as it has less than is left. */
static bool take_share(struct snapshot *snapshot, struct mark *process, const struct stored *head)
{
	if (process->followed_bytes >= snapshot->request.max_bytes - snapshot->followed_bytes)
		return false;

	int64_t size = (int64_t)(stored_head_size(STORED_CHUNK) + stored_size(head));
	process->followed_bytes += size;
	snapshot->followed_bytes += size;
	return true;
}

/* Writes what is new in a chunk since the snapshot began, or since this was last called for it. */
static void follow_chunk(struct store_watcher *watcher, struct item *item)
{
	struct snapshot *snapshot = CONTAINER_OF(watcher, struct snapshot, watcher);
	struct stored head;

	if (!may_see(snapshot, item->source->user))
		return;
	memcpy(&head, item->extent.head, stored_head_size(STORED_CHUNK));

	/* The mark counts, not `skip`, which `weft clear` may have moved: the records are still
	 * there. */
	struct mark *mark = map_remove(&snapshot->marks, head.source, head.chunk.wire.sequence);
	bool is_past = mark && mark->is_past;
	if (mark) {
		head.chunk.skip = mark->commit;
		head.chunk.skip_lost = mark->lost;
	}
	free(mark);

	struct mark *process = mark_of(snapshot, head.source, 0);
	if (is_past || (take_share(snapshot, process, &head) && has_room(snapshot))) {
		process->used = true;
		put(snapshot, &head, &item->extent);
	} else {
		process->dropped += stored_counts(&head).kept + stored_counts(&head).lost;
		snapshot->left_out += stored_counts(&head).kept;
	}
}

static void follow_stored(struct store_watcher *watcher, struct item *item, uint64_t before UNUSED)
{
	struct snapshot *snapshot = CONTAINER_OF(watcher, struct snapshot, watcher);
	const struct stored *head = item->extent.head;

	if (item->pins & snapshot->pin)
		return;
	if (head->chunk.sealed)
		follow_chunk(watcher, item);
	else if (may_see(snapshot, item->source->user) &&
		 !map_get(&snapshot->marks, head->source, head->chunk.wire.sequence))
		*mark_of(snapshot, head->source, head->chunk.wire.sequence) =
			(struct mark){ head->chunk.skip, head->chunk.skip_lost };
}

/* Sealed chunks were written when they were sealed; this is told of those that another snapshot
 * pinned. */
static void follow_evicting(struct store_watcher *watcher, struct item *item)
{
	rescue(watcher, item);
	if (!item->extent.head->chunk.sealed)
		follow_chunk(watcher, item);
}

static void follow_refused(struct store_watcher *watcher, struct source *source, uint64_t events)
{
	struct snapshot *snapshot = CONTAINER_OF(watcher, struct snapshot, watcher);

	if (may_see(snapshot, source->user))
		mark_of(snapshot, source->names.head->source, 0)->dropped += events;
}

static void follow_process(struct store_watcher *watcher, struct source *source)
{
	struct snapshot *snapshot = CONTAINER_OF(watcher, struct snapshot, watcher);
	struct stored head = *source->names.head;

	if (!may_see(snapshot, source->user))
		return;

	struct mark *mark = mark_of(snapshot, head.source, 0);
	if (mark->is_past)
		return;
	head.process.overwritten = mark->overwritten;
	head.process.omitted = mark->omitted;
	head.process.evicted_ns = mark->evicted_ns;
	head.process.lost_evicted = mark->lost_evicted + mark->dropped;
	head.process.skip_lost = MIN(mark->lost, head.process.lost_unplaced);
	if (mark->used || ((source->hits.head || stored_counts(&head).lost) && has_room(snapshot)))
		put_process(snapshot, source, &head);
	else
		snapshot->dropped += stored_counts(&head).lost;
	free(map_remove(&snapshot->marks, head.source, 0));
}

static bool follows(struct store_watcher *watcher, const struct source *source)
{
	return may_see(CONTAINER_OF(watcher, struct snapshot, watcher), source->user);
}

/* Both. */

/* A live process and its open chunks are written later, whole, when they are complete. */
static void take_past_and_mark(struct snapshot *snapshot, struct source *source)
{
	uint64_t id = source->names.head->source;

	if (store_is_dead(source)) {
		take_past(snapshot, source);
		mark_of(snapshot, id, 0)->is_past = true;
		return;
	}

	struct stored_process past = pin_sealed(snapshot, source).process;
	*mark_of(snapshot, id, 0) = (struct mark){ .lost = past.skip_lost,
						   .used = true,
						   .overwritten = past.overwritten,
						   .omitted = past.omitted,
						   .lost_evicted = past.lost_evicted,
						   .evicted_ns = past.evicted_ns };
	list_for_each (struct item, item, &source->open, link) {
		const struct stored_chunk *chunk = &item->extent.head->chunk;

		*mark_of(snapshot, id, chunk->wire.sequence) =
			(struct mark){ chunk->skip, chunk->skip_lost, .is_past = true };
	}
}

int snapshot_begin(struct snapshot **out, struct store *store,
		   const struct snapshot_request *request)
{
	if (!~store->pins_in_use) {
		close(request->fd);
		return -EBUSY;
	}

	struct snapshot *snapshot = MEM_NEW(struct snapshot);
	snapshot->store = store;
	snapshot->request = *request;
	snapshot->file.fd = request->fd;
	if (request->follow) {
		snapshot->watcher = (struct store_watcher){ .stored = follow_stored,
							    .ended = follow_process,
							    .evicting = follow_evicting,
							    .needs_all = follows,
							    .refused = follow_refused };
	} else {
		snapshot->watcher.evicting = rescue;
	}
	snapshot->pin = ~store->pins_in_use & (store->pins_in_use + 1);
	store->pins_in_use |= snapshot->pin;
	list_for_each (struct user, user, &store->users, link)
		if (may_see(snapshot, user))
			put(snapshot, user->extent.head, &user->extent);
	list_for_each (struct source, source, &store->sources, link) {
		if (!may_see(snapshot, source->user) || (request->living && store_is_dead(source)))
			continue;
		if (request->follow)
			take_past_and_mark(snapshot, source);
		else if (request->living && may_outline(snapshot, source))
			take_present(snapshot, source);
		else
			take_past(snapshot, source);
	}
	list_append(&store->watchers, &snapshot->watcher.link);
	*out = snapshot;
	return 0;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	while (snapshot->next < snapshot->pinned.len)
		unpin(snapshot, next_pinned(snapshot), false);
	snapshot->store->pins_in_use &= ~snapshot->pin;
	list_remove(&snapshot->watcher.link);
	map_for_each (entry, &snapshot->marks)
		free(entry->value);
	map_free(&snapshot->marks);
	free(snapshot->pinned.items);
	file_close(&snapshot->request.fd);
	free(snapshot);
}

uint64_t snapshot_left_out(const struct snapshot *snapshot)
{
	return snapshot->left_out;
}

int snapshot_finish(struct snapshot *snapshot, int64_t end_ns)
{
	int fd = snapshot->request.fd;

	snapshot_step(snapshot, SIZE_MAX);
	list_for_each (struct source, source, &snapshot->store->sources, link) {
		if (!snapshot->request.follow || store_is_dead(source))
			continue;
		list_for_each (struct item, item, &source->open, link)
			follow_chunk(&snapshot->watcher, item);
		follow_process(&snapshot->watcher, source);
	}
	list_remove(&snapshot->watcher.link);

	int r = snapshot_file_end(&snapshot->file, snapshot->dropped,
				  pages_clock(snapshot->store->pages), end_ns);
	if (r < 0)
		return r;
	snapshot->request.fd = -1;
	return fd;
}
