/* However its file is damaged, the store opens, and can be filled, copied, resized and cleared.
 * The input is a list of changes to a sound file: each picks a word that is not 0, moves on by up
 * to 127 words, and gives the new value. */
#include <sys/mman.h>
#include <unistd.h>

#include "trace/store/snapshot.h"

#define WORDS (STORE_SIZE_MIN / sizeof(uint32_t))

struct change {
	uint16_t pick, skip;
	uint32_t value;
};

static uint32_t sound[WORDS];
static ARRAY(uint32_t) used;

static struct store *open_store(int fd, int64_t size)
{
	struct store *store;

	if (store_open(&store, fd, size) < 0)
		abort();
	return store;
}

static void add_process(struct store *store, uint32_t id, uint32_t chunk_size)
{
	static char zeros[WIRE_CHUNK_SIZE];
	struct stored_process process = { .pool_id = id, .uid = id % 2, .pid = (int32_t)id };
	struct source *source = store_add_source(store, &process);

	if (!source)
		return;
	store_put_names(source, 0, 700, (struct place){ .memory = zeros });
	store_put_hits(source, (uint64_t[]){ 1, 2 }, 2);
	for (uint64_t i = 1; i <= 4; i++) {
		struct wire_slot slot = { { .commit = i << 32 | chunk_size, .sequence = i } };

		store_put_chunk(source, &slot, i < 4, (struct place){ .memory = zeros });
	}
	if (id % 3 == 0)
		store_end_source(source, id);
}

static void make_sound(void)
{
	int fd = memfd_create("store", 0);
	struct store *store = open_store(fd, STORE_SIZE_MIN);

	clock_add(pages_clock(store->pages), clock_read(false));
	for (uint32_t id = 1; id <= 4; id++)
		add_process(store, id, 600);
	if (pread(fd, sound, sizeof(sound), 0) != sizeof(sound))
		abort();
	store_close(store);
	for (uint32_t i = 0; i < WORDS; i++)
		if (sound[i])
			ARRAY_PUSH(used, i);
}

static int damaged_file(const uint8_t *data, size_t size)
{
	int fd = memfd_create("store", 0);
	struct change change;

	if (write(fd, sound, sizeof(sound)) != sizeof(sound))
		abort();
	for (size_t at = 0; at + sizeof(change) <= size; at += sizeof(change)) {
		memcpy(&change, data + at, sizeof(change));

		size_t word = (used.items[change.pick % used.len] + change.skip % 128) % WORDS;
		if (pwrite(fd, &change.value, sizeof(change.value),
			   (off_t)(word * sizeof(*sound))) < 0)
			abort();
	}
	return fd;
}

static void copy(struct store *store)
{
	struct snapshot_request request = { SNAPSHOT_EVERYONE, memfd_create("snapshot", 0) };
	struct snapshot *snapshot;

	if (snapshot_begin(&snapshot, store, &request) < 0 ||
	    close(snapshot_finish(snapshot, 0)) < 0)
		abort();
	snapshot_free(snapshot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!used.len)
		make_sound();

	struct store *store = open_store(damaged_file(data, size), STORE_SIZE_MIN);
	struct store *larger = open_store(memfd_create("larger", 0), 2 * STORE_SIZE_MIN);

	clock_add(pages_clock(store->pages), clock_read(false));
	copy(store);
	store_import(larger, store);
	for (uint32_t id = 5; id <= 7; id++)
		add_process(store, id, WIRE_CHUNK_SIZE);
	store_clear(store);
	store_close(store);
	store_close(larger);
	return 0;
}
