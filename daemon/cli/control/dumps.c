/* dumps.c - `weft dumps`: lists the dump directory, or copies one dump out of it. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/control.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/load.h"
#include "format/writer.h"

static bool as_json;
static const char *wanted;

static const struct option_spec options[] = {
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print one JSON document" },
	{ "get", 0, OPTION_TEXT, &wanted, "FILE", "copy that dump, or the 'last', to here" },
	{ .type = OPTION_GROUP, .target = (void *)export_options },
	{ 0 },
};

static void print_dump(const cJSON *dump, int width, bool is_admin)
{
	time_t seconds = json_get_int(dump, "time_ns", 0) / NS_PER_S;
	int64_t covered_ns = json_get_int(dump, "before_covered_ns", 0);
	struct tm local = { 0 };
	char date[32];

	localtime_r(&seconds, &local);
	strftime(date, sizeof(date), "%Y-%m-%d %H:%M:%S", &local);
	printf("%s  %-*s %10s  %s\n", date, width,
	       TEXT_OF(dump, json_get(dump, "rule") ? "rule" : "cause"),
	       units_size(json_get_int(dump, "size", 0)).text,
	       TEXT_OF(dump, is_admin ? "path" : "file"));
	if (!json_get(dump, "summary"))
		return;
	printf("%21s%s, in %s %" PRId64, "", TEXT_OF(dump, "summary"), TEXT_OF(dump, "process"),
	       json_get_int(dump, "pid", 0));
	if (covered_ns < json_get_int(dump, "before_ns", 0))
		printf("; only %s before it", units_duration(covered_ns).text);
	putchar('\n');
}

static void print_dumps(const cJSON *reply)
{
	const cJSON *dumps = json_get(reply, "dumps"), *dump;
	int width = 5;

	cJSON_ArrayForEach (dump, dumps)
		width = MAX(width, (int)strlen(json_get_text(dump, "rule",
							     json_get_text(dump, "cause", ""))));
	if (cJSON_GetArraySize(dumps))
		printf("%-19s  %-*s %10s  %s\n", "TIME", width, "CAUSE", "SIZE", "FILE");
	else
		log_info("there is no dump yet (see 'weft trigger --help')");
	cJSON_ArrayForEach (dump, dumps)
		print_dump(dump, width, json_get_bool(reply, "admin"));
}

static int earliest_first(const void *left, const void *right)
{
	int64_t a_ns = json_get_int(*(cJSON *const *)left, "time_ns", 0);
	int64_t b_ns = json_get_int(*(cJSON *const *)right, "time_ns", 0);

	return (a_ns > b_ns) - (a_ns < b_ns);
}

/* The daemon has them in the order in which they were finished. */
static void sort_dumps(cJSON *dumps)
{
	ARRAY(cJSON *) sorted = { 0 };

	while (dumps && dumps->child)
		ARRAY_PUSH(sorted, cJSON_DetachItemViaPointer(dumps, dumps->child));
	if (sorted.len)
		qsort(sorted.items, sorted.len, sizeof(void *), earliest_first);
	for (size_t i = 0; i < sorted.len; i++)
		cJSON_AddItemToArray(dumps, sorted.items[i]);
	free(sorted.items);
}

static int copy(int fd, struct writer *writer)
{
	ssize_t len;

	while ((len = read(fd, buf_reserve(&writer->buf, MIB), MIB)) > 0) {
		writer->buf.len += len;
		if (writer_done(writer) < 0)
			return writer->error;
	}
	return len < 0 ? -errno : writer_commit(writer, &(uint64_t){ 0 });
}

static int save(int fd, const char *path)
{
	struct writer *writer = NULL;
	int status = EXIT_DONE, r = writer_open(&writer, path, false);

	if (r == 0 && writer_is_terminal(writer)) {
		log_error("will not write binary data to a terminal (name a file with -o)");
		status = EXIT_USAGE;
	} else if (r < 0 || (r = copy(fd, writer)) < 0) {
		log_error("cannot write %s: %s (choose another file with -o)", path, strerror(-r));
		status = EXIT_FAILED;
	} else if (strcmp(path, "-") != 0) {
		log_info("wrote %s", path);
	}
	writer_free(writer);
	return status;
}

/* As standard input, because the caller may have no right to open the file by any name. */
static int convert(int fd)
{
	struct trace *trace;
	int status = export_prepare(NULL);

	if (!status && dup2(fd, STDIN_FILENO) < 0) {
		log_error("cannot read the dump: %s", strerror(errno));
		status = EXIT_FAILED;
	}
	if (!status)
		status = load_trace(&trace, 1, (char *[]){ "-" });
	if (status)
		return status;
	status = export_trace(trace, NULL);
	trace_free(trace);
	return status;
}

static int fetch(const char *file)
{
	const struct format *format;
	bool gzip, unused;
	int fd, status = export_choose(file, &format, &gzip);

	if (status)
		return status;

	cJSON *request = control_request("fetch");
	json_add_str(request, "file", str_from(file));
	status = control_ask(request, NULL, &fd);
	if (status)
		return status;

	bool is_as_it_is = format == format_for_output("pftrace", "", &unused) && !gzip &&
			   !export_request.max_bytes;
	status = is_as_it_is ? save(fd, export_request.path) : convert(fd);
	close(fd);
	return status;
}

static const char *file_wanted(const cJSON *dumps)
{
	const char *slash = strrchr(wanted, '/');

	if (!strcasecmp(wanted, "last"))
		return json_get_text(cJSON_GetArrayItem(dumps, cJSON_GetArraySize(dumps) - 1),
				     "file", wanted);
	return slash ? slash + 1 : wanted;
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	cJSON *reply;

	if ((export_request.path || export_request.format || export_request.max_bytes) && !wanted) {
		log_error("an output needs a dump to copy (add --get FILE, or --get last)");
		return EXIT_USAGE;
	}

	int status = control_ask(control_request("dumps"), &reply, NULL);
	if (status)
		return status;
	sort_dumps(json_get(reply, "dumps"));
	if (wanted)
		status = fetch(file_wanted(json_get(reply, "dumps")));
	else if (as_json)
		json_print(reply);
	else
		print_dumps(reply);
	cJSON_Delete(reply);
	return status;
}

const struct command command_dumps = {
	.usage = { .command = "weft dumps",
		   .summary = "list the dumps that triggers and signals have made",
		   .details =
			   "A user who is no admin sees only their own, and gets them with --get.",
		   .examples = "weft dumps\nweft dumps --get last -o slow.pftrace",
		   .options = options },
	.run = run,
};
