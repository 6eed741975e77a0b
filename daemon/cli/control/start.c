/* start.c - `weft start`: turns recording on, in a new daemon if none is running. */
#include <fcntl.h>

#include "base/control.h"
#include "base/file.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/launch.h"
#include "cli/common/offers.h"
#include "cli/common/selection.h"

#define LOG_FILE "/weftd.log"

static const char *buffer;
static bool stops_when_full;

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)selection_options },
	{ "buffer", 0, OPTION_TEXT, &buffer, "SIZE", "how much history a new daemon keeps (64M)" },
	{ "stop-when-full", 0, OPTION_FLAG, &stops_when_full, NULL,
	  "keep the oldest events, and count later ones as lost" },
	{ 0 },
};

static void show_log(const char *path)
{
	struct buf log = { 0 };

	file_load(path, 4096, &log);
	for (char *rest = buf_text(&log), *line; (line = strsep(&rest, "\n"));)
		if (*line)
			log_error("%s", line);
	buf_free(&log);
}

/* Paused, so that it never records a category that was not asked for. */
static int start_daemon(const char *dir, int *fd)
{
	char path[DIR_PATH_SIZE];
	char *arguments[] = { "weftd", "--paused", buffer ? "--buffer" : NULL, (char *)buffer,
			      NULL };
	struct launch launch = { .dir = dir, .arguments = arguments };

	unsetenv("NOTIFY_SOCKET"); /* the daemon must not speak for a service that runs this */
	if (control_make_dir(dir))
		return EXIT_FAILED;
	launch.log_fd =
		open(dir_join(path, dir, LOG_FILE),
		     O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (launch.log_fd < 0) {
		control_refuse_dir(path, -errno);
		return EXIT_FAILED;
	}

	unsetenv("NOTIFY_SOCKET"); /* that of a service which runs this command */

	int status = launch_daemon(&launch);
	close(launch.log_fd);
	if (status)
		show_log(path);
	else if (launch.pid)
		log_info("started weftd (pid %d); its log is %s", launch.pid, path);
	*fd = launch.control_fd;
	return status;
}

static int connect_or_start(int *fd)
{
	char dir[DIR_PATH_SIZE];
	struct stat info;

	if (control_find_dir(dir))
		return EXIT_FAILED;
	*fd = control_try_connect(dir);
	if (*fd >= 0 && buffer)
		log_warning(
			"a daemon is running already, and keeps its size (run 'weft shutdown' first; the history stays)");
	if (*fd >= 0)
		return EXIT_DONE;
	if (*fd != -ENOENT && *fd != -ECONNREFUSED)
		return control_connect(fd);
	if (stat(dir, &info) == 0 && info.st_uid != geteuid()) {
		log_error(
			"the daemon of %s is not running (start it as root, or set WEFT_DIR to have "
			"one of your own; 'weft record -- COMMAND' needs none)",
			dir);
		return EXIT_NO_DAEMON;
	}
	return start_daemon(dir, fd);
}

static int ask_to_start(int fd)
{
	cJSON *request = selection_request("start"), *reply;

	cJSON_AddBoolToObject(request, "stop_when_full", stops_when_full);

	int status = control_call(fd, request, &reply, NULL);
	if (status)
		return status;
	if (json_get_bool(reply, "full"))
		log_warning(
			"the buffer is full, so new events are lost (empty it with 'weft clear')");
	cJSON_Delete(reply);
	return EXIT_DONE;
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	int64_t bytes;
	int fd;

	if (buffer && units_parse_size(buffer, &bytes) < 0) {
		log_error("--buffer cannot be '%s' (give a size, such as 64M or 1G)", buffer);
		return EXIT_USAGE;
	}

	int status = connect_or_start(&fd);
	if (status)
		return status;
	status = ask_to_start(fd);
	close(fd);
	if (!status && selection.categories)
		offers_check_filter(selection.categories);
	if (!status)
		log_info("recording (save the recent past with 'weft dump')");
	return status;
}

const struct command command_start = {
	.usage = { .command = "weft start",
		   .summary = "record from now on, starting a daemon if none is running",
		   .details =
			   "Run it again to change what is recorded; programs follow at their next event.\n"
			   "An option that is left out goes back to the daemon's own setting.",
		   .examples = "weft start --categories 'db,net*,-net.verbose' --level debug",
		   .options = options },
	.run = run,
};
