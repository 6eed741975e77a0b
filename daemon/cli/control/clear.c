/* clear.c - `weft clear`. */
#include "base/control.h"
#include "cli/command.h"

static int run(int argc UNUSED, char **argv UNUSED)
{
	int status = control_ask(control_request("clear"), NULL, NULL);

	if (!status)
		log_info("emptied the buffer");
	return status;
}

const struct command command_clear = {
	.usage = { .command = "weft clear",
		   .summary = "empty the buffer; recording goes on",
		   .examples = "weft clear && ./reproduce && weft dump -o out.pftrace" },
	.run = run,
};
