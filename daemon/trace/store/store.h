/* store.h - the flight recorder: each process's recent chunks, in a file of bounded size.
 * One thread. It copies clients' bytes without parsing them, and checks only their sizes.
 * Every event that it was given is kept or counted as overwritten, across crashes too. */
#pragma once
#include "base/list.h"
#include "base/map.h"
#include "base/units.h"
#include "trace/store/glossary.h"
#include "trace/store/pages.h"
#include "trace/store/share.h"

#define STORE_SIZE_MIN (256 * KIB)
#define STORE_SIZE_MAX (256 * GIB)
/* Weeks of dropping. It keeps a client's lie from overflowing the sums. */
#define STORE_LOST_MAX (UINT64_C(1) << 48)

struct item {
	struct extent extent;
	struct source *source;
	struct list link;
	uint64_t pins; /* a bit for each snapshot that has yet to copy it */
};

struct user {
	struct store *store;
	struct list link;
	uint32_t uid;
	struct extent extent; /* its STORED_USER */
	uint32_t pages;
	uint32_t fixed_pages; /* of its live processes' names and hits, which cannot be evicted */
	struct shares shares;
	int64_t pending_bytes;
};

/* One pool, or one of the daemon's own streams. */
struct source {
	struct user *user;
	struct list link;
	struct extent names, hits;
	struct stored_process *process; /* the head of `names` */
	struct list open, sealed;	/* items; the sealed ones oldest first */
	struct counts chunk_counts;
	struct share share;
	struct glossary glossary;
	struct pending *pending; /* or NULL */
	bool names_refused;
	int64_t flooded_ns;		/* when it last had many chunks waiting */
	uint64_t received;		/* events, kept or not, since the daemon started */
	uint64_t copied_bytes;		/* of records, likewise */
	uint64_t received_before, rate; /* see store_tick() */
};

/* Told of changes as they happen. Each callback may be NULL, and must not change the store. */
struct store_watcher {
	struct list link;
	void (*added)(struct store_watcher *watcher, struct source *source);
	/* `item` has grown from `before` (a `commit`), or has been sealed, or both. */
	void (*stored)(struct store_watcher *watcher, struct item *item, uint64_t before);
	/* The process has died, and all of its chunks have been reported as sealed. */
	void (*ended)(struct store_watcher *watcher, struct source *source);
	/* `item` is about to go. Called only if it has pins, or is open. */
	void (*evicting)(struct store_watcher *watcher, struct item *item);
	/* Must it see every chunk of this process, even one that is to be overwritten at once? */
	bool (*needs_all)(struct store_watcher *watcher, const struct source *source);
	/* There was no room at all for this many events, kept or lost. */
	void (*refused)(struct store_watcher *watcher, struct source *source, uint64_t events);
};

struct store {
	struct pages *pages;
	int64_t size;
	struct gate *gate;
	/* Nothing is evicted: from `full_ns` until it is cleared, new events are counted as lost.
	 */
	bool stops_when_full;
	int64_t full_ns;
	struct list users, sources, watchers;
	struct map items; /* by source and sequence */
	struct map by_id; /* sources, by their `source` number and 0, and by pool id and 1 + uid */
	uint64_t last_source, last_sealed;
	uint64_t pins_in_use;
	int64_t ticked_ns, cleared_ns;
	/* What is being written, and so must not be evicted to make room for itself. */
	struct item *busy_item;
	/* While watchers are told that an item has grown, what is left over of its new halves; but
	 * only if its `chunk` is that item's. */
	struct halves *halves;
	char *records; /* scratch */
};

/* Takes `fd`, and recovers what the file holds if it has this size, version and boot. */
int store_open(struct store **out, int fd, int64_t size);
void store_close(struct store *store); /* accepts NULL */
/* Copies everything from `old`, evicting as it goes, with the counts still exact. */
void store_import(struct store *store, struct store *old);

/* NULL if the user has no room for another. */
struct source *store_add_source(struct store *store, const struct stored_process *process);
struct source *store_find_source(struct store *store, uint32_t uid, uint64_t pool_id);
/* Its pool is back: the daemon took it for dead, or crashed before it let go. */
void store_revive_source(struct source *source);
/* After this the source may be freed by any later call. */
void store_end_source(struct source *source, int64_t ended_ns);

/* Stores bytes `from` to `size` of the names table, which starts at `table`. Returns -EDQUOT if
 * the user's live processes would hold, in names and hits, over a quarter of what other users'
 * leave. */
int store_put_names(struct source *source, size_t from, size_t size, struct place table);
int store_put_hits(struct source *source, const uint64_t *sums, size_t count);

/* Gives what is new in a chunk, whose records start at `records`, to each consumer (see gate.h).
 * `slot` must be a private copy. Afterwards the caller sets its `taken` fields to match.
 * Returns -EBADMSG if the slot is impossible. */
int store_put_chunk(struct source *source, const struct wire_slot *slot, bool final,
		    struct place records);

/* A daemon that is short of CPU time need not copy what the rest of a flood would overwrite, and so
 * keeps the newest events from being dropped. Of a process's `waiting` chunks, so many of the
 * oldest may be given to store_pass_over(), if they are full. */
size_t store_surplus(struct source *source, size_t waiting);
/* Counts the chunk, and all of the process's that were sealed before it, as overwritten.
 * If that fails, give it to store_put_chunk(). */
bool store_pass_over(struct source *source, const struct wire_slot *slot);

/* Copies `size` bytes of an item's body, from `offset` on. */
void store_read(struct store *store, const struct extent *extent, size_t offset, size_t size,
		void *out);

/* Lends a chunk's records, until the next call or a change in the store. */
const char *store_records(const struct item *item);

/* The process has dropped this many events, in all, that no chunk counts. */
void store_put_lost(struct source *source, uint64_t lost);

/* Says what the flight recorder wants; at first that is everything. It copies `interest`. */
struct interest;
void store_set_interest(struct store *store, const struct interest *interest);

/* Forgets every event and count, but for the spans that are open now. */
void store_clear(struct store *store);
/* Updates each source's `rate`, in events a second. Call it about once a second. */
void store_tick(struct store *store, int64_t now_ns);
struct counts store_counts(const struct source *source);

static inline struct store *store_of(const struct source *source)
{
	return source->user->store;
}

static inline bool store_is_dead(const struct source *source)
{
	return source->process->ended_ns != TIME_NEVER;
}
