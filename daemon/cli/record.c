/* record.c - `weft record`: its options, and what they ask of the daemon. */
#include "cli/record.h"

#include "cli/command.h"
#include "cli/export.h"
#include "cli/preload.h"
#include "cli/selection.h"

struct record_options record_options;

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)export_options },
	{ .type = OPTION_GROUP, .target = (void *)selection_options },
	{ .type = OPTION_GROUP, .target = (void *)preload_options },
	{ "storage-dir", 0, OPTION_TEXT, &record_options.storage_dir, "DIR",
	  "keep a file of hotness counters there for each of COMMAND's runs" },
	{ 0 },
};

cJSON *record_request(void)
{
	cJSON *request = selection_request("capture");

	return request;
}

static int run(int argc, char **argv)
{
	if (!argc) {
		log_error("nothing to record (give a command after --)");
		return EXIT_USAGE;
	}

	int status = export_prepare("weft.pftrace");
	return status ? status : record_command(argv);
}

const struct command command_record = {
	.usage = { .command = "weft record",
		   .operands = "-- COMMAND [ARG...]",
		   .summary = "trace a command and all its descendants into a file",
		   .details =
			   "It runs a daemon of its own, keeps every event, and exits as the command did.\n"
			   "The file is weft.pftrace unless -o names another.",
		   .examples = "weft record -o out.pftrace -- ./server --port 8080",
		   .options = options,
		   .runs_command = true },
	.run = run,
};
