/* A database is either refused, or read into a trace that every sink can write without harm. */
#include <unistd.h>

#include "base/file.h"
#include "format/format.h"

static int read_bytes(struct trace *trace, struct str bytes)
{
	struct reader *reader = reader_for_bytes(bytes);
	char *path = mem_printf("%s/weft-fuzz-XXXXXX", file_scratch_dir());
	int fd = mkstemp(path);

	if (file_write(fd, bytes.text, bytes.len) < 0)
		abort();
	reader->path = path;
	reader->file_bytes = bytes.len;

	int r = format_sqlite.read(reader, trace_add_input(trace, STR("fuzz")));
	unlink(path);
	close(fd);
	free(path);
	reader_free(reader);
	return r;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct trace *trace = trace_new();
	int r = read_bytes(trace, (struct str){ (const char *)data, size });

	for (const struct format *const *format = format_table; *format && r >= 0; format++) {
		if (!(*format)->new_sink || (*format)->needs_path)
			continue;

		struct writer *writer = writer_for_fd(-1, false);
		struct sink *sink = (*format)->new_sink(writer);

		replay_run(trace, NULL, sink, NULL, NULL);
		sink->free(sink);
		writer_free(writer);
	}
	trace_free(trace);
	return 0;
}
