/* Whatever can be read as Perfetto protobuf must be written by every sink without harm, and as
 * protobuf must read back with nothing malformed. */
#include <assert.h>

#include "format/format.h"

static struct trace *read_bytes(struct str bytes)
{
	struct trace *trace = trace_new();
	struct reader *reader = reader_for_bytes(bytes);

	if (format_perfetto.read(reader, trace_add_input(trace, STR("fuzz"))) < 0)
		abort();
	reader_free(reader);
	return trace;
}

static void check_copy(const struct trace *original, struct str bytes)
{
	struct trace *copy = read_bytes(bytes);

	assert(format_perfetto.recognises(bytes));
	assert(copy->inputs.items[0]->repairs[REPAIR_MALFORMED] <=
	       original->inputs.items[0]->repairs[REPAIR_MALFORMED]);
	trace_free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct str bytes = { (const char *)data, size };
	struct trace *trace = read_bytes(bytes);

	format_perfetto.recognises(bytes);
	for (const struct format *const *format = format_table; *format; format++) {
		if (!(*format)->new_sink || (*format)->needs_path)
			continue;

		/* With no descriptor, the output stays in the buffer or fails when that is full. */
		struct writer *writer = writer_for_fd(-1, false);
		struct sink *sink = (*format)->new_sink(writer);
		if (replay_run(trace, NULL, sink, NULL, NULL) == 0 && *format == &format_perfetto)
			check_copy(trace, buf_str(&writer->buf));
		sink->free(sink);
		writer_free(writer);
	}
	trace_free(trace);
	return 0;
}
