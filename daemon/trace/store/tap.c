#include "trace/store/tap.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "trace/kernel/record.h"
#include "trace/store/pending.h"
#include "trace/store/snapshot_file.h"

/* Where the tap stands with one process. */
struct tapped {
	struct sieve_judge judge;
	struct pending *pending; /* while the tap may be warming up */
	bool is_chosen;
	bool is_used;	   /* the file has some of its chunks */
	bool was_used;	   /* this file or an earlier one has */
	uint64_t dropped;  /* events that did not fit in this file */
	uint64_t unplaced; /* how much of its pool's own count of losses is accounted for */
};

struct tap {
	struct gate_outlet outlet;
	struct store_watcher watcher;
	struct store *store;
	struct tap_request request;
	struct map processes;
	struct map seen; /* the threads whose open spans the file has */
	struct snapshot_file file;
	int overflow;
	struct halves *halves; /* until a file has been kept */
	int64_t pending_bytes;
	uint64_t events;  /* that the file accounts for */
	uint64_t dropped; /* events of processes for which there was no room at all */
};

static struct tapped *tapped_of(struct tap *tap, const struct source *source)
{
	struct tapped *tapped = map_get(&tap->processes, source->names.head->source, 0);

	if (!tapped) {
		tapped = MEM_NEW(struct tapped);
		tapped->judge.interest = &tap->outlet.interest;
		map_put(&tap->processes, source->names.head->source, 0, tapped);
	}
	if (!tapped->is_chosen)
		tapped->is_chosen = tap->request.chooses(tap->request.context, source);
	return tapped;
}

static void tapped_free(struct tapped *tapped)
{
	pending_free(&tapped->pending);
	free(tapped->judge.verdicts.items);
	free(tapped);
}

static bool may_see(const struct tap *tap, const struct source *source)
{
	return tap->request.uid == GATE_EVERYONE || tap->request.uid == source->user->uid;
}

static bool has_room(struct tap *tap)
{
	if (!tap->overflow && tap->request.max_bytes && tap->file.size >= tap->request.max_bytes)
		tap->overflow = -EDQUOT;
	return !tap->overflow && !tap->file.error;
}

static struct sieve_judge *admit(struct gate_outlet *outlet, struct source *source,
				 const struct wire_slot *slot, bool final)
{
	struct tap *tap = CONTAINER_OF(outlet, struct tap, outlet);
	struct tapped *tapped = tapped_of(tap, source);
	uint64_t id = source->names.head->source;

	if (!tapped->is_chosen ||
	    !(final || gate_is_changed(slot) || !map_get(&tap->seen, id, slot->chunk.thread)))
		return NULL;
	if (final)
		map_remove(&tap->seen, id, slot->chunk.thread);
	else
		map_put(&tap->seen, id, slot->chunk.thread, tap);
	return &tapped->judge;
}

static void follow_halves(struct tap *tap, struct source *source, struct tapped *tapped,
			  const struct sieve *sieve)
{
	struct halves *halves = tap->halves;
	struct wire_chunk chunk = sieve->chunk;

	chunk.sequence = STORED_REMNANT; /* it is not the store's */
	halves->source = source;
	halves->chunk = &chunk;
	halves->records = sieve->bytes;
	halves->from = sieve->opening;
	halves_find(halves, UINT64_MAX);
	pending_take(&tapped->pending, &tap->pending_bytes, halves);
	if (chunk.lost)
		pending_forget(tapped->pending, NULL);
}

static void take(struct gate_outlet *outlet, struct source *source, const struct sieve *sieve)
{
	struct tap *tap = CONTAINER_OF(outlet, struct tap, outlet);
	struct tapped *tapped = tapped_of(tap, source);
	struct stored head = { .kind = STORED_CHUNK,
			       .source = source->names.head->source,
			       .chunk = { .wire = sieve->chunk, .skip = sieve->opening } };
	uint64_t events = stored_counts(&head).kept + stored_counts(&head).lost;

	if (!sieve_has_news(sieve) && !sieve->shown_after)
		return;
	if (tap->halves && source->glossary.has_halves)
		follow_halves(tap, source, tapped, sieve);
	tap->events += events;
	if (has_room(tap)) {
		tapped->is_used = tapped->was_used = true;
		snapshot_file_put(&tap->file, &head, sieve->bytes);
	} else {
		tapped->dropped += events;
	}
}

static void put_process(struct tap *tap, struct source *source, struct tapped *tapped)
{
	struct stored head = *source->names.head;
	struct stored_process *process = &head.process;
	bool has_hits = source->hits.head && source->hits.head->kind;

	process->overwritten = process->omitted = process->evicted_ns = 0;
	process->lost_evicted = tapped->dropped;
	process->skip_lost = MIN(tapped->unplaced, process->lost_unplaced);
	tap->events += process->lost_unplaced - process->skip_lost;

	uint64_t lost = stored_counts(&head).lost;
	if (tapped->is_used || (tapped->was_used && store_is_dead(source)) ||
	    ((has_hits || lost) && has_room(tap))) {
		snapshot_file_copy(&tap->file, &head, tap->store->pages, &source->names);
		if (has_hits)
			snapshot_file_copy(&tap->file, source->hits.head, tap->store->pages,
					   &source->hits);
	} else {
		tap->dropped += lost;
	}
	tapped->is_used = false;
	tapped->dropped = 0;
	tapped->unplaced = process->lost_unplaced;
}

/* It is asked about now, while its ancestors are most likely to be alive. */
static void on_added(struct store_watcher *watcher, struct source *source)
{
	struct tap *tap = CONTAINER_OF(watcher, struct tap, watcher);

	if (may_see(tap, source))
		tapped_of(tap, source);
}

static void on_ended(struct store_watcher *watcher, struct source *source)
{
	struct tap *tap = CONTAINER_OF(watcher, struct tap, watcher);

	if (!may_see(tap, source))
		return;

	struct tapped *tapped = tapped_of(tap, source);
	if (tapped->is_chosen)
		put_process(tap, source, tapped);
	tapped_free(map_remove(&tap->processes, source->names.head->source, 0));
}

static struct tapped *chosen(struct tap *tap, const struct source *source)
{
	struct tapped *tapped =
		may_see(tap, source) && !store_is_dead(source) ? tapped_of(tap, source) : NULL;

	return tapped && tapped->is_chosen ? tapped : NULL;
}

/* The first file that is kept starts with the spans that began before it. */
static void put_pending(struct tap *tap)
{
	list_for_each (struct source, source, &tap->store->sources, link) {
		struct tapped *tapped = chosen(tap, source);

		if (tapped && has_room(tap) &&
		    snapshot_file_put_pending(&tap->file, tapped->pending, 0))
			tapped->is_used = tapped->was_used = true;
	}
}

static void end_warming(struct tap *tap)
{
	map_for_each (entry, &tap->processes)
		pending_free(&((struct tapped *)entry->value)->pending);
	free(tap->halves);
	tap->halves = NULL;
}

/* A program that has been idle since a restart may not have sent its pool, but is in the store. */
static void repeat_unseen(struct tap *tap, struct source *source)
{
	if (source->received || source->process->is_emitted || !source->process->pool_inode)
		return;
	list_for_each (struct item, item, &source->open, link)
		if (!map_get(&tap->seen, source->names.head->source,
			     item->extent.head->chunk.wire.thread))
			gate_repeat(item);
}

static void start_file(struct tap *tap)
{
	int fd = file_scratch(file_scratch_dir());

	tap->file = (struct snapshot_file){ .fd = MAX(fd, -1), .error = MIN(fd, 0) };
	tap->overflow = 0;
	tap->events = tap->dropped = 0;
	tap_look_again(tap);
}

int tap_new(struct tap **out, struct store *store, const struct tap_request *request)
{
	struct tap *tap = MEM_NEW(struct tap);

	start_file(tap);
	if (tap->file.error) {
		int r = tap->file.error;

		free(tap);
		return r;
	}
	tap->store = store;
	tap->request = *request;
	tap->outlet = (struct gate_outlet){
		.uid = request->uid, .interest = request->interest, .admit = admit, .take = take
	};
	tap->watcher = (struct store_watcher){ .added = on_added, .ended = on_ended };
	tap->halves = MEM_NEW(struct halves);
	tap->dropped = tap->events =
		request->resumes_at
			? tap_position(tap) - MIN(tap_position(tap), request->resumes_at)
			: 0;
	list_for_each (struct source, source, &store->sources, link) {
		if (!may_see(tap, source) || store_is_dead(source))
			continue;

		struct tapped *tapped = tapped_of(tap, source);
		tapped->unplaced = source->process->lost_unplaced;
		if (tapped->is_chosen && gate_recorder(store->gate)->is_on)
			tapped->pending = pending_copy(source->pending, &tap->pending_bytes,
						       &request->interest);
	}
	put_pending(tap);
	gate_add(store->gate, &tap->outlet);
	list_append(&store->watchers, &tap->watcher.link);
	*out = tap;
	return 0;
}

void tap_free(struct tap *tap)
{
	if (!tap)
		return;
	gate_remove(tap->store->gate, &tap->outlet);
	list_remove(&tap->watcher.link);
	map_for_each (entry, &tap->processes)
		tapped_free(entry->value);
	map_free(&tap->processes);
	map_free(&tap->seen);
	file_close(&tap->file.fd);
	free(tap->halves);
	free(tap);
}

uint64_t tap_position(const struct tap *tap)
{
	uint64_t position = 1;

	list_for_each (struct user, user, &tap->store->users, link)
		if (tap->request.uid == user->uid ||
		    (tap->request.uid == GATE_EVERYONE &&
		     (user->uid != KERNEL_UID || tap->request.interest.kernel_sources)))
			position += user->extent.head->user.written;
	return position;
}

void tap_look_again(struct tap *tap)
{
	map_free(&tap->seen);
}

/* Events are of no use without the names that follow them, so a failed file is lost as a whole. */
static void give_up_file(struct tap *tap, int64_t end_ns)
{
	tap->overflow = tap->file.error;
	file_close(&tap->file.fd);

	int fd = memfd_create("weft-snapshot", MFD_CLOEXEC);
	tap->file = (struct snapshot_file){ .fd = fd, .error = fd < 0 ? -errno : 0 };
	if (snapshot_file_end(&tap->file, tap->events, pages_clock(tap->store->pages), end_ns) < 0)
		file_close(&tap->file.fd);
}

int tap_cut(struct tap *tap, int64_t end_ns, bool is_warm_up, int *overflow)
{
	list_for_each (struct source, source, &tap->store->sources, link) {
		struct tapped *tapped = chosen(tap, source);

		if (tapped) {
			repeat_unseen(tap, source);
			put_process(tap, source, tapped);
		}
	}
	if (snapshot_file_end(&tap->file, tap->dropped, pages_clock(tap->store->pages), end_ns) < 0)
		give_up_file(tap, end_ns);

	int result = tap->file.error ? tap->file.error : tap->file.fd;
	*overflow = tap->overflow;
	start_file(tap);
	if (is_warm_up)
		put_pending(tap);
	else if (tap->halves)
		end_warming(tap);
	return result;
}
