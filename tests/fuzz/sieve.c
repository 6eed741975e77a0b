/* Any names table and any records are shared out between a recorder and a capture, and what each
 * gets can be loaded. The input is the table and then the chunks, with SEPARATOR between them. */
#include <assert.h>
#include <sys/mman.h>

#include "trace/decode/snapshot_load.h"
#include "trace/replay/replay.h"
#include "trace/store/snapshot.h"
#include "trace/store/tap.h"

#define SEPARATOR "\xff--\xff"
#define PARTS 3

static struct str take_piece(struct str *rest)
{
	const char *end = memmem(rest->text, rest->len, SEPARATOR, strlen(SEPARATOR));
	struct str piece = { rest->text, end ? (size_t)(end - rest->text) : rest->len };
	size_t used = end ? piece.len + strlen(SEPARATOR) : piece.len;

	*rest = (struct str){ rest->text + used, rest->len - used };
	return piece;
}

/* In parts, cut anywhere, and with the recorder's mind changing between them. */
static void put_chunk(struct source *source, struct str bytes, uint64_t n)
{
	struct wire_slot slot = { .chunk = { .sequence = n, .kept_depth = bytes.len } };

	for (uint64_t part = 1; part <= PARTS; part++) {
		uint64_t size = MIN(bytes.len, WIRE_CHUNK_SIZE) * part / PARTS;

		store_set_interest(store_of(source),
				   &(struct interest){ (n + part) % 4, LEVEL_INFO, "*b*,-*a*" });
		slot.chunk.commit = size / 8 << 32 | size;

		int r = store_put_chunk(source, &slot, part == PARTS,
					(struct place){ .memory = (char *)bytes.text });
		assert(r == 0);
		slot.taken = slot.chunk.commit;
	}
}

static bool choose_all(void *context UNUSED, const struct source *source UNUSED)
{
	return true;
}

static int ignore(struct sink *sink UNUSED, const struct event *event UNUSED)
{
	return 0;
}

static void play(int fd)
{
	struct trace *trace = trace_new();
	int r = snapshot_load(trace, fd);

	assert(r == 0);
	r = replay_run(trace, NULL, &(struct sink){ .event = ignore }, NULL, NULL);
	assert(r == 0);
	trace_free(trace);
}

static void play_store(struct store *store)
{
	struct snapshot_request dump = { SNAPSHOT_EVERYONE, memfd_create("dump", 0) };
	struct snapshot *snapshot;

	if (snapshot_begin(&snapshot, store, &dump) < 0)
		abort();
	play(snapshot_finish(snapshot, 2 * NS_PER_S));
	snapshot_free(snapshot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct str rest = { (const char *)data, size }, table = take_piece(&rest);
	struct tap_request capture = { GATE_EVERYONE,
				       { true, LEVEL_DEBUG, "-*b*" },
				       .chooses = choose_all };
	struct store *store;
	struct tap *tap;
	int overflow;

	if (store_open(&store, memfd_create("store", 0), STORE_SIZE_MIN) < 0 ||
	    tap_new(&tap, store, &capture) < 0)
		abort();
	clock_add(pages_clock(store->pages),
		  (struct clock_point){ NS_PER_S, NS_PER_S, NS_PER_S, NS_PER_S });

	struct source *source = store_add_source(store, &(struct stored_process){ .pid = 1 });
	store_put_names(source, 0, table.len, (struct place){ .memory = (char *)table.text });
	for (uint64_t n = 1; rest.len; n++)
		put_chunk(source, take_piece(&rest), n);
	/* The second of each has only the remnants of the spans that are open. */
	play(tap_cut(tap, 2 * NS_PER_S, true, &overflow));
	play(tap_cut(tap, 2 * NS_PER_S, false, &overflow));
	play_store(store);
	store_clear(store);
	play_store(store);
	tap_free(tap);
	store_close(store);
	return 0;
}
