/* Random writers against the store: emitted = kept + overwritten + lost, whatever happens to it. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trace/decode/snapshot_index.h"
#include "trace/store/snapshot.h"
#include "trace/store/store.h"
#include "unit.h"

#define WRITERS 6
#define EVENT_SIZE 8

/* Stands for a pool with one thread. */
struct writer {
	uint64_t pool_id;
	struct wire_slot slot;
};

/* In shared memory, so that it outlives a crash as pools do. */
struct world {
	struct writer writers[WRITERS];
	uint64_t seed, pools;
	uint64_t emitted;
	int fd;
	int64_t size;
};

static struct store *store;
static char records[WIRE_CHUNK_SIZE];

static uint64_t below(struct world *world, uint64_t limit)
{
	return unit_random(&world->seed, limit);
}

static void open_store(struct world *world)
{
	ck_assert_int_eq(store_open(&store, dup(world->fd), world->size), 0);
	clock_add(pages_clock(store->pages), clock_read(false));
}

static struct world *world_new(uint64_t seed)
{
	struct world *world = mmap(NULL, sizeof(*world), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	*world = (struct world){ .seed = seed << 32,
				 .fd = memfd_create("store", MFD_CLOEXEC),
				 .size = STORE_SIZE_MIN };
	for (size_t i = 0; i < WRITERS; i++)
		world->writers[i] = (struct writer){ ++world->pools, .slot.chunk.sequence = 1 };
	for (size_t i = 0; i < sizeof(records); i++)
		records[i] = (char)map_mix(i);
	open_store(world);
	return world;
}

static void world_free(struct world *world)
{
	store_close(store);
	close(world->fd);
	munmap(world, sizeof(*world));
}

static struct source *source_of(const struct writer *writer)
{
	struct stored_process process = { .pool_id = writer->pool_id, .uid = writer->pool_id % 3 };
	struct source *source = store_find_source(store, process.uid, process.pool_id);

	return source ? source : store_add_source(store, &process);
}

static void drain(struct writer *writer, bool final)
{
	struct wire_slot copy = writer->slot;

	if (store_put_chunk(source_of(writer), &copy, final, (struct place){ .memory = records }))
		abort();
	writer->slot.taken = copy.chunk.commit;
	writer->slot.taken_lost = copy.chunk.lost;
}

static void write_events(struct world *world, struct writer *writer)
{
	struct wire_chunk *chunk = &writer->slot.chunk;
	uint64_t room = (WIRE_CHUNK_SIZE - (uint32_t)chunk->commit) / EVENT_SIZE;
	uint64_t events = below(world, 1 + (below(world, 2) ? room : MIN(room, 30)));
	uint64_t lost = below(world, 8) ? 0 : below(world, 1000);

	chunk->commit += events << 32 | events * EVENT_SIZE;
	chunk->lost += lost;
	world->emitted += events + lost;
}

static void write_and_store(struct world *world)
{
	struct writer *writer = &world->writers[below(world, WRITERS)];
	bool final = !below(world, 3);

	write_events(world, writer);
	drain(writer, final);
	if (!below(world, 10))
		drain(writer, final);
	if (!below(world, 20))
		store_put_names(source_of(writer), 0, below(world, 4000),
				(struct place){ .memory = records });
	if (!below(world, 30)) {
		store_end_source(source_of(writer), (int64_t)world->pools);
		*writer = (struct writer){ ++world->pools, .slot.chunk.sequence = 1 };
	} else if (final) {
		writer->slot =
			(struct wire_slot){ .chunk.sequence = writer->slot.chunk.sequence + 1 };
	}
}

static uint64_t total(struct counts counts)
{
	return counts.kept + counts.overwritten + counts.lost;
}

static uint64_t check_items(struct list *items, uint32_t *pages)
{
	static char body[WIRE_CHUNK_SIZE];
	uint64_t kept = 0;

	list_for_each (struct item, item, items, link) {
		store_read(store, &item->extent, 0, stored_size(item->extent.head), body);
		if (memcmp(body, records, stored_size(item->extent.head)) != 0)
			ck_abort_msg("a chunk's records have changed");
		kept += stored_counts(item->extent.head).kept;
		*pages += item->extent.count;
	}
	return kept;
}

/* What is counted as kept is really there, and every page has one owner. */
static void check(const struct world *world)
{
	struct counts sum = { 0 };
	uint64_t kept = 0;
	uint32_t pages = 0;

	list_for_each (struct user, user, &store->users, link) {
		counts_add(&sum, stored_counts(user->extent.head));
		pages += user->extent.count;
	}
	list_for_each (struct source, source, &store->sources, link) {
		counts_add(&sum, store_counts(source));
		kept += check_items(&source->sealed, &pages) + check_items(&source->open, &pages);
		pages += source->names.count + source->hits.count;
	}
	ck_assert_uint_eq(total(sum), world->emitted);
	ck_assert_uint_eq(sum.kept, kept);
	ck_assert_uint_eq(pages, pages_used(store->pages));
}

static void resize(struct world *world)
{
	struct store *old = store;

	close(world->fd);
	world->fd = memfd_create("store", MFD_CLOEXEC);
	world->size = STORE_SIZE_MIN * (int64_t)(1 + below(world, 4));
	open_store(world);
	store_import(store, old);
	store_close(old);
}

START_TEST(counts_are_exact_through_eviction_clearing_resizing_and_reopening)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct world *world = world_new(seed);

		for (int round = 0; round < 40; round++) {
			for (uint64_t i = below(world, 200); i > 0; i--)
				write_and_store(world);
			check(world);

			uint64_t upset = below(world, 8);
			if (upset == 0) {
				store_clear(store);
				world->emitted = 0;
			} else if (upset < 3) {
				resize(world);
			} else if (upset < 6) {
				store_close(store);
				open_store(world);
			}
			check(world);
		}
		world_free(world);
	}
}
END_TEST

/* The writers' own steps are the program's, so only the store's may be interrupted. */
static _Noreturn void store_until_killed(struct world *world, long after_us)
{
	sigset_t alarm;

	open_store(world);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	signal(SIGALRM, SIG_DFL);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = after_us }, NULL);
	for (;;) {
		struct writer *writer = &world->writers[below(world, WRITERS)];
		bool final = below(world, 2);

		write_events(world, writer);
		sigprocmask(SIG_UNBLOCK, &alarm, NULL);
		drain(writer, final);
		sigprocmask(SIG_BLOCK, &alarm, NULL);
		if (final)
			writer->slot =
				(struct wire_slot){ .chunk.sequence =
							    writer->slot.chunk.sequence + 1 };
	}
}

START_TEST(a_crash_at_any_moment_loses_and_repeats_nothing)
{
	struct world *world = world_new(1);

	for (int round = 0; round < 400; round++) {
		int status;

		store_close(store);
		pid_t child = fork();
		if (child == 0)
			store_until_killed(world, 1 + (long)below(world, 300));
		ck_assert_int_eq(waitpid(child, &status, 0), child);
		ck_assert_int_eq(status, SIGALRM);
		open_store(world);
		for (size_t i = 0; i < WRITERS; i++)
			drain(&world->writers[i], false);
		check(world);
	}
	world_free(world);
}
END_TEST

static struct snapshot *begin(bool follow)
{
	struct snapshot_request request = { .uid = SNAPSHOT_EVERYONE,
					    .fd = memfd_create("snapshot", MFD_CLOEXEC),
					    .follow = follow,
					    .max_bytes = GIB };
	struct snapshot *snapshot;

	ck_assert_int_eq(snapshot_begin(&snapshot, store, &request), 0);
	return snapshot;
}

static struct counts finish(struct snapshot *snapshot)
{
	struct snapshot_index index = { 0 };
	struct stored head = { .kind = STORED_PROCESS };
	int fd = snapshot_finish(snapshot, 1);

	ck_assert_int_eq(snapshot_index_read(&index, fd, NULL), 0);

	struct counts sum = index.gone;
	for (size_t i = 0; i < index.processes.len; i++) {
		head.process = index.processes.items[i].head;
		counts_add(&sum, stored_counts(&head));
	}
	for (size_t i = 0; i < index.chunks.len; i++) {
		ck_assert(pread(fd, &head, stored_head_size(STORED_CHUNK),
				index.chunks.items[i].place.offset) > 0);
		counts_add(&sum, stored_counts(&head));
	}
	snapshot_index_free(&index);
	snapshot_free(snapshot);
	close(fd);
	return sum;
}

START_TEST(snapshots_of_the_past_and_the_future_miss_and_repeat_nothing)
{
	struct world *world = world_new(1);

	for (int round = 0; round < 100; round++) {
		struct snapshot *past = begin(false), *future = begin(true);
		uint64_t before = world->emitted, cleared = 0;

		for (uint64_t i = below(world, 100); i > 0; i--) {
			write_and_store(world);
			snapshot_step(past, below(world, 2));
			if (!below(world, 200)) {
				store_clear(store);
				cleared += world->emitted;
				world->emitted = 0;
			}
		}
		ck_assert_uint_eq(total(finish(past)), before);
		ck_assert_uint_eq(total(finish(future)), cleared + world->emitted);
	}
	world_free(world);
}
END_TEST

START_TEST(a_following_snapshot_counts_what_a_store_with_no_room_turns_away)
{
	struct world *world = world_new(1);
	struct writer *writer = &world->writers[0];
	struct source *source;

	/* Live processes' names cannot be evicted, and enough users fill any store with them. */
	source_of(writer);
	for (uint32_t uid = 10;
	     (source = store_add_source(store, &(struct stored_process){ .uid = uid })); uid++)
		store_put_names(source, 0, 4000, (struct place){ .memory = records });

	struct snapshot *future = begin(true);
	for (int i = 0; i < 5; i++) {
		write_events(world, writer);
		drain(writer, false);
	}
	ck_assert_uint_gt(world->emitted, 1000);
	ck_assert_uint_eq(store_counts(source_of(writer)).kept, 0);
	ck_assert_uint_eq(total(finish(future)), world->emitted);
	check(world);
	world_free(world);
}
END_TEST

UNIT_SUITE(store, counts_are_exact_through_eviction_clearing_resizing_and_reopening,
	   a_crash_at_any_moment_loses_and_repeats_nothing,
	   snapshots_of_the_past_and_the_future_miss_and_repeat_nothing,
	   a_following_snapshot_counts_what_a_store_with_no_room_turns_away)
