/* Reads the input as a file and as one line. Whatever could be read must be written as strict
 * JSON, and that must read back. */
#include <assert.h>
#include <unistd.h>

#include "base/file.h"
#include "format/chrome/parse.h"
#include "format/format.h"

static int read_bytes(struct trace *trace, struct str bytes)
{
	struct reader *reader = reader_for_bytes(bytes);
	int r = format_json.read(reader, trace_add_input(trace, STR("fuzz")));

	assert(r >= 0 || reader_failure(reader));
	reader_free(reader);
	return r;
}

static void write_json(struct trace *trace, struct buf *out)
{
	int fd = file_scratch(file_scratch_dir());
	struct writer *writer = writer_for_fd(fd, false);
	struct sink *sink = format_json.new_sink(writer);
	uint64_t size = 0;

	if (replay_run(trace, NULL, sink, NULL, NULL) < 0 || writer_commit(writer, &size) < 0 ||
	    file_read_at(fd, buf_reserve(out, size), size, 0) < 0)
		abort();
	out->len = size;
	sink->free(sink);
	writer_free(writer);
	close(fd);
}

static void check_round_trip(struct trace *trace)
{
	struct trace *again = trace_new();
	struct buf json = { 0 };

	write_json(trace, &json);

	cJSON *strict = cJSON_ParseWithLength(json.data, json.len);
	assert(strict);
	assert(read_bytes(again, buf_str(&json)) == 0);
	cJSON_Delete(strict);
	trace_free(again);
	buf_free(&json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct str bytes = { (const char *)data, size };
	struct chrome_parser *parser = chrome_parser_new();
	struct trace *trace = trace_new();

	/* No line may spoil the next. */
	chrome_parse_line(parser, bytes);
	const struct chrome_fields *next = chrome_parse_line(parser, STR("{\"ph\":\"i\"}"));
	assert(next && next->phase == 'i' && !next->args.len);
	chrome_parser_free(parser);

	if (format_json.recognises(bytes) && read_bytes(trace, bytes) == 0)
		check_round_trip(trace);
	trace_free(trace);
	return 0;
}
