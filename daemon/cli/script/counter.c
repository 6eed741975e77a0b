/* counter.c - `weft counter`: a sample of one of the calling script's counters. */
#include <math.h>

#include "cli/command.h"
#include "cli/script/script.h"
#include "format/chrome/number.h"
#include "format/scan.h"

static int run(int argc, char **argv)
{
	struct arg value = { 0 };

	if (argc != 2) {
		log_error(
			"give a name and a value (as in 'weft counter queued 12'; options go first)");
		return EXIT_USAGE;
	}

	/* `wc -l` and its like pad their numbers. */
	struct str text = scan_trim_end(str_from(argv[1] + strspn(argv[1], " \t+")));
	if (!chrome_parse_number(text, &value) ||
	    (value.type == ARG_REAL && !isfinite(value.real))) {
		log_error("'%s' is not a number (give one such as 12, -3 or 0.75)", argv[1]);
		return EXIT_USAGE;
	}

	cJSON *event = script_event("C", argv[0]);
	json_add_str(json_get(event, "args"), "value", text);
	return script_emit(event);
}

const struct command command_counter = {
	.usage = { .command = "weft counter",
		   .operands = "NAME VALUE",
		   .summary = "set one of the calling script's counters",
		   .examples = "weft counter queued \"$(ls spool | wc -l)\"",
		   .options = script_options,
		   .runs_command = true /* so that a negative value is no option */ },
	.run = run,
};
