/* Any bytes, as a chunk of each of the kernel's lanes, load and replay. */
#include <sys/mman.h>

#include "base/file.h"
#include "trace/decode/kernel_load.h"
#include "trace/replay/replay.h"

static int ignore(struct sink *sink UNUSED, const struct event *event UNUSED)
{
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint32_t len = MIN(size, WIRE_CHUNK_SIZE / 2),
		 batch[] = { WIRE_KERNEL | WIRE_HAS_ARGS, 0, len };
	struct chunk_place place = { 0, sizeof(batch) + wire_align(len, 4) };
	struct indexed_chunk chunks[] = { { place, KERNEL_LANE_CPUS },
					  { place, KERNEL_LANE_LIVES } };
	struct trace *trace = trace_new();
	struct chunk_file *file = MEM_NEW(struct chunk_file);
	struct lives lives = { trace_add_input(trace, STR("fuzz")) };

	file->fd = memfd_create("chunk", 0);
	file->references = 1;
	file->input = lives.input;
	file_write(file->fd, &(struct stored){ STORED_CHUNK }, stored_head_size(STORED_CHUNK));
	file_write(file->fd, batch, sizeof(batch));
	file_write(file->fd, data, len);
	file_write(file->fd, "\0\0\0", 3);
	lives_add_traced(&lives, input_process(lives.input, 7), 50);
	if (kernel_load(file, &lives, chunks, COUNT_OF(chunks)) < 0 ||
	    replay_run(trace, NULL, &(struct sink){ .needs_ends = true, .event = ignore }, NULL,
		       NULL) < 0)
		abort();
	lives_free(&lives);
	chunk_file_release(file);
	trace_free(trace);
	return 0;
}
