/* parser.c - the two passes over trace text, and the account of what was left out. */
#include "format/systrace/parser.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "format/scan.h"

enum {
	SPOOL_BLOCK_BYTES = 256 * 1024,
	TALLIES_MAX = 64,
	TALLIES_TOLD = 8,
};

/* A line in the spool: this, then its three strings. */
struct spooled {
	int64_t ts_ns;
	int32_t tid, tgid, cpu;
	uint32_t comm_len, event_len, payload_len;
};

struct systrace_parser *systrace_parser_new(struct input *input)
{
	struct systrace_parser *parser = MEM_NEW(struct systrace_parser);

	parser->input = input;
	parser->spool_fd = -1;
	return parser;
}

void systrace_parser_free(struct systrace_parser *parser)
{
	if (!parser)
		return;
	tasks_free(parser);
	map_free(&parser->memories);
	free(parser->skipped.items);
	cJSON_Delete(parser->summary);
	buf_free(&parser->spool);
	file_close(&parser->spool_fd);
	free(parser->spooled_sizes.items);
	buf_free(&parser->args);
	buf_free(&parser->label);
	for (size_t i = 0; i < COUNT_OF(parser->scratch); i++)
		buf_free(&parser->scratch[i]);
	free(parser);
}

static void read_comment(struct systrace_parser *parser, struct str s)
{
	struct input *input = parser->input;
	uint64_t kept, written;
	int32_t pid, tid;

	if (str_equal(s, STR(LINE_ESCAPES))) {
		parser->has_escapes = true;
	} else if (scan_word(&s, STR(LINE_PROCESS))) {
		if (scan_id(&s, &pid) && scan_word(&s, STR(" ")))
			input_process(input, pid)->name =
				trace_keep(input->trace, parser_text(parser, 0, s));
	} else if (scan_word(&s, STR(LINE_THREAD))) {
		if (scan_id(&s, &pid) && scan_word(&s, STR(" ")) && scan_id(&s, &tid))
			tasks_place(tasks_get(parser, tid), pid, EVIDENCE_COLUMN, false);
	} else if (scan_word(&s, STR(LINE_SUMMARY))) {
		cJSON_Delete(parser->summary);
		parser->summary = cJSON_ParseWithLength(s.text, s.len);
	} else if (scan_word(&s, STR("# entries-in-buffer/entries-written: "))) {
		if (scan_unsigned(&s, INT64_MAX, &kept) && scan_word(&s, STR("/")) &&
		    scan_unsigned(&s, INT64_MAX, &written) && written > kept)
			input->counts.overwritten += written - kept;
	}
}

/* The kernel's "CPU:2 [LOST 7 EVENTS]", or what the capture tools print before the trace. */
static bool read_remark(struct systrace_parser *parser, struct str s)
{
	uint64_t lost;

	if (scan_word(&s, STR("CPU:")) && scan_past(&s, STR(" [LOST ")) &&
	    scan_unsigned(&s, INT64_MAX, &lost)) {
		parser->input->counts.lost += lost;
		return true;
	}
	return str_equal(s, STR("TRACE:")) || str_starts(s, STR("capturing trace"));
}

/* Returns the line's own thread, with all that the line tells about it. */
static struct task *learn_task(struct systrace_parser *parser, const struct line *line, bool follow)
{
	struct task *task = tasks_get(parser, line->tid);
	struct str s;
	int32_t pid;

	tasks_place(task, line->tgid, EVIDENCE_COLUMN, follow);
	if (line_marker(line, &s) && s.len > 2 && s.text[1] == '|') {
		char letter = *scan_take(&s, 2).text;

		if (scan_id(&s, &pid))
			tasks_place(task, pid,
				    letter == 'B' || letter == 'E' ? EVIDENCE_SPAN : EVIDENCE_HINT,
				    follow);
	}
	return task;
}

static int spool(struct systrace_parser *parser, const struct line *line)
{
	struct spooled head = { line->ts_ns,	line->tid,	 line->tgid,	   line->cpu,
				line->comm.len, line->event.len, line->payload.len };

	buf_add(&parser->spool, &head, sizeof(head));
	buf_add(&parser->spool, line->comm.text, head.comm_len);
	buf_add(&parser->spool, line->event.text, head.event_len);
	buf_add(&parser->spool, line->payload.text, head.payload_len);
	if (parser->spool.len < SPOOL_BLOCK_BYTES)
		return 0;
	if (parser->spool_fd < 0) {
		int fd = file_scratch(file_scratch_dir());
		if (fd < 0)
			return fd;
		parser->spool_fd = fd;
	}

	size_t size = parser->spool.len;
	parser->spool.len = 0;
	ARRAY_PUSH(parser->spooled_sizes, size);
	return file_write(parser->spool_fd, parser->spool.data, size);
}

static int survey_line(struct systrace_parser *parser, struct str text)
{
	struct line line;

	if (!text.len)
		return 0;
	if (text.text[0] == '#') {
		read_comment(parser, text);
		return 0;
	}
	if (!line_parse(text, &line)) {
		if (!read_remark(parser, text) && !parser->other_lines++)
			parser->first_other_line = parser->line_number;
		return 0;
	}
	parser->event_lines++;
	parser->has_waking |= str_equal(line.event, STR("sched_waking"));
	learn_task(parser, &line, false);
	return spool(parser, &line);
}

int systrace_parser_feed(struct systrace_parser *parser, struct str lines)
{
	int r = 0;

	while (lines.len && r >= 0) {
		parser->line_number++;
		r = survey_line(parser, scan_trim_end(scan_field(&lines, '\n')));
	}
	return r;
}

static void tally(struct systrace_parser *parser, struct str name)
{
	size_t i = 0;

	while (i < parser->skipped.len && !str_equal(parser->skipped.items[i].name, name))
		i++;
	if (i >= TALLIES_MAX) {
		i = TALLIES_MAX;
		name = STR("others");
	}
	if (i == parser->skipped.len)
		ARRAY_PUSH(parser->skipped,
			   (struct tally){ trace_keep(parser->input->trace, name) });
	parser->skipped.items[i].lines++;
}

static int import_line(struct systrace_parser *parser, const struct line *line)
{
	struct task *task = learn_task(parser, line, true);
	struct str payload;

	tasks_name(parser, task, line->comm);

	int fate = line_marker(line, &payload) ? import_marker(parser, line, task, payload)
					       : import_kernel(parser, line, task);
	if (fate == LINE_SKIPPED)
		tally(parser, line->event);
	parser->input->repairs[REPAIR_MALFORMED] += fate == LINE_MALFORMED;
	return MIN(fate, 0);
}

static int import_block(struct systrace_parser *parser, struct str block)
{
	struct spooled head;
	int r = 0;

	while (block.len && r >= 0) {
		memcpy(&head, scan_take(&block, sizeof(head)).text, sizeof(head));

		struct line line = {
			.tid = head.tid, .tgid = head.tgid, .cpu = head.cpu, .ts_ns = head.ts_ns
		};
		line.comm = scan_take(&block, head.comm_len);
		line.event = scan_take(&block, head.event_len);
		line.payload = scan_take(&block, head.payload_len);
		r = import_line(parser, &line);
	}
	return r;
}

static int import_spool(struct systrace_parser *parser)
{
	struct buf block = { 0 };
	off_t offset = 0;
	int r = 0;

	for (size_t i = 0; i < parser->spooled_sizes.len && r >= 0; i++) {
		size_t size = parser->spooled_sizes.items[i];

		r = file_read_at(parser->spool_fd, buf_reserve(&block, size), size, offset);
		if (r >= 0)
			r = import_block(parser, (struct str){ block.data, size });
		offset += (off_t)size;
	}
	buf_free(&block);
	return r < 0 ? r : import_block(parser, buf_str(&parser->spool));
}

static int most_lines_first(const void *a, const void *b)
{
	const struct tally *x = a, *y = b;

	return x->lines != y->lines ? (x->lines < y->lines) - (x->lines > y->lines)
				    : strcmp(x->name.text, y->name.text);
}

static void note_skipped(struct systrace_parser *parser)
{
	struct tally *tallies = parser->skipped.items;
	struct buf list = { 0 };
	uint64_t total = 0;

	qsort(tallies, parser->skipped.len, sizeof(*tallies), most_lines_first);
	for (size_t i = 0; i < parser->skipped.len; i++) {
		total += tallies[i].lines;
		if (i < TALLIES_TOLD)
			buf_printf(&list, "%s%s %s", i ? ", " : "", TEXT_SAFE(tallies[i].name),
				   units_count(tallies[i].lines).text);
	}
	trace_note(parser->input->trace,
		   "%.*s: left out %s line%s that weft has no event for: %s%s",
		   STR_FORMAT(parser->input->name), units_count(total).text, total == 1 ? "" : "s",
		   buf_text(&list), parser->skipped.len > TALLIES_TOLD ? ", ..." : "");
	buf_free(&list);
}

int systrace_parser_finish(struct systrace_parser *parser)
{
	struct input *input = parser->input;

	tasks_adopt(parser);

	int r = import_spool(parser);
	if (r < 0)
		return r;
	tasks_finish(parser);
	if (parser->summary)
		input_restore_summary(input, parser->summary);
	if (parser->skipped.len)
		note_skipped(parser);
	if (parser->other_lines)
		trace_note(input->trace,
			   "%.*s: left out %s line%s not trace text, the first at line %" PRIu64,
			   STR_FORMAT(input->name), units_count(parser->other_lines).text,
			   parser->other_lines == 1 ? " that is" : "s that are",
			   parser->first_other_line);
	return 0;
}
