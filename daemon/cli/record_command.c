/* record_command.c - a command and its descendants, under a daemon of their own. */
#include <signal.h>
#include <sys/wait.h>

#include "base/control.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/child.h"
#include "cli/export.h"
#include "cli/preload.h"
#include "cli/record.h"
#include "cli/selection.h"

/* Others may pass through it, because the command may change its user. */
static int make_private_dir(char dir[DIR_PATH_SIZE])
{
	const char *parent = file_scratch_dir();
	bool usable = *parent == '/' && strlen(parent) + sizeof("/weft-XXXXXX") <= DIR_MAX;

	if (mkdtemp(dir_join(dir, usable ? parent : "/tmp", "/weft-XXXXXX")) &&
	    chmod(dir, geteuid() ? 0700 : 0711) == 0 && setenv("WEFT_DIR", dir, 1) == 0)
		return EXIT_DONE;
	log_error("cannot make %s: %s (set TMPDIR to a directory that you can write to)", dir,
		  strerror(errno));
	return EXIT_FAILED;
}

static int start_daemon(struct launch *launch)
{
	const char *arguments[16] = { "weftd", "--private", "--paused" }, **next = arguments + 3;

	if (record_options.storage_dir) {
		*next++ = "--storage-dir";
		*next++ = record_options.storage_dir;
	}
	launch->arguments = (char *const *)arguments;

	int status = launch_daemon(launch);
	launch->arguments = NULL;
	return status;
}

/* Returns weft's own status, and the command's in *its_status. */
static int capture_command(char **command, int *snapshot_fd, int *its_status)
{
	char dir[DIR_PATH_SIZE];
	struct launch launch = { .dir = dir, .log_fd = STDERR_FILENO, .control_fd = -1 };
	pid_t pid;
	int status = make_private_dir(dir);

	if (!status)
		status = start_daemon(&launch);
	if (!status)
		status = control_call(launch.control_fd, record_request(), NULL, NULL);
	if (!status)
		status = preload_apply();
	if (!status)
		status = child_start(command, &pid);
	if (!status) {
		*its_status = child_exit_status(child_wait(pid));
		status = record_take(launch.control_fd, snapshot_fd);
	}
	file_close(&launch.control_fd);
	if (launch.pid > 0 && kill(launch.pid, SIGTERM) == 0 && kill(launch.pid, SIGCONT) == 0)
		waitpid(launch.pid, NULL, 0);
	rmdir(dir);
	return status;
}

int record_command(char **command)
{
	int snapshot_fd, its_status = 0;

	child_hold_signals();

	int status = capture_command(command, &snapshot_fd, &its_status);
	child_release_signals();
	if (status)
		return status;
	export_request.why_empty = selection.categories
					   ? "the command emitted no event in those categories"
					   : "the command emitted no event (does it link libweft?)";
	export_request.expects_programs = !selection.kernel;
	status = record_write(snapshot_fd);
	return its_status ? its_status : status;
}
