/* view.c - `weft view`: hands a trace to the Perfetto UI, which runs wholly in the browser. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/load.h"
#include "cli/common/meter.h"
#include "cli/deliver/serve.h"
#include "format/format.h"

/* The UI's content security policy lets it fetch from this local port and no other. */
static int64_t port = 9001;
static const char *ui = "https://ui.perfetto.dev";
static bool keep, no_open;

/* A Perfetto file is served untouched: it may hold much that weft does not read. */
static int open_if_perfetto(const char *path)
{
	struct reader *reader = NULL;
	struct stat info;
	int fd = -1;

	if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && !reader_open(&reader, path, NULL) &&
	    reader_fill(reader, FORMAT_HEAD_BYTES) >= 0 && format_perfetto.recognises(reader->data))
		fd = open(path, O_RDONLY | O_CLOEXEC);
	reader_free(reader);
	return fd;
}

static int write_scratch(struct trace *trace, int fd)
{
	struct meter meter = meter_start("converting");
	struct writer *writer = writer_for_fd(fd, false);
	struct sink *sink = format_perfetto.new_sink(writer);
	struct replay result;
	int r = replay_run(trace, &load_filter, sink, &meter.progress, &result);

	if (r >= 0)
		r = writer_commit(writer, NULL);
	sink->free(sink);
	writer_free(writer);
	meter_clear(&meter);
	if (r >= 0)
		export_tell_loss(&result);
	return r;
}

static int convert(int *fd, int count, char **paths)
{
	struct trace *trace;
	int status = load_trace(&trace, count, paths);

	if (status)
		return status;
	*fd = file_scratch(file_scratch_dir());

	int r = *fd < 0 ? *fd : write_scratch(trace, *fd);
	trace_free(trace);
	if (r < 0)
		log_error("cannot convert in %s: %s (set TMPDIR to a folder with room)",
			  file_scratch_dir(), strerror(-r));
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

static bool open_browser(char *url)
{
	char *browser = getenv("BROWSER");
	bool named = browser && *browser;
	char *argv[] = { named ? browser : "xdg-open", url, NULL };
	pid_t pid;

	if (no_open || (!named && !getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY")))
		return false;
	return posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) == 0;
}

static int show(struct serve *serve, size_t origin_len)
{
	char *origin = mem_copy(ui, origin_len);
	char *url = mem_printf("%s%s#!/?url=http://127.0.0.1:%d%s", ui, ui[origin_len] ? "" : "/",
			       serve->port, serve->path);

	puts(url);
	fflush(stdout);
	if (open_browser(url))
		log_info("waiting for the browser to fetch the trace (Ctrl-C stops)");
	else
		log_info("open that address in a browser; from another machine, first run "
			 "'ssh -L %d:127.0.0.1:%d' to this one (Ctrl-C stops)",
			 serve->port, serve->port);
	serve->origin = origin;

	int r = serve_run(serve, keep);
	if (r < 0)
		log_error("cannot serve the trace: %s", strerror(-r));
	free(url);
	free(origin);
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

/* The length of the scheme, host and port that start `url`, or 0 if it is not a web address. */
static size_t measure_origin(const char *url)
{
	size_t scheme = !strncmp(url, "https://", 8) ? 8 : !strncmp(url, "http://", 7) ? 7 : 0;
	size_t host = strcspn(url + scheme, "/");

	return scheme && host && !strpbrk(url, " \r\n") ? scheme + host : 0;
}

static int run(int count, char **paths)
{
	size_t origin_len = measure_origin(ui);
	struct serve serve = { .file = -1 };

	if (port > UINT16_MAX || !origin_len) {
		log_error(
			origin_len
				? "--port is too large (the highest is 65535)"
				: "--ui is not a web address (give one like https://ui.perfetto.dev)");
		return EXIT_USAGE;
	}

	int r = serve_listen(&serve, (int)port, count ? basename(paths[0]) : "weft.pftrace");
	if (r < 0) {
		log_error("cannot listen on 127.0.0.1:%d: %s (stop the other 'weft view' or "
			  "trace_processor that has the port)",
			  (int)port, strerror(-r));
		return EXIT_FAILED;
	}
	if (count == 1 && !load_is_filtered())
		serve.file = open_if_perfetto(paths[0]);

	int status = serve.file < 0 ? convert(&serve.file, count, paths) : EXIT_DONE;
	if (!status)
		status = show(&serve, origin_len);
	file_close(&serve.file);
	file_close(&serve.listener);
	return status;
}

static const struct option_spec options[] = {
	{ "no-open", 0, OPTION_FLAG, &no_open, NULL, "only print the address; start no browser" },
	{ "keep", 0, OPTION_FLAG, &keep, NULL,
	  "go on serving after the first fetch, until Ctrl-C" },
	{ "ui", 0, OPTION_TEXT, &ui, "URL", "your own copy of the Perfetto UI" },
	{ "port", 0, OPTION_COUNT, &port, "N",
	  "serve on this port; the Perfetto UI fetches only from the default, 9001" },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_view = {
	.usage = {
		.command = "weft view",
		.operands = "[FILE...]",
		.summary = "open a trace in the Perfetto UI",
		.details = "Serves the trace on loopback until the browser has fetched it; nothing is uploaded.\n"
			   "With no FILE, it shows what the daemon holds.",
		.examples = "weft view out.pftrace\n"
			    "weft view --last 10s",
		.options = options,
	},
	.run = run,
};
