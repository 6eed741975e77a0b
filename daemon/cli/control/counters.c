/* counters.c - `weft counters`: hotness counters in dprof's layouts, from the daemon or from files.
 */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/common/load.h"
#include "cli/common/offers.h"
#include "cli/common/tables.h"
#include "format/chrome/print.h"
#include "format/dprof.h"
#include "trace/replay/selection.h"

static bool as_json;
static int64_t top;
static const char *storage_dir;
static size_t runs_printed;

static const char *parse_format(const char *text, void *target UNUSED)
{
	as_json = !strcasecmp(text, "json");
	return as_json || !strcasecmp(text, "text") ? NULL : "text or json";
}

static const struct option_spec options[] = {
	{ "format", 0, OPTION_CUSTOM, NULL, "FORMAT", "text (default) or json", parse_format },
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "the same as --format json" },
	{ "top", 0, OPTION_COUNT, &top, "N", "only the N hottest counters of each run; 0 for all" },
	{ .type = OPTION_GROUP, .target = (void *)load_process_options },
	{ "storage-dir", 0, OPTION_TEXT, &storage_dir, "DIR",
	  "read the files of weftd or dprof there, and ask no daemon" },
	{ 0 },
};

static void add_escaped(struct buf *out, struct str text)
{
	size_t size = TEXT_ESCAPE_GROWTH * (text.len + 2);

	out->len += strlen(text_escape(buf_reserve(out, size), size, text));
}

static void add_text(struct buf *out, const struct dprof_run *run, size_t count)
{
	buf_printf(out, "%s  app: name=", runs_printed ? "" : "Feature: " DPROF_COUNTERS "\n");
	add_escaped(out, run->name);
	buf_printf(out, " pid=%" PRIu32 " hash=%" PRIu64 "\n", run->pid, run->hash);
	for (size_t i = 0; i < count; i++) {
		buf_printf(out, "    ");
		add_escaped(out, run->counters.items[i].name);
		buf_printf(out, ":%" PRIu64 "\n", run->counters.items[i].value);
	}
}

/* Printed here, because cJSON indents otherwise than dprof and holds the whole document. */
static void add_json(struct buf *out, const struct dprof_run *run, size_t count)
{
	buf_printf(out, "%s\n    {\n      \"app_name\": ",
		   runs_printed ? "," : "{\n  \"" DPROF_COUNTERS "\": [");
	chrome_add_string(out, run->name);
	buf_printf(out,
		   ",\n      \"pid\": \"%" PRIu32 "\",\n      \"hash\": \"%" PRIu64
		   "\",\n      \"counters\": [",
		   run->pid, run->hash);
	for (size_t i = 0; i < count; i++) {
		buf_printf(out, "%s\n        {\n          \"name\": ", i ? "," : "");
		chrome_add_string(out, run->counters.items[i].name);
		buf_printf(out, ",\n          \"value\": \"%" PRIu64 "\"\n        }",
			   run->counters.items[i].value);
	}
	buf_printf(out, "\n      ]\n    }");
}

static void print_run(const struct dprof_run *run)
{
	struct buf out = { 0 };

	if (!run->counters.len || !selection_has_process(&load_filter, run->pid, run->name))
		return;
	(as_json ? add_json : add_text)(&out, run,
					MIN(run->counters.len, top ? (uint64_t)top : SIZE_MAX));
	fwrite(out.data, 1, out.len, stdout);
	buf_free(&out);
	runs_printed++;
}

static void print_process(void *context UNUSED, const struct tables *tables)
{
	struct dprof_run run = { 0 };

	dprof_from_process(&run, tables->process, &tables->names, tables->sums, tables->sum_count);
	print_run(&run);
	dprof_free(&run);
}

static void print_file(const char *path)
{
	struct buf bytes = { 0 };
	struct dprof_run run = { 0 };
	int r = file_load(path, DPROF_FILE_MAX, &bytes);

	if (r < 0)
		log_warning("skipped %s: %s", path, strerror(-r));
	else if (dprof_read(&run, buf_str(&bytes)))
		print_run(&run);
	else
		log_warning("skipped %s: it is not a whole file in dprof's format", path);
	dprof_free(&run);
	buf_free(&bytes);
}

/* Other users' folders are read as far as they are open to the caller. Returns 0 or -errno.
 * NOLINTNEXTLINE(misc-no-recursion): it goes one folder down */
static int print_dir(const char *dir, bool is_top)
{
	struct dirent **entries;
	struct stat info;
	int count = scandir(dir, &entries, NULL, versionsort);

	if (count < 0)
		return -errno;
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		char *path = mem_printf("%s/%s", dir, name);
		mode_t type = (is_top ? stat : lstat)(path, &info) == 0 ? info.st_mode & S_IFMT : 0;

		if (type == S_IFREG && fnmatch(".weft-*", name, 0) != 0)
			print_file(path);
		else if (type == S_IFDIR && is_top && fnmatch("user-[0-9]*", name, 0) == 0)
			print_dir(path, false);
		free(path);
		free(entries[i]);
	}
	free(entries);
	return 0;
}

static int print_storage(void)
{
	char *own = mem_printf("%s/" DPROF_USER_DIR, storage_dir, geteuid());
	int r = print_dir(storage_dir, true);

	if (r == -EACCES) {
		r = print_dir(own, false);
		r = r == -ENOENT ? 0 : r;
	}
	free(own);
	if (r < 0)
		log_error("cannot read %s: %s (give the --storage-dir of weftd or dprof)",
			  storage_dir, strerror(-r));
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	int status = storage_dir ? print_storage() : tables_visit(print_process, NULL);

	if (status)
		return status;
	if (!storage_dir)
		offers_check_processes(&load_filter);
	if (as_json)
		puts(runs_printed ? "\n  ]\n}" : "{\n  \"" DPROF_COUNTERS "\": []\n}");
	else if (!runs_printed)
		log_info(
			"no hotness counters (programs count with WEFT_HIT while recording is on)");
	return EXIT_DONE;
}

const struct command command_counters = {
	.usage = { .command = "weft counters",
		   .summary = "print each run's hotness counters, hottest first",
		   .examples =
			   "weft counters --top 10\nweft counters --storage-dir runs --format json",
		   .options = options },
	.run = run,
};
