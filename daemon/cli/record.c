/* record.c - `weft record`: traces a command and its descendants, under a daemon of their own. */
#include <signal.h>
#include <sys/wait.h>

#include "base/control.h"
#include "base/file.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/export.h"
#include "cli/launch.h"
#include "cli/live.h"
#include "cli/selection.h"

static const char *storage_dir;

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)export_options },
	{ .type = OPTION_GROUP, .target = (void *)selection_options },
	{ "storage-dir", 0, OPTION_TEXT, &storage_dir, "DIR",
	  "keep a file of hotness counters there for each of COMMAND's runs" },
	{ 0 },
};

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

static int take_capture(int control_fd, int *snapshot_fd)
{
	cJSON *reply;
	int status = control_call(control_fd, control_request("cut"), &reply, snapshot_fd);

	if (status)
		return status;
	if (json_get(reply, "overflow"))
		log_warning("the recording stopped early: %s (make room in %s, or set TMPDIR)",
			    json_get_text(reply, "overflow", ""), file_scratch_dir());
	cJSON_Delete(reply);
	return EXIT_DONE;
}

/* Returns weft's own status, and the command's in *its_status. */
static int capture_command(char **command, int *snapshot_fd, int *its_status)
{
	char dir[DIR_PATH_SIZE];
	struct launch launch = { .dir = dir,
				 .arguments = (char *[]){ "weftd", "--private", "--paused", storage_dir ? "--storage-dir" : NULL, (char *)storage_dir, NULL },
				 .log_fd = STDERR_FILENO,
				 .control_fd = -1 };
	pid_t pid;
	int status = make_private_dir(dir);

	if (!status)
		status = launch_daemon(&launch);
	if (!status)
		status = control_call(launch.control_fd, selection_request("capture"), NULL, NULL);
	if (!status)
		status = child_start(command, &pid);
	if (!status) {
		*its_status = child_exit_status(child_wait(pid));
		status = take_capture(launch.control_fd, snapshot_fd);
	}
	file_close(&launch.control_fd);
	if (launch.pid > 0 && kill(launch.pid, SIGTERM) == 0 && kill(launch.pid, SIGCONT) == 0)
		waitpid(launch.pid, NULL, 0);
	rmdir(dir);
	return status;
}

static int run(int argc, char **argv)
{
	int snapshot_fd, its_status = 0;

	if (!argc) {
		log_error("nothing to record (give a command after --)");
		return EXIT_USAGE;
	}

	int status = export_prepare("weft.pftrace");
	if (status)
		return status;
	child_hold_signals();
	status = capture_command(argv, &snapshot_fd, &its_status);
	child_release_signals();
	if (status)
		return status;

	struct trace *trace = trace_new();
	export_request.why_empty = selection.categories
					   ? "the command emitted no event in those categories"
					   : "the command emitted no event (does it link libweft?)";
	status = live_load(trace, snapshot_fd);
	if (!status)
		status = export_trace(trace, NULL);
	trace_free(trace);
	return its_status ? its_status : status;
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
