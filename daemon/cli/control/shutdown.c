/* shutdown.c - `weft shutdown`: stops the daemon, and waits until another could start. */
#include <poll.h>

#include "base/control.h"
#include "base/file.h"
#include "cli/command.h"

#define PATIENCE_MS 60000 /* it finishes the dumps that it is writing */

static int run(int argc UNUSED, char **argv UNUSED)
{
	int pidfd = -1;
	int status = control_ask(control_request("shutdown"), NULL, &pidfd);

	if (!status &&
	    poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, PATIENCE_MS) <= 0) {
		log_error("the daemon is still stopping (see its log)");
		status = EXIT_FAILED;
	} else if (!status) {
		log_info("the daemon has stopped; the next one finds its buffer again");
	}
	file_close(&pidfd);
	return status;
}

const struct command command_shutdown = {
	.usage = { .command = "weft shutdown",
		   .summary = "stop the daemon",
		   .examples = "weft shutdown" },
	.run = run,
};
