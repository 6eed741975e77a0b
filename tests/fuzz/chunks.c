/* Whatever a client puts in its pool, both writers write all of it that makes sense.
 * The input is a 16-bit length and a names table, then for each chunk the numbers of its
 * wire_chunk and its records. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/format.h"
#include "trace/decode/snapshot_load.h"
#include "trace/replay/carry.h"
#include "trace/store/snapshot.h"

#define NUMBERS_SIZE offsetof(struct wire_chunk, name)

static struct str take(struct str *input, size_t size)
{
	struct str taken = { input->text, MIN(size, input->len) };

	*input = (struct str){ input->text + taken.len, input->len - taken.len };
	return taken;
}

static void fill(struct source *source, struct str input)
{
	uint16_t names_size;

	memcpy(&names_size, take(&input, sizeof(names_size)).text, sizeof(names_size));

	struct str names = take(&input, names_size);
	store_put_names(source, 0, names.len, (struct place){ .memory = (char *)names.text });
	store_put_hits(source, (uint64_t[]){ 1, UINT64_MAX }, 2);
	while (input.len >= NUMBERS_SIZE) {
		struct wire_slot slot = { 0 };

		memcpy(&slot.chunk, take(&input, NUMBERS_SIZE).text, NUMBERS_SIZE);

		struct str records = take(&input, (uint32_t)slot.chunk.commit);
		slot.chunk.commit = (slot.chunk.commit & ~(uint64_t)UINT32_MAX) | records.len;
		store_put_chunk(source, &slot, input.len,
				(struct place){ .memory = (char *)records.text });
	}
}

static int snapshot_of(struct str input)
{
	struct snapshot_request request = { SNAPSHOT_EVERYONE, memfd_create("snapshot", 0) };
	struct snapshot *snapshot;
	struct store *store;

	if (store_open(&store, memfd_create("store", 0), STORE_SIZE_MIN) < 0)
		abort();
	clock_add(pages_clock(store->pages), (struct clock_point){ .unix_ns = NS_PER_S });
	fill(store_add_source(store, &(struct stored_process){ .pid = 7, .inner_pid = 7 }), input);
	if (snapshot_begin(&snapshot, store, &request) < 0)
		abort();

	int fd = snapshot_finish(snapshot, 1000000 * NS_PER_S);
	snapshot_free(snapshot);
	store_close(store);
	return fd;
}

static void write_as(struct trace *trace, const struct format *format, struct carry *carry)
{
	int fd = memfd_create("output", 0);
	struct writer *writer = writer_for_fd(fd, false);
	struct sink *sink = format->new_sink(writer);
	uint64_t size;

	if (replay_run(trace, &(struct filter){ .carry = carry }, sink, NULL, NULL) < 0 ||
	    writer_commit(writer, &size) < 0)
		abort();
	sink->free(sink);
	writer_free(writer);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < sizeof(uint16_t))
		return 0;

	struct trace *trace = trace_new();
	int r = snapshot_load(trace, snapshot_of((struct str){ (const char *)data, size }));

	/* Or one client could spoil the dump for all. */
	assert(r == 0);
	write_as(trace, &format_json, NULL);
	write_as(trace, &format_perfetto, NULL);

	/* As a file of a series, and then with what that leaves over. */
	struct carry carry = { 0 };

	trace->inputs.items[0]->is_cut = true;
	write_as(trace, &format_json, &carry);
	carry_advance(&carry);
	trace_free(trace);
	trace = trace_new();
	if (snapshot_load(trace, snapshot_of((struct str){ (const char *)data, size })) < 0 ||
	    carry_into(&carry, trace) < 0)
		abort();
	write_as(trace, &format_perfetto, NULL);
	carry_free(&carry);
	trace_free(trace);
	return 0;
}
