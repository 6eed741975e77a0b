#include "format/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/file.h"
#include "trace/replay/replay.h"

enum {
	BLOCK_BYTES = 256 * 1024,
	GZIP_OR_ZLIB = MAX_WBITS + 32, /* zlib's way to ask for either header */
};

struct source {
	struct reader reader;
	int fd;
	bool ended;
	int error;
	struct buf window; /* `reader.data` is its tail */
	uint64_t file_read;
	struct progress *progress;
	char *failure;

	bool compressed;
	bool between_members;
	z_stream zlib;
	struct buf packed;
};

static struct source *source_of(const struct reader *reader)
{
	return CONTAINER_OF(reader, struct source, reader);
}

int reader_report(struct reader *reader, double done)
{
	struct progress *progress = source_of(reader)->progress;

	return progress ? progress->report(progress, MAX(0, MIN(done, 1))) : 0;
}

/* Appends one read to `out`. Returns its size, 0 at the end, or -errno. */
static int read_block(struct source *source, struct buf *out)
{
	char *room = buf_reserve(out, BLOCK_BYTES);
	ssize_t size = TEMP_FAILURE_RETRY(read(source->fd, room, BLOCK_BYTES));

	if (size < 0)
		return -errno;
	out->len += size;
	source->file_read += size;

	double whole = (double)source->reader.file_bytes;
	int r = reader_report(&source->reader, whole ? (double)source->file_read / whole : 0);
	return r < 0 ? r : (int)size;
}

static int refill_packed(struct source *source)
{
	source->packed.len = 0;

	int r = read_block(source, &source->packed);
	source->zlib.next_in = (const Bytef *)source->packed.data;
	source->zlib.avail_in = source->packed.len;
	return r;
}

/* Appends to the window. Returns how much, 0 at the end, or -errno. */
static int inflate_block(struct source *source)
{
	z_stream *zlib = &source->zlib;

	zlib->next_out = (Bytef *)buf_reserve(&source->window, BLOCK_BYTES);
	zlib->avail_out = BLOCK_BYTES;
	while (zlib->avail_out == BLOCK_BYTES) {
		/* Like gzip, take zeros after a member as padding. */
		for (; source->between_members && zlib->avail_in && !*zlib->next_in;
		     zlib->avail_in--)
			zlib->next_in++;
		source->between_members &= !zlib->avail_in;

		int status = inflate(zlib, Z_NO_FLUSH);
		if (status == Z_STREAM_END) {
			inflateReset(zlib);
			source->between_members = true;
		} else if (status == Z_BUF_ERROR) {
			int r = refill_packed(source);

			source->reader.cut_short = !r && !source->between_members;
			if (r <= 0)
				return r;
		} else if (status != Z_OK) {
			return reader_fail(&source->reader,
					   "the compressed data is damaged near byte %llu: %s",
					   (unsigned long long)(source->file_read - zlib->avail_in),
					   zlib->msg ? zlib->msg : zError(status));
		}
	}
	source->window.len += BLOCK_BYTES - zlib->avail_out;
	return (int)(BLOCK_BYTES - zlib->avail_out);
}

int reader_fill(struct reader *reader, size_t size)
{
	struct source *source = source_of(reader);
	struct buf *window = &source->window;

	while (reader->data.len < size && !source->ended) {
		if (reader->data.len && reader->data.text != window->data)
			memmove(window->data, reader->data.text, reader->data.len);
		window->len = reader->data.len;

		int r = source->compressed ? inflate_block(source) : read_block(source, window);
		reader->data = buf_str(window);
		source->ended = r <= 0;
		source->error = MIN(r, 0);
	}
	return reader->data.len >= size ? 1 : source->error;
}

static bool is_compressed(struct str head)
{
	return str_starts(head, STR("\x1f\x8b")) || str_starts(head, STR("\x78\x01")) ||
	       str_starts(head, STR("\x78\x5e")) || str_starts(head, STR("\x78\x9c")) ||
	       str_starts(head, STR("\x78\xda"));
}

/* What was read so far turns out to be the start of the compressed stream. */
static int start_inflating(struct source *source)
{
	source->packed = source->window;
	source->window = (struct buf){ 0 };
	source->reader.data = (struct str){ 0 };
	source->zlib.next_in = (const Bytef *)source->packed.data;
	source->zlib.avail_in = source->packed.len;
	source->reader.path = NULL;
	source->compressed = true;
	return inflateInit2(&source->zlib, GZIP_OR_ZLIB) == Z_OK ? 0 : -ENOMEM;
}

static void skip_byte_order_mark(struct reader *reader)
{
	struct str mark = STR("\xef\xbb\xbf");

	/* An error sticks, so the format's own first read reports it. */
	if (reader_fill(reader, mark.len) > 0 && str_starts(reader->data, mark))
		reader_skip(reader, mark.len);
}

static int start(struct source *source, const char *path)
{
	struct stat status;

	source->fd = strcmp(path, "-") != 0 ? open(path, O_RDONLY | O_CLOEXEC)
					    : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	if (source->fd < 0 || fstat(source->fd, &status) < 0)
		return -errno;
	if (S_ISREG(status.st_mode)) {
		source->reader.file_bytes = status.st_size;
		source->reader.path = strcmp(path, "-") != 0 ? path : "/dev/stdin";
	}

	int r = reader_fill(&source->reader, 2);
	return r > 0 && is_compressed(source->reader.data) ? start_inflating(source) : r;
}

int reader_open(struct reader **out, const char *path, struct progress *progress)
{
	struct source *source = MEM_NEW(struct source);

	source->reader.name = strcmp(path, "-") != 0 ? path : "standard input";
	source->progress = progress;

	int r = start(source, path);
	if (r < 0) {
		reader_free(&source->reader);
		return r;
	}
	skip_byte_order_mark(&source->reader);
	*out = &source->reader;
	return 0;
}

struct reader *reader_for_bytes(struct str bytes)
{
	struct source *source = MEM_NEW(struct source);

	*source = (struct source){ .reader = { .data = bytes, .name = "memory" },
				   .fd = -1,
				   .ended = true };
	skip_byte_order_mark(&source->reader);
	return &source->reader;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;

	struct source *source = source_of(reader);
	if (source->compressed)
		inflateEnd(&source->zlib);
	file_close(&source->fd);
	buf_free(&source->window);
	buf_free(&source->packed);
	free(source->failure);
	free(source);
}

int reader_fail(struct reader *reader, const char *format, ...)
{
	struct source *source = source_of(reader);
	char cause[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	/* The first failure is the cause of any later one. */
	if (!source->failure)
		source->failure = mem_copy(cause, strlen(cause));
	return -EBADMSG;
}

const char *reader_failure(const struct reader *reader)
{
	return source_of(reader)->failure;
}
