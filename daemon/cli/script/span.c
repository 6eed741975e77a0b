/* span.c - `weft span`: runs a command inside a span on the calling script's track. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/common/child.h"
#include "cli/script/script.h"

/* With no daemon, tracing is simply off. */
static int begin(const cJSON *event)
{
	int fd = script_connect(), r = fd < 0 ? fd : script_send(fd, "@span ", event);

	if (r == 0)
		return fd;
	if (r != -ENOENT && r != -ECONNREFUSED && r != -EBADMSG)
		log_warning("the span is not recorded: %s ('weft doctor' checks the setup)",
			    strerror(-r));
	file_close(&fd);
	return -1;
}

static void end(int fd, const char *name, int status)
{
	cJSON *event = script_event("E", name);

	json_add_int(json_get(event, "args"), "exit_status", status);

	int r = script_send(fd, "@end ", event);
	close(fd);
	/* The daemon has been restarted. */
	if ((r == -EPIPE || r == -ECONNRESET) && (fd = script_connect()) >= 0) {
		script_send(fd, "@end ", event);
		close(fd);
	}
	cJSON_Delete(event);
}

static int run_inside(const cJSON *event, const char *name, char **command)
{
	int fd = begin(event);
	struct child child = { 0 };

	child_hold_signals();

	int status = child_start(command, &child);
	if (!status)
		status = child_wait(&child);
	if (fd >= 0)
		end(fd, name, status);
	child_release_signals();
	child_repeat_interrupt(&child);
	return status;
}

static int run(int argc, char **argv)
{
	int dashes = 1;

	while (dashes < argc && strcmp(argv[dashes], "--") != 0)
		dashes++;
	if (dashes + 1 >= argc) {
		log_error("give a name, then --, then a command (as in 'weft span build -- make')");
		return EXIT_USAGE;
	}

	cJSON *event = script_event("B", argv[0]);
	int status = script_add_args(event, dashes - 1, argv + 1);
	if (!status)
		status = run_inside(event, argv[0], argv + dashes + 1);
	cJSON_Delete(event);
	return status;
}

const struct command command_span = {
	.usage = { .command = "weft span",
		   .operands = "NAME [KEY=VALUE...] -- COMMAND [ARG...]",
		   .summary = "run a command inside a span on the calling script's track",
		   .details =
			   "It exits as the command did, and runs it even if there is no daemon.\n"
			   "Options go before NAME.",
		   .examples = "weft span build target=all -- make all",
		   .options = script_options,
		   .runs_command = true },
	.run = run,
};
