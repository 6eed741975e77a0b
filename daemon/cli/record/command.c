/* command.c - a command and its descendants, under a daemon of their own. */
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/control.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/common/child.h"
#include "cli/common/export.h"
#include "cli/common/offers.h"
#include "cli/common/selection.h"
#include "cli/record/preload.h"
#include "cli/record/record.h"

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

static int remove_entry(const char *path, const struct stat *info UNUSED, int type UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

/* A daemon that was killed has left its files. */
static void stop_daemon(struct launch *launch)
{
	file_close(&launch->control_fd);
	if (launch->pid > 0 && kill(launch->pid, SIGTERM) == 0 && kill(launch->pid, SIGCONT) == 0)
		waitpid(launch->pid, NULL, 0);
	nftw(launch->dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static int capture_command(struct recording *recording, char **command, struct child *child)
{
	char dir[DIR_PATH_SIZE];
	struct launch launch = { .dir = dir, .log_fd = STDERR_FILENO, .control_fd = -1 };
	int status = make_private_dir(dir);

	if (status)
		return status;
	status = start_daemon(&launch);
	if (!status)
		status = control_call(launch.control_fd, record_request(), NULL, NULL);
	if (!status)
		status = preload_apply();
	if (!status)
		status = child_start(command, child);
	if (status)
		child->pid = 0;
	else
		status = record_capture(recording, &launch.control_fd, child) ? EXIT_FAILED
									      : EXIT_DONE;
	if (!status && selection.categories)
		offers_check_filter(selection.categories);
	stop_daemon(&launch);
	return status;
}

/* A capture that ends first is written at once, and the command runs on. */
int record_command(struct recording *recording, char **command)
{
	struct child child = { .yields_stdout = export_is_to_stdout() };

	export_request.why_empty = selection.categories
					   ? "the command emitted no event in those categories"
					   : "the command emitted no event (does it link libweft?)";
	export_request.expects_programs = !selection.kernel;
	child_hold_signals();

	int status = capture_command(recording, command, &child);
	if (!child.pid || child.has_ended)
		child_release_signals();
	if (!child.pid)
		return status;

	int written = recording->finish(recording), its_status = child_wait(&child);
	child_release_signals();
	child_repeat_interrupt(&child);
	return its_status ? its_status : status ? status : written;
}
