/* file.c - finds the trace text in a file: all of it, or the trace-data scripts of a page. */
#include "format/systrace/file.h"

#include <inttypes.h>
#include <strings.h>

#include "base/units.h"
#include "format/scan.h"
#include "format/systrace/parser.h"

#define LINE_BYTES_MAX ((size_t)(64 * MIB))

enum {
	PREAMBLE_LINES_MAX = 16
};

struct file {
	struct reader *reader;
	struct systrace_parser *parser;
	bool is_page, in_trace;
};

static bool is_page(struct str head)
{
	while (head.len && head.text[0] && strchr(" \t\r\n", head.text[0]))
		scan_take(&head, 1);
	return head.len > 14 && (!strncasecmp(head.text, "<!doctype html", 14) ||
				 !strncasecmp(head.text, "<html", 5));
}

/* Other formats may hold trace text in a string, but never after only plain, short lines. */
static bool is_preamble(struct str text)
{
	for (size_t i = 0; i < text.len; i++)
		if (((uint8_t)text.text[i] < ' ' && text.text[i] != '\t') || text.text[i] == '{')
			return false;
	return true;
}

static bool recognises(struct str head)
{
	struct line line;

	if (is_page(head))
		return true;
	for (size_t seen = 0; head.len && seen < PREAMBLE_LINES_MAX;) {
		struct str text = scan_trim_end(scan_field(&head, '\n'));

		if (str_starts(text, STR("# tracer")) || str_starts(text, STR("# TRACE")) ||
		    str_equal(text, STR("TRACE:")))
			return true;
		if (line_parse(text, &line))
			return is_preamble(line.comm);
		if (!is_preamble(text))
			return false;
		seen += text.len && text.text[0] != '#';
	}
	return false;
}

/* `text` includes its line end. */
static int take_page_line(struct file *file, struct str text)
{
	struct str rest = text;

	if (!file->in_trace) {
		file->in_trace = scan_past(&rest, STR("<script class=\"trace-data\"")) &&
				 scan_past(&rest, STR(">"));
		text = file->in_trace ? rest : STR("");
	}
	if (file->in_trace && scan_past(&rest, STR("</script>"))) {
		text.len -= rest.len + strlen("</script>");
		file->in_trace = false;
	}
	file->parser->line_number += !text.len;
	return systrace_parser_feed(file->parser, text);
}

static int take_lines(struct file *file, struct str lines)
{
	int r = 0;

	if (!file->is_page)
		return systrace_parser_feed(file->parser, lines);
	while (lines.len && r >= 0) {
		struct str text = lines;

		scan_field(&lines, '\n');
		text.len -= lines.len;
		r = take_page_line(file, text);
	}
	return r;
}

/* weft's own files end with their summary. */
static bool lacks_summary(const struct systrace_parser *parser)
{
	return parser->has_escapes && !parser->summary;
}

/* An editor may have dropped the last line end, so that line counts unless the file is known to
 * be cut: a number that lost its last digits would be a wrong one. */
static int take_last_line(struct file *file)
{
	struct systrace_parser *parser = file->parser;
	struct reader *reader = file->reader;
	struct str text = scan_trim_end(reader->data);

	/* All of it would pass for the comment that it starts with. */
	if (!parser->line_number && text.len && memchr(text.text, '\r', text.len))
		return reader_fail(reader,
				   "its lines end in CR alone (mend it with tr '\\r' '\\n')");

	uint64_t lines = parser->event_lines + parser->other_lines;
	bool is_cut = reader->cut_short ||
		      (lacks_summary(parser) && !str_starts(reader->data, STR(LINE_SUMMARY)));
	int r = is_cut ? 0 : take_lines(file, reader->data);

	if (is_cut || file->in_trace || lacks_summary(parser))
		trace_note(parser->input->trace, "%s is cut short; all its whole lines were read",
			   reader->name);
	else if (!file->is_page && parser->event_lines + parser->other_lines > lines)
		trace_note(parser->input->trace,
			   "%s may be cut short: its last line has no end, and was read as it is",
			   reader->name);
	return r;
}

static int read_lines(struct file *file)
{
	struct reader *reader = file->reader;

	for (size_t searched = 0;; searched = reader->data.len) {
		int r = reader_fill(reader, searched + 1);
		if (r <= 0)
			return r < 0 ? r : take_last_line(file);

		const char *end =
			memrchr(reader->data.text + searched, '\n', reader->data.len - searched);
		if (end) {
			struct str lines = { reader->data.text, end + 1 - reader->data.text };

			r = take_lines(file, lines);
			if (r < 0)
				return r;
			reader_skip(reader, lines.len);
		} else if (reader->data.len > LINE_BYTES_MAX) {
			return reader_fail(reader, "line %" PRIu64 " is longer than %s (remove it)",
					   file->parser->line_number + 1,
					   units_size(LINE_BYTES_MAX).text);
		}
	}
}

static int check_found(const struct file *file)
{
	const struct systrace_parser *parser = file->parser;

	if (parser->event_lines)
		return 0;
	if (file->is_page)
		return reader_fail(file->reader, "this page holds no trace text (give the trace "
						 "that it was made from)");
	if (!parser->other_lines)
		return 0;
	return reader_fail(file->reader,
			   "line %" PRIu64 " is not trace text, and no line after it is (capture "
			   "as uncompressed text, with a clock in seconds)",
			   parser->first_other_line);
}

static int read_file(struct reader *reader, struct input *input)
{
	struct file file = { reader, systrace_parser_new(input), is_page(reader->data) };

	int r = read_lines(&file);
	if (r >= 0)
		r = check_found(&file);
	if (r >= 0)
		r = systrace_parser_finish(file.parser);
	systrace_parser_free(file.parser);
	return r;
}

const struct format format_systrace = {
	.name = "systrace",
	.extensions = "txt systrace ftrace atrace hitrace",
	.viewer = "open it in SmartPerf or at https://ui.perfetto.dev",
	.new_sink = systrace_new_sink,
	.recognises = recognises,
	.read = read_file,
};
