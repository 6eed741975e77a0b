#include "trace/store/snapshot_file.h"

#include "base/file.h"
#include "trace/store/pending.h"

static void write_at_end(struct snapshot_file *file, const void *bytes, size_t size)
{
	if (!file->error)
		file->error = file_write_at(file->fd, bytes, size, file->size - (off_t)size);
}

static void flush(struct snapshot_file *file)
{
	write_at_end(file, file->waiting, file->waiting_len);
	file->waiting_len = 0;
}

/* Counts `size` more bytes. Returns where to put them, or NULL if they are to go into the file. */
static char *extend(struct snapshot_file *file, size_t size)
{
	bool is_small = size <= sizeof(file->waiting) / 4;

	if (!is_small || file->waiting_len + size > sizeof(file->waiting))
		flush(file);
	file->size += (off_t)size;
	if (!is_small)
		return NULL;
	file->waiting_len += size;
	return file->waiting + file->waiting_len - size;
}

static void put_bytes(struct snapshot_file *file, const void *bytes, size_t size)
{
	char *room = extend(file, size);

	if (!room)
		write_at_end(file, bytes, size);
	else if (size)
		memcpy(room, bytes, size);
}

void snapshot_file_put(struct snapshot_file *file, const struct stored *head, const void *body)
{
	put_bytes(file, head, stored_head_size(head->kind));
	put_bytes(file, body, body ? stored_size(head) : 0);
}

void snapshot_file_copy(struct snapshot_file *file, const struct stored *head, struct pages *pages,
			const struct extent *extent)
{
	/* A head that is the item's own goes in one write with its body. */
	size_t own = extent->head == head ? 0 : stored_head_size(head->kind);
	size_t rest = stored_head_size(head->kind) + stored_size(head) - own;

	put_bytes(file, head, own);

	struct place to = { .memory = extend(file, rest), .fd = file->fd };
	to.offset = to.memory ? 0 : file->size - (off_t)rest;
	if (!file->error)
		file->error = pages_copy_out(pages, extent, own, rest, to);
}

bool snapshot_file_put_pending(struct snapshot_file *file, const struct pending *pending,
			       uint64_t pin)
{
	struct buf remnants = { 0 };

	pending_write(pending, pin, &remnants);
	put_bytes(file, remnants.data, remnants.len);

	bool has_some = remnants.len;
	buf_free(&remnants);
	return has_some;
}

int snapshot_file_end(struct snapshot_file *file, uint64_t lost, const struct clock_table *clock,
		      int64_t end_ns)
{
	struct stored window = { .kind = STORED_WINDOW,
				 .size = clock->len * sizeof(*clock->points),
				 .window = { STORED_VERSION, end_ns } };

	if (lost)
		snapshot_file_put(file, &(struct stored){ STORED_USER, .user.lost = lost }, NULL);
	snapshot_file_put(file, &window, clock->points);
	flush(file);
	return file->error;
}
