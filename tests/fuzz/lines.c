/* Any bytes, cut anywhere, leave only well-formed records in the store. */
#include "source/lines.h"

#include <sys/mman.h>

static struct wire_state page = { .configs[0].filters = "\2*,-off" };

static void on_refused(struct lines *lines UNUSED, const char *why, struct str line)
{
	if (!*why || !line.len)
		abort();
}

static void on_directive(struct lines *lines, struct str line)
{
	lines->row = line.len % 3;
}

static void check_chunk(struct store_watcher *watcher UNUSED, struct item *item,
			uint64_t before UNUSED)
{
	static char bytes[WIRE_CHUNK_SIZE];
	uint32_t size = stored_size(item->extent.head);
	struct wire_view view;

	store_read(store_of(item->source), &item->extent, 0, size, bytes);
	for (uint32_t at = 0; at < size; at += view.size)
		if (!wire_read(bytes + at, size - at, &view))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct emitters emitters = { .page = &page };
	struct store_watcher watcher = { .stored = check_chunk };
	struct lines_scratch scratch = { 0 };
	struct lines_process process = { .pid = 1 };
	struct lines lines = { .scratch = &scratch,
			       .process = &process,
			       .refused = on_refused,
			       .directive = on_directive };

	if (store_open(&emitters.store, memfd_create("store", 0), STORE_SIZE_MIN) < 0)
		abort();
	list_append(&emitters.store->watchers, &watcher.link);
	emitters_init(&emitters);
	process.emitter = emitter_new(&emitters, &(struct stored_process){ .pid = 1 }, true);
	/* Often enough to fill a chunk. */
	for (size_t round = 0; round < 16; round++) {
		size_t cut = size * round / 16;

		lines_feed(&lines, (struct str){ (const char *)data, cut });
		lines_feed(&lines, (struct str){ (const char *)data + cut, size - cut });
		lines_finish(&lines);
	}
	lines_process_free(&process, 1);
	lines_scratch_free(&scratch);
	emitters_free(&emitters);
	store_close(emitters.store);
	return 0;
}
