/* record.c - `weft record`: its options, and what they ask of the daemon. */
#include "cli/record/record.h"

#include <errno.h>
#include <signal.h>
#include <weft_filter.h>

#include "base/file.h"
#include "base/units.h"
#include "base/when.h"
#include "cli/command.h"
#include "cli/common/export.h"
#include "cli/common/selection.h"
#include "cli/record/preload.h"

#define ROTATE_BYTES (64 * MIB)
#define TOTAL_BYTES (2 * GIB)
#define SIZE_MIN (64 * KIB)
/* What may wait in the daemon while the files are behind. */
#define BACKLOG_MIN (256 * MIB)
#define BACKLOG_MAX GIB
#define LATE_START_NS (10 * NS_PER_S)
#define HALF_A_DAY_NS (12 * 3600 * NS_PER_S)

struct record_options record_options;
static cJSON *pids, *processes, *units; /* each is a list, or NULL */

static const char *parse_length(const char *text, void *target)
{
	int64_t *ns = target;

	return units_parse_duration(text, ns) < 0 || *ns < NS_PER_MS || *ns > TIME_LIMIT
		       ? "a duration of 1ms or more, such as 500ms, 5s or 2m"
		       : NULL;
}

static const char *parse_size(const char *text, void *target)
{
	int64_t *bytes = target;

	return units_parse_size(text, bytes) < 0 || *bytes < SIZE_MIN || *bytes > INT64_MAX / 4
		       ? "a size of 64K or more, such as 64M"
		       : NULL;
}

static const char *parse_iterations(const char *text, void *target)
{
	return units_parse_count(text, target) < 0 || !*(int64_t *)target ? "a number from 1"
									  : NULL;
}

/* A time of day is the next one to come. */
static const char *parse_start(const char *text, void *target)
{
	int64_t now_ns = units_now_ns(CLOCK_REALTIME), earliest_ns = now_ns - LATE_START_NS;
	int64_t *start_ns = target;

	return when_parse(text, now_ns, earliest_ns + HALF_A_DAY_NS, start_ns) < 0 ||
			       *start_ns < earliest_ns
		       ? "a time to come, such as 14:03, +30s or 2027-01-02T14:03:20"
		       : NULL;
}

static const char *parse_names(const char *text, void *target)
{
	cJSON **list = target;
	const char *name;

	if (!*list)
		*list = cJSON_CreateArray();
	for (size_t len; (len = filter_next(&text, &name));)
		cJSON_AddItemToArray(*list, json_new_str((struct str){ name, len }));
	return cJSON_GetArraySize(*list) ? NULL : "a name, or several with commas between";
}

static const char *parse_pids(const char *text, void *target)
{
	cJSON **list = target;
	const char *word;

	if (!*list)
		*list = cJSON_CreateArray();
	for (size_t len; (len = filter_next(&text, &word));) {
		char *digits = mem_copy(word, len);
		int64_t pid;
		bool runs = units_parse_count(digits, &pid) == 0 && pid && pid <= INT32_MAX &&
			    (kill((pid_t)pid, 0) == 0 || errno != ESRCH);

		free(digits);
		if (!runs)
			return "the pid of a process that is running";
		cJSON_AddItemToArray(*list, cJSON_CreateNumber((double)pid));
	}
	return cJSON_GetArraySize(*list) ? NULL : "a pid, such as 4711";
}

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)export_options },
	{ .type = OPTION_GROUP, .target = (void *)selection_options },
	{ "unattended", 0, OPTION_FLAG, &export_request.is_unattended, NULL }, /* from weftd */
	{ "duration", 'd', OPTION_CUSTOM, &record_options.duration_ns, "DURATION",
	  "stop after this long", parse_length },
	{ "start", 0, OPTION_CUSTOM, &record_options.start_ns, "TIME",
	  "start then: 14:03, +30s, 2027-01-02T14:03:20", parse_start },
	{ "warmup", 0, OPTION_DURATION, &record_options.warmup_ns, "DURATION",
	  "turn events on this long before the start, and drop them" },
	{ "iterations", 0, OPTION_CUSTOM, &record_options.iterations, "N",
	  "record N iterations (WEFT_STEP) of each process", parse_iterations },
	{ "from-step", 0, OPTION_COUNT, &record_options.from_step, "N",
	  "the first of them (the next to begin)" },
	{ "warmup-iterations", 0, OPTION_COUNT, &record_options.warmup_iterations, "N",
	  "drop at least this many first" },
	{ "loop", 0, OPTION_TEXT, &record_options.loop, "NAME",
	  "the loop whose steps count (each process's first)" },
	{ "pid", 'p', OPTION_CUSTOM, &pids, "PID",
	  "only this process and its descendants; may be repeated", parse_pids },
	{ "process", 0, OPTION_CUSTOM, &processes, "NAME",
	  "only processes of this name: 'nginx,worker*'", parse_names },
	{ "unit", 0, OPTION_CUSTOM, &units, "UNIT", "only the processes of this systemd unit",
	  parse_names },
	{ "rotate-size", 0, OPTION_CUSTOM, &record_options.rotate_bytes, "SIZE",
	  "write a series of files of about this size (64M)", parse_size },
	{ "rotate-time", 0, OPTION_CUSTOM, &record_options.rotate_ns, "DURATION",
	  "write a series of files, each of at most this long", parse_length },
	{ "total-size", 0, OPTION_CUSTOM, &record_options.total_bytes, "SIZE",
	  "remove the oldest of the series beyond this (2G)", parse_size },
	{ .type = OPTION_GROUP, .target = (void *)preload_options },
	{ "storage-dir", 0, OPTION_TEXT, &record_options.storage_dir, "DIR",
	  "keep a file of hotness counters there for each of COMMAND's runs" },
	{ 0 },
};

static void add_list(cJSON *request, const char *key, const cJSON *list)
{
	if (list)
		cJSON_AddItemToObject(request, key, cJSON_Duplicate(list, true));
}

static bool rotates(void)
{
	return record_options.rotate_bytes || record_options.rotate_ns ||
	       record_options.total_bytes;
}

cJSON *record_request(void)
{
	cJSON *request = selection_request("capture");

	add_list(request, "pids", pids);
	add_list(request, "processes", processes);
	add_list(request, "units", units);
	if (rotates())
		json_add_int(request, "max_bytes",
			     MIN(MAX(record_options.total_bytes, BACKLOG_MIN), BACKLOG_MAX));
	return request;
}

static const char *find_clash(bool has_command)
{
	const struct record_options *given = &record_options;

	if (has_command && (pids || units))
		return "--pid and --unit choose among the running daemon's processes (leave out the command)";
	if (!has_command && (given->storage_dir || preload_is_wanted()))
		return "those options are for a command (give one after --)";
	if (!given->iterations && (given->from_step || given->warmup_iterations || given->loop))
		return "how many iterations? (add --iterations N)";
	if (!rotates())
		return NULL;
	if (given->iterations)
		return "iterations go into one file (leave out --rotate-size, --rotate-time and --total-size)";
	if (export_request.max_bytes)
		return "--max-size is for one file (give --rotate-size or --total-size instead)";
	if (export_request.path && !strcmp(export_request.path, "-"))
		return "files that rotate need a name (give one with -o)";
	if (given->total_bytes && given->rotate_bytes > given->total_bytes / 2)
		return "--total-size must hold two files (raise it, or lower --rotate-size)";
	return NULL;
}

static void settle_sizes(struct record_options *sizes)
{
	if (!sizes->total_bytes)
		sizes->total_bytes = MAX(TOTAL_BYTES, 2 * sizes->rotate_bytes);
	if (!sizes->rotate_bytes)
		sizes->rotate_bytes = MIN(ROTATE_BYTES, sizes->total_bytes / 4);
}

static int record(struct recording *recording, char **command)
{
	int r = reel_new(&recording->reel);

	if (r < 0) {
		log_error(
			"cannot write to %s: %s (set TMPDIR to a directory that you can write to)",
			file_scratch_dir(), strerror(-r));
		return EXIT_FAILED;
	}

	int status = command ? record_command(recording, command) : record_running(recording);
	reel_free(recording->reel);
	return status;
}

static int run(int argc, char **argv)
{
	const char *clash = find_clash(argc);
	struct recording *recording;

	if (clash) {
		log_error("%s", clash);
		return EXIT_USAGE;
	}
	if (rotates()) {
		settle_sizes(&record_options);
		child_become();
	}

	int status = rotates() ? record_files_new(&recording) : record_single_new(&recording);
	if (status)
		return status;
	status = record(recording, argc ? argv : NULL);
	recording->free(recording);
	return status;
}

const struct command command_record = {
	.usage = { .command = "weft record",
		   .operands = "[-- COMMAND [ARG...]]",
		   .summary = "trace a command, or what happens from now on, into a file",
		   .details =
			   "With a command it runs a daemon of its own, keeps every event of the command and its\n"
			   "descendants, and exits as the command did. Without, it records from the running daemon\n"
			   "until its time is up or Ctrl-C, and leaves the flight recorder as it is.\n"
			   "The file is weft.pftrace unless -o names another.",
		   .examples = "weft record -o out.pftrace -- ./server --port 8080\n"
			       "weft record -o out.json --duration 5s --pid 4711 --level debug\n"
			       "weft record -o train.json --iterations 3 --from-step 100\n"
			       "weft record -o logs/all.pftrace --rotate-time 1m --total-size 10G",
		   .options = options,
		   .runs_command = true },
	.run = run,
};
