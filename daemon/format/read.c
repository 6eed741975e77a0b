/* read.c - tells a file's format from its first bytes, and hands it to that format's reader. */
#include <ctype.h>
#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "format/format.h"
#include "format/scan.h"

enum {
	QUOTED_BYTES = 24,
	SIGNATURE_BYTES = 1024,
};

static bool holds(struct str head, size_t within, struct str text)
{
	return head.len && memmem(head.text, MIN(head.len, within), text.text, text.len);
}

static bool is_report(struct str head)
{
	return str_starts(head, STR("<!DOCTYPE html>")) &&
	       holds(head, SIGNATURE_BYTES, STR("<title>weft report</title>"));
}

static bool is_otlp(struct str head)
{
	return str_starts(head, STR("\n")) &&
	       holds(head, SIGNATURE_BYTES, STR("\n\014service.name\022"));
}

/* Its first line is like "a;b 12". */
static bool is_folded(struct str head)
{
	struct str line = scan_trim_end(scan_field(&head, '\n'));
	size_t len = line.len;

	while (len && isdigit((uint8_t)line.text[len - 1]))
		len--;
	return len && len < line.len && line.text[len - 1] == ' ' && holds(line, len, STR(";"));
}

static int refuse_digest(struct reader *reader, const char *what)
{
	return reader_fail(reader, "it is %s (give the trace that it was made from)", what);
}

static int refuse(struct reader *reader)
{
	struct str start = { reader->data.text, MIN(reader->data.len, QUOTED_BYTES) };
	struct buf names = { 0 };

	if (!start.len)
		return reader_fail(reader, "it is empty (record the trace again)");
	for (const struct format *const *format = format_table; *format; format++) {
		if ((*format)->read)
			buf_printf(&names, "%s%s", names.len ? ", " : "", (*format)->name);
	}

	int r = reader_fail(reader, "it is not a trace: at offset 0 it has '%s' (weft reads %s)",
			    TEXT_SAFE(start), buf_text(&names));
	buf_free(&names);
	return r;
}

static int read_input(struct trace *trace, struct reader *reader)
{
	int r = reader_fill(reader, FORMAT_HEAD_BYTES);
	if (r < 0)
		return r;

	struct str head = { reader->data.text, MIN(reader->data.len, FORMAT_HEAD_BYTES) };
	/* Before the formats, since systrace's reader takes any web page. */
	if (is_report(head))
		return refuse_digest(reader, "a report for a browser, with totals but no timeline");
	for (const struct format *const *format = format_table; *format; format++) {
		if ((*format)->recognises && (*format)->recognises(head))
			return (*format)->read(reader,
					       trace_add_input(trace, str_from(reader->name)));
	}
	if (is_otlp(head))
		return refuse_digest(
			reader, "OTLP for a collector, with too little of a timeline to read back");
	if (is_folded(head))
		return refuse_digest(
			reader, "folded stacks for a flame graph, with totals but no timeline");
	return refuse(reader);
}

int format_read(struct trace *trace, const char *path, struct progress *progress)
{
	struct reader *reader;

	int r = reader_open(&reader, path, progress);
	if (r < 0) {
		log_error("cannot open %s: %s (give the path of a trace file)", path, strerror(-r));
		return r;
	}

	size_t notes = trace->notes.len;
	r = read_input(trace, reader);
	if (r < 0 && reader_failure(reader))
		log_error("cannot read %s: %s", reader->name, reader_failure(reader));
	else if (r == -ENOSPC || r == -EDQUOT)
		log_error("cannot sort %s: %s (set TMPDIR to a folder with more room)",
			  reader->name, strerror(-r));
	else if (r < 0)
		log_error("cannot read %s: %s", reader->name, strerror(-r));
	else if (reader->cut_short && trace->notes.len == notes)
		trace_note(trace, "%s is cut short; all that it holds was read", reader->name);
	reader_free(reader);
	return r;
}
