#include "format/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/relay.h"
#include "base/replacement.h"
#include "base/units.h"

#define SYMLINKS_MAX 40
#define RELAY_FROM_BYTES MIB

/* ISA-L deflates several times faster than zlib's fastest level, to about the same size. */
struct gzip {
	struct isal_zstream stream;
	uint8_t work[ISAL_DEF_LVL1_DEFAULT];
	uint8_t out[WRITER_FLUSH_BYTES];
};

struct output {
	struct writer writer;
	int fd;
	bool owns_fd;
	struct replacement file; /* closed when the output is written in place */
	char *scratch;		 /* the path of a file that stands in for that output */
	uint64_t file_bytes;
	struct gzip *gzip;
	struct relay *relay;
	struct buf packed;
};

static struct output *output_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct output, writer);
}

struct writer *writer_for_fd(int fd, bool gzip)
{
	struct output *output = MEM_NEW(struct output);

	output->fd = fd;
	output->writer.name = "-";
	if (gzip) {
		output->gzip = MEM_NEW(struct gzip);

		struct isal_zstream *stream = &output->gzip->stream;
		isal_deflate_init(stream);
		stream->gzip_flag = IGZIP_GZIP;
		stream->level = 1;
		stream->level_buf = output->gzip->work;
		stream->level_buf_size = sizeof(output->gzip->work);
	}
	return &output->writer;
}

/* The kernel's rule for fs.protected_symlinks, which it cannot apply to a link that is only read.
 */
static bool is_planted(const char *path, const struct stat *link)
{
	char *dir = file_beside(path, ".");
	struct stat folder;
	bool planted =
		link->st_uid != geteuid() &&
		(stat(dir, &folder) < 0 || (folder.st_mode & S_ISVTX && folder.st_mode & S_IWOTH &&
					    folder.st_uid != link->st_uid));

	free(dir);
	return planted;
}

/* Unlike realpath(), this also follows a link to a file that does not exist yet. */
static int follow_links(char **path)
{
	for (int i = 0; i < SYMLINKS_MAX; i++) {
		char link[PATH_MAX + 1] = "";
		struct stat info;
		int fd = open(*path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		bool is_link =
			fd >= 0 && readlinkat(fd, "", link, PATH_MAX) > 0 && !fstat(fd, &info);

		file_close(&fd);
		if (!is_link)
			return 0;
		if (is_planted(*path, &info))
			return -EACCES;

		char *next = file_beside(link[0] == '/' ? "" : *path, link);
		free(*path);
		*path = next;
	}
	return -ELOOP;
}

/* The kernel's events take sudo, and a private file of root's would be of no use to whoever typed
 * that. Only in that user's own folder is the file theirs. They can change where a path leads, so
 * this looks at where the file has landed. */
static void give_to_sudo_caller(const struct replacement *file)
{
	const char *caller = getenv("SUDO_UID");
	struct stat folder, named, own;
	int64_t uid;

	if (geteuid() || !caller || units_parse_count(caller, &uid) || !uid)
		return;

	char *dir = file_beside(file->path, ".");
	int dir_fd = open(dir, O_PATH | O_CLOEXEC);
	if (fstat(dir_fd, &folder) == 0 && folder.st_uid == uid &&
	    fstatat(dir_fd, basename(file->path), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
	    fstat(file->fd, &own) == 0 && own.st_nlink == 1 && own.st_dev == named.st_dev &&
	    own.st_ino == named.st_ino)
		(void)!fchown(file->fd, folder.st_uid, folder.st_gid);
	file_close(&dir_fd);
	free(dir);
}

static int open_path(struct output *output, const char *path)
{
	struct stat info;
	bool exists = stat(path, &info) == 0;

	if (!exists && (errno != ENOENT || !*path))
		return -errno;
	if (exists && !S_ISREG(info.st_mode)) {
		output->owns_fd = true;
		output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
		return output->fd < 0 ? -errno : 0;
	}
	/* A rename would replace a read-only file without asking. */
	if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
		return -errno;

	char *target = mem_printf("%s", path);
	int r = follow_links(&target);
	if (r == 0)
		r = replacement_open(&output->file, AT_FDCWD, target, 0600);
	if (r == 0)
		output->fd = output->file.fd;
	free(target);
	return r;
}

/* The open descriptor that `path` stands for, or -1. */
static int descriptor_named(const char *path)
{
	const struct str prefix = STR("/dev/fd/");
	int64_t fd;

	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (str_starts(str_from(path), prefix) && !units_parse_count(path + prefix.len, &fd))
		return (int)MIN(fd, INT_MAX);
	return -1;
}

int writer_open(struct writer **out, const char *path, bool gzip)
{
	int fd = descriptor_named(path);
	struct writer *writer = writer_for_fd(fd, gzip);
	int r = fd < 0 ? open_path(output_of(writer), path) : 0;

	if (r < 0) {
		writer_free(writer);
		return r;
	}
	writer->name = path;
	*out = writer;
	return 0;
}

bool writer_is_terminal(struct writer *writer)
{
	return isatty(output_of(writer)->fd);
}

static int put(struct output *output, const void *bytes, size_t size)
{
	output->file_bytes += size;
	return file_write(output->fd, bytes, size);
}

static int put_deflated(struct output *output, const char *bytes, size_t size, bool last)
{
	struct gzip *gzip = output->gzip;
	struct isal_zstream *stream = &gzip->stream;
	int r = 0;

	stream->next_in = (uint8_t *)bytes;
	stream->avail_in = size;
	stream->end_of_stream = last;
	while (!r && (last ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0)) {
		stream->next_out = gzip->out;
		stream->avail_out = sizeof(gzip->out);
		r = isal_deflate(stream) != COMP_OK
			    ? -EIO
			    : put(output, gzip->out, sizeof(gzip->out) - stream->avail_out);
	}
	return r;
}

/* It may run on the relay's thread, so it leaves `writer` alone. */
static int consume(void *context, struct str bytes)
{
	struct output *output = context;
	int r = 0;

	if (!output->gzip)
		return put(output, bytes.text, bytes.len);
	for (size_t done = 0; !r && done < bytes.len; done += GIB)
		r = put_deflated(output, bytes.text + done, MIN(bytes.len - done, (size_t)GIB),
				 false);
	return r;
}

static int pack_and_consume(void *context, struct str bytes)
{
	struct output *output = context;

	return consume(output, output->writer.pack(&output->packed, bytes));
}

static void finish_relay(struct output *output)
{
	int r = output->relay ? relay_finish(output->relay) : 0;

	output->relay = NULL;
	if (!output->writer.error)
		output->writer.error = r;
}

/* Compressing a large file, and the kernel's copying it, take as long as making it. */
void writer_flush(struct writer *writer)
{
	struct output *output = output_of(writer);
	struct buf *buf = &writer->buf;
	bool is_large = writer->flushed >= RELAY_FROM_BYTES;
	bool packs = is_large && writer->pack && !writer->is_urgent && !output->gzip;
	int (*step)(void *context, struct str bytes) = packs ? pack_and_consume : consume;

	writer->flushed += buf->len;
	if (!output->relay && is_large && !writer->error)
		output->relay = relay_new(step, output);
	if (!writer->error)
		writer->error =
			output->relay ? relay_give(output->relay, buf) : step(output, buf_str(buf));
	buf->len = 0;
}

static int make_scratch(struct output *output)
{
	if (output->scratch)
		return 0;
	output->scratch = mem_printf("%s/.weft-XXXXXX", file_scratch_dir());

	int fd = mkostemp(output->scratch, O_CLOEXEC), r = fd < 0 ? -errno : 0;
	file_close(&fd);
	return r;
}

const char *writer_path(struct writer *writer)
{
	struct output *output = output_of(writer);
	int r = output->file.path ? replacement_reveal(&output->file) : make_scratch(output);

	if (!writer->error)
		writer->error = r;
	return output->file.path ? output->file.hidden : output->scratch;
}

/* Sends on what a library wrote into the scratch file that stood in for a pipe. */
static void copy_temporary(struct output *output)
{
	struct writer *writer = &output->writer;
	int fd = open(output->scratch, O_RDONLY | O_CLOEXEC);
	ssize_t n = fd < 0 ? -1 : 1;

	while (n > 0 && !writer_done(writer)) {
		n = read(fd, buf_reserve(&writer->buf, WRITER_FLUSH_BYTES), WRITER_FLUSH_BYTES);
		writer->buf.len += MAX(n, 0);
	}
	if (n < 0)
		writer->error = -errno;
	file_close(&fd);
}

static int give_name(struct output *output)
{
	struct stat info;

	if (fstat(output->fd, &info) < 0)
		return -errno;
	output->file_bytes = info.st_size;

	int r = replacement_commit(&output->file);
	if (r == 0)
		give_to_sudo_caller(&output->file);
	return r;
}

int writer_commit(struct writer *writer, uint64_t *file_bytes)
{
	struct output *output = output_of(writer);

	if (output->scratch && !writer->error)
		copy_temporary(output);
	writer_flush(writer);
	finish_relay(output);
	if (output->gzip && !writer->error)
		writer->error = put_deflated(output, "", 0, true);
	if (output->file.path && !writer->error)
		writer->error = give_name(output);
	if (!writer->error && file_bytes)
		*file_bytes = output->file_bytes;
	return writer->error;
}

void writer_abandon(struct writer *writer)
{
	if (!writer)
		return;
	replacement_abandon(&output_of(writer)->file);
	if (output_of(writer)->scratch)
		unlink(output_of(writer)->scratch);
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;

	struct output *output = output_of(writer);
	finish_relay(output);
	writer_abandon(writer);
	if (output->owns_fd)
		file_close(&output->fd);
	buf_free(&writer->buf);
	buf_free(&writer->remark);
	buf_free(&output->packed);
	free(output->gzip);
	replacement_close(&output->file);
	free(output->scratch);
	free(output);
}
