/* Any text is refused or read, and what weft then writes of it has no line that it cannot read. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "format/format.h"

static int read_text(struct trace *trace, struct str text)
{
	struct reader *reader = reader_for_bytes(text);

	format_systrace.recognises(text);

	int r = format_systrace.read(reader, trace_add_input(trace, STR("text")));
	reader_free(reader);
	return r;
}

static void write_text(struct trace *trace, struct buf *text)
{
	int fd = memfd_create("text", 0);
	struct writer *writer = writer_for_fd(fd, false);
	struct sink *sink = format_systrace.new_sink(writer);
	uint64_t size;

	if (replay_run(trace, NULL, sink, NULL, NULL) < 0 || writer_commit(writer, &size) < 0 ||
	    file_read_at(fd, buf_reserve(text, size), size, 0) < 0)
		abort();
	text->len = size;
	sink->free(sink);
	writer_free(writer);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct trace *trace = trace_new(), *again = trace_new();
	struct buf text = { 0 };

	if (read_text(trace, (struct str){ (const char *)data, size }) >= 0) {
		write_text(trace, &text);

		int r = read_text(again, buf_str(&text));
		assert(r >= 0 &&
		       again->notes.len <= trace->notes.len); /* the old ones carry over */
	}
	buf_free(&text);
	trace_free(trace);
	trace_free(again);
	return 0;
}
