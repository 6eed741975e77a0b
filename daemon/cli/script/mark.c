/* mark.c - `weft mark`: an instant on the calling script's track. */
#include "cli/command.h"
#include "cli/script/script.h"

static int run(int argc, char **argv)
{
	if (!argc) {
		log_error("the mark needs a name (as in 'weft mark deployed')");
		return EXIT_USAGE;
	}

	cJSON *event = script_event("i", argv[0]);
	int status = script_add_args(event, argc - 1, argv + 1);
	if (!status)
		return script_emit(event);
	cJSON_Delete(event);
	return status;
}

const struct command command_mark = {
	.usage = { .command = "weft mark",
		   .operands = "NAME [KEY=VALUE...]",
		   .summary = "put an instant on the calling script's track",
		   .examples = "weft mark deployed version=1.4.2 hosts=12",
		   .options = script_options },
	.run = run,
};
