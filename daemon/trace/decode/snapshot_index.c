#include "trace/decode/snapshot_index.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_chunks(const void *left, const void *right)
{
	const struct indexed_chunk *a = left, *b = right;

	if (a->source != b->source)
		return ORDER(a->source, b->source);
	if (a->thread != b->thread)
		return ORDER(a->thread, b->thread);
	return a->sequence != b->sequence ? ORDER(a->sequence, b->sequence)
					  : ORDER(a->place.offset, b->place.offset);
}

static int compare_processes(const void *left, const void *right)
{
	const struct indexed_process *a = left, *b = right;

	return a->source != b->source ? ORDER(a->source, b->source)
				      : ORDER(a->names.offset, b->names.offset);
}

static int compare_opens(const void *left, const void *right)
{
	const struct indexed_open *a = left, *b = right;

	return ORDER(a->source, b->source);
}

static int read_window(struct snapshot_index *index, int fd, const struct stored *head,
		       struct chunk_place body, struct clock_table *clock)
{
	if (head->window.version != STORED_VERSION || body.size < sizeof(*clock->points) ||
	    body.size > sizeof(clock->points))
		return -EBADMSG;
	index->end_ns = MAX(0, MIN(head->window.end_ns, TIME_LIMIT));
	if (!clock)
		return 0;
	clock->len = body.size / sizeof(*clock->points);

	int r = file_read_at(fd, clock->points, body.size, body.offset);
	return r < 0 || clock_is_sound(clock) ? r : -EBADMSG;
}

static void add(struct snapshot_index *index, const struct stored *head, off_t offset,
		struct chunk_place body)
{
	if (head->kind == STORED_CHUNK)
		ARRAY_PUSH(index->chunks, (struct indexed_chunk){ { offset, body.size },
								  head->chunk.wire.thread,
								  head->source,
								  head->chunk.wire.sequence });
	else if (head->kind == STORED_PROCESS)
		ARRAY_PUSH(index->processes,
			   (struct indexed_process){ head->source, head->process, body });
	else if (head->kind == STORED_HITS && index->processes.len)
		index->processes.items[index->processes.len - 1].hits = body;
	else if (head->kind == STORED_OPEN)
		ARRAY_PUSH(index->opens, (struct indexed_open){ head->source, body });
	else
		counts_add(&index->gone, stored_counts(head));
}

int snapshot_index_read(struct snapshot_index *index, int fd, struct clock_table *clock)
{
	struct stored head;
	struct chunk_place body;

	for (off_t offset = 0;; offset = body.offset + body.size) {
		ssize_t len = pread(fd, memset(&head, 0, sizeof(head)), sizeof(head), offset);

		if (len < 0)
			return -errno;
		if (!head.kind || head.kind >= STORED_KINDS ||
		    (size_t)len < stored_head_size(head.kind) ||
		    stored_size(&head) > (head.kind == STORED_CHUNK
						  ? WIRE_CHUNK_SIZE
						  : wire_layout(WIRE_POOL_MAX).names_size))
			return -EBADMSG;
		body = (struct chunk_place){ offset + (off_t)stored_head_size(head.kind),
					     stored_size(&head) };
		if (head.kind == STORED_WINDOW)
			break;
		add(index, &head, offset, body);
	}
	if (index->chunks.len)
		qsort(index->chunks.items, index->chunks.len, sizeof(*index->chunks.items),
		      compare_chunks);
	if (index->processes.len)
		qsort(index->processes.items, index->processes.len, sizeof(*index->processes.items),
		      compare_processes);
	if (index->opens.len)
		qsort(index->opens.items, index->opens.len, sizeof(*index->opens.items),
		      compare_opens);
	return read_window(index, fd, &head, body, clock);
}

void snapshot_index_free(struct snapshot_index *index)
{
	free(index->chunks.items);
	free(index->processes.items);
	free(index->opens.items);
}

int snapshot_read_names(int fd, const struct indexed_process *process, struct names *names)
{
	char *bytes = mem_zero(process->names.size);
	int r = file_read_at(fd, bytes, process->names.size, process->names.offset);

	names_parse(names, bytes, r < 0 ? 0 : process->names.size);
	return r;
}

int snapshot_read_open(const struct snapshot_index *index, const struct indexed_process *process,
		       struct chunk_pool *pool)
{
	const struct indexed_open *open =
		index->opens.len
			? bsearch(&(struct indexed_open){ process->source }, index->opens.items,
				  index->opens.len, sizeof(*open), compare_opens)
			: NULL;

	if (!open)
		return 0;

	struct stored_spot *spots = mem_zero(open->spots.size);
	int r = file_read_at(pool->file->fd, spots, open->spots.size, open->spots.offset);

	for (size_t i = 0; i < open->spots.size / sizeof(*spots); i++)
		map_put(&pool->still_open, spots[i].sequence, spots[i].at, pool);
	free(spots);
	pool->doubtful_ns = process->head.evicted_ns;
	pool->file->input->doubtful_ns = MAX(pool->file->input->doubtful_ns, pool->doubtful_ns);
	return r;
}
