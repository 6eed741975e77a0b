/* report.c - `weft report`: statistics per span name, as text, JSON or one HTML page. */
#include "cli/inspect/report.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/common/load.h"
#include "format/writer.h"

enum {
	SLOWEST_ROWS = 10,
	TEXT_ROWS = 30,
	HTML_ROWS = 500
};

static bool as_json, as_html;
static const char *output;
static int64_t top = -1;

static void list_caveats(struct report *report)
{
	const struct replay *replay = &report->stats.replay;

	if (replay->counts.lost)
		ARRAY_PUSH(report->caveats,
			   "Lost events are missing from the figures, and their "
			   "time counts as the self time of the spans around them.");
	if (replay->counts.overwritten)
		ARRAY_PUSH(
			report->caveats,
			"The time of overwritten spans counts as the self time of the spans around them.");
	if (replay->start_ns < replay->from_ns)
		ARRAY_PUSH(
			report->caveats,
			"Spans that began before the window have their whole duration, but self time only within it.");
	if (replay->repairs[REPAIR_STRAY_END])
		ARRAY_PUSH(report->caveats, "Spans whose begin is missing are not counted.");
	if (replay->repairs[REPAIR_TOO_DEEP])
		ARRAY_PUSH(report->caveats, "Spans that are nested too deep are not counted.");
}

static size_t rows_to_show(void)
{
	if (top >= 0)
		return top ? (size_t)top : SIZE_MAX;
	return as_json ? SIZE_MAX : as_html ? HTML_ROWS : TEXT_ROWS;
}

static int save(const char *text, size_t size)
{
	struct writer *writer = NULL;
	uint64_t bytes;

	int r = writer_open(&writer, output, false);
	if (r >= 0) {
		buf_add(&writer->buf, text, size);
		r = writer_commit(writer, &bytes);
	}
	writer_free(writer);
	if (r < 0)
		log_error("cannot write %s: %s (name another file with -o)", output, strerror(-r));
	else if (strcmp(output, "-") != 0)
		log_info("wrote %s (open it in a browser)", output);
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

static int write_html(struct report *report)
{
	char *text;
	size_t size;
	FILE *page = open_memstream(&text, &size);

	if (!page)
		return answer_status(-errno);

	int status = answer_status(report_write_html(report, page));
	if (fclose(page) != 0)
		status = answer_status(-errno);
	if (!status)
		status = save(text, size);
	free(text);
	return status;
}

static int print(struct report *report)
{
	struct answer_json json = { stdout };

	list_caveats(report);
	if (as_html)
		return write_html(report);
	if (as_json) {
		report_add_json(report, &json);
		answer_json_end(&json);
	} else {
		report_print_text(report);
	}
	return EXIT_DONE;
}

static bool is_html_name(const char *path)
{
	const char *dot = strrchr(path, '.');

	return dot && !strcasecmp(dot, ".html");
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static int settle_output(int count, char **paths)
{
	as_html |= output && is_html_name(output);
	if (as_html ? as_json : output != NULL) {
		log_error("%s", as_html ? "--json and --html exclude each other (choose one)"
					: "-o is for --html (redirect text and JSON with >)");
		return EXIT_USAGE;
	}
	if (as_html && !output)
		output = isatty(STDOUT_FILENO) ? "weft-report.html" : "-";
	for (int i = 0; as_html && i < count; i++) {
		if (is_same_file(paths[i], output)) {
			log_error("%s is also an input (name another file with -o)", output);
			return EXIT_USAGE;
		}
		if (is_html_name(paths[i]) && access(paths[i], F_OK) != 0) {
			log_error(
				"there is no trace %s (to write the page there, put -o before it)",
				paths[i]);
			return EXIT_USAGE;
		}
	}
	return EXIT_DONE;
}

static int run(int count, char **paths)
{
	struct trace *trace;

	int status = settle_output(count, paths);
	if (!status)
		status = load_trace(&trace, count, paths);
	if (status)
		return status;

	struct report report = { .filter = &load_filter, .rows = rows_to_show() };
	struct stats_rows rows = { report.rows, top < 0 ? SLOWEST_ROWS : report.rows };

	status = answer_status(stats_collect(&report.stats, trace, &load_filter, rows));
	if (!status)
		status = print(&report);
	free(report.caveats.items);
	stats_free(&report.stats);
	trace_free(trace);
	return status;
}

static const struct option_spec options[] = {
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print JSON" },
	{ "html", 0, OPTION_FLAG, &as_html, NULL, "write one page with flame graphs and plots" },
	{ "output", 'o', OPTION_TEXT, &output, "FILE",
	  "where the page goes (default weft-report.html, or a redirected output)" },
	{ "top", 0, OPTION_COUNT, &top, "N", "at most this many rows in each table; 0 for all" },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_report = {
	.usage = {
		.command = "weft report",
		.operands = "[FILE...]",
		.summary = "summarise spans, counters and loss",
		.details = "With no file, it reads the daemon's buffer.",
		.examples = "weft report out.pftrace\n"
			    "weft report --last 10s --json\n"
			    "weft report out.pftrace --html -o report.html",
		.options = options,
	},
	.run = run,
};
