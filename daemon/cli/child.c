#include "cli/child.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

static sigset_t held, original;

void child_hold_signals(void)
{
	static const int numbers[] = {
		SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
	};

	sigemptyset(&held);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaddset(&held, numbers[i]);
	signal(SIGCHLD, SIG_DFL); /* if it is ignored, there is no status to wait for */
	sigprocmask(SIG_BLOCK, &held, &original);
}

int child_start(char **command, pid_t *pid)
{
	posix_spawnattr_t attributes;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &original);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

	int error = posix_spawnp(pid, command[0], NULL, &attributes, command, environ);
	posix_spawnattr_destroy(&attributes);
	if (!error)
		return 0;
	log_error("cannot run %s: %s (check its name, and that it is executable)", command[0],
		  strerror(error));
	return error == ENOENT ? 127 : 126;
}

int child_wait(pid_t pid)
{
	int status = 0;
	siginfo_t info;

	while (waitpid(pid, &status, WNOHANG) == 0) {
		/* What the terminal sends reaches the whole foreground group, the child included.
		 */
		if (sigwaitinfo(&held, &info) > 0 && info.si_signo != SIGCHLD &&
		    info.si_code != SI_KERNEL)
			kill(pid, info.si_signo);
	}
	return status;
}

void child_release_signals(void)
{
	while (sigtimedwait(&held, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, &original, NULL);
}

int child_exit_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
