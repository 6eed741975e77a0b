#include "cli/common/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/control.h"
#include "base/log.h"
#include "base/program.h"
#include "base/units.h"

#define POLL_US 500
#define PATIENCE_NS (60 * NS_PER_S) /* it may have a large store to recover */
#define RIVAL_PATIENCE_NS (500 * NS_PER_MS)

static int spawn(struct launch *launch)
{
	char *path = program_beside("weftd");
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, launch->log_fd, STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	int error =
		posix_spawn(&launch->pid, path, &actions, &attributes, launch->arguments, environ);
	if (error)
		log_error("cannot run %s: %s (install it beside weft)", path, strerror(error));
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	free(path);
	return error ? EXIT_FAILED : EXIT_DONE;
}

int launch_daemon(struct launch *launch)
{
	int64_t deadline_ns = units_now_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	int status = spawn(launch);

	while (!status && (launch->control_fd = control_try_connect(launch->dir)) < 0) {
		int64_t now_ns = units_now_ns(CLOCK_MONOTONIC);

		if (launch->pid && waitpid(launch->pid, NULL, WNOHANG) != 0) {
			launch->pid = 0;
			deadline_ns = now_ns + RIVAL_PATIENCE_NS;
		}
		if (now_ns > deadline_ns) {
			log_error("the daemon did not start (run 'weftd' to see why)");
			status = EXIT_FAILED;
		}
		usleep(POLL_US);
	}
	return status;
}
