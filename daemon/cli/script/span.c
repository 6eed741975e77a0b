/* span.c - `weft span`: runs a command inside a span on the calling script's track. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/common/child.h"
#include "cli/script/script.h"

/* A shell's '&' leaves two traces: SIGINT is ignored, and the input is /dev/null. Both are
 * inherited, so the command gets a /dev/null that is marked with O_APPEND. A span further down that
 * finds no mark then knows that there has been another '&' since. */
static bool claim_job(void)
{
	struct stat input, null;
	struct sigaction interrupt;
	int flags = fcntl(STDIN_FILENO, F_GETFL);

	if (sigaction(SIGINT, NULL, &interrupt) < 0 || interrupt.sa_handler != SIG_IGN ||
	    flags & O_APPEND || fstat(STDIN_FILENO, &input) < 0 || stat("/dev/null", &null) < 0 ||
	    !S_ISCHR(input.st_mode) || input.st_rdev != null.st_rdev)
		return false;

	int marked = open("/dev/null", (flags & O_ACCMODE) | O_APPEND);
	if (marked >= 0)
		dup2(marked, STDIN_FILENO);
	file_close(&marked);
	return true;
}

/* With no daemon, tracing is simply off. */
static int begin(const cJSON *event)
{
	const char *directive = claim_job() ? "@job " : "@span ";
	int fd = script_connect(), r = fd < 0 ? fd : script_send(fd, directive, event);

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
