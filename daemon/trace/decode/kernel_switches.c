#include "trace/decode/kernel_switches.h"

#include "base/file.h"

struct part {
	struct chunk_place place;
	size_t first_thread, threads;
};

struct switches {
	struct stream stream;
	struct chunk_file *file;
	ARRAY(struct part) parts;
	ARRAY(struct track *) threads;
	/* While it is open. */
	struct kernel_chunk chunk;
	size_t parts_read;
};

int kernel_chunk_load(struct kernel_chunk *chunk, int fd, struct chunk_place place)
{
	size_t head_size = stored_head_size(STORED_CHUNK);

	chunk->head = mem_resize(chunk->head, MAX(head_size + place.size, sizeof(*chunk->head)));

	const char *bytes = (const char *)chunk->head + head_size;
	int r = file_read_at(fd, chunk->head, head_size + place.size, place.offset);

	chunk->reader = (struct kernel_reader){ .rest = { bytes, r < 0 ? 0 : place.size } };
	chunk->shown = bytes + (r < 0 ? 0 : MIN((uint32_t)chunk->head->chunk.skip, place.size));
	return r;
}

static bool convert(const struct switches *self, const struct kernel_record *record,
		    struct event *event)
{
	const struct part *part = &self->parts.items[self->parts_read - 1];
	struct track **threads = self->threads.items + part->first_thread;

	if (!kernel_is_sched(record->kind) || !kernel_chunk_shows(&self->chunk) ||
	    record->sched.thread >= part->threads || record->sched.other >= part->threads)
		return false;
	event->kind = record->kind == KERNEL_SWITCH ? EVENT_SWITCH : EVENT_WAKEUP;
	event->ts_ns = record->ts_ns;
	event->track = threads[record->sched.thread];
	event->other = threads[record->sched.other];
	event->cpu = record->sched.cpu % KERNEL_CPUS_MAX;
	event->id = record->sched.id;
	event->priority = (int16_t)record->sched.priority;
	return true;
}

static int next(struct stream *stream, struct event *event)
{
	struct switches *self = CONTAINER_OF(stream, struct switches, stream);
	struct kernel_record record;

	for (;;) {
		while (kernel_read(&self->chunk.reader, &record))
			if (convert(self, &record, event))
				return 1;
		if (self->parts_read == self->parts.len)
			return 0;

		int r = kernel_chunk_load(&self->chunk, self->file->fd,
					  self->parts.items[self->parts_read++].place);
		if (r < 0)
			return r;
	}
}

static void close_stream(struct stream *stream)
{
	struct switches *self = CONTAINER_OF(stream, struct switches, stream);

	free(self->chunk.head);
	self->chunk = (struct kernel_chunk){ 0 };
	self->parts_read = 0;
}

static int open_stream(struct stream *stream, uint64_t *repairs UNUSED)
{
	close_stream(stream);
	return 0;
}

static void free_stream(struct stream *stream)
{
	struct switches *self = CONTAINER_OF(stream, struct switches, stream);

	close_stream(stream);
	chunk_file_release(self->file);
	free(self->parts.items);
	free(self->threads.items);
	free(self);
}

struct switches *switches_new(struct chunk_file *file)
{
	struct switches *self = MEM_NEW(struct switches);

	self->stream = (struct stream){ .start_ns = TIME_NEVER,
					.open = open_stream,
					.next = next,
					.close = close_stream,
					.free = free_stream };
	self->file = file;
	file->references++;
	return self;
}

void switches_add_chunk(struct switches *switches, struct chunk_place place)
{
	ARRAY_PUSH(switches->parts, (struct part){ place, switches->threads.len });
}

void switches_add_thread(struct switches *switches, struct track *thread)
{
	ARRAY_PUSH(switches->threads, thread);
	switches->parts.items[switches->parts.len - 1].threads++;
}

void switches_count(struct switches *switches, int64_t ts_ns)
{
	switches->stream.start_ns = MIN(switches->stream.start_ns, ts_ns);
	switches->stream.events++;
}

void switches_finish(struct switches *switches)
{
	if (switches->stream.events)
		input_add_stream(switches->file->input, &switches->stream);
	else
		free_stream(&switches->stream);
}
