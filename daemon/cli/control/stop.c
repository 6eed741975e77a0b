/* stop.c - `weft stop`. */
#include "base/control.h"
#include "cli/command.h"

static int run(int argc UNUSED, char **argv UNUSED)
{
	int status = control_ask(control_request("stop"), NULL, NULL);

	if (!status)
		log_info("stopped recording (the buffer stays, for 'weft dump')");
	return status;
}

const struct command command_stop = {
	.usage = { .command = "weft stop",
		   .summary = "stop recording; the buffer stays",
		   .examples = "weft stop && weft dump -o out.pftrace" },
	.run = run,
};
