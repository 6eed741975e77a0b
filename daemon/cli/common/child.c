#include "cli/common/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/units.h"

static sigset_t held, original;
static bool is_holding;

void child_hold_signals(void)
{
	static const int numbers[] = {
		SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
	};

	sigemptyset(&held);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaddset(&held, numbers[i]);
	signal(SIGCHLD, SIG_DFL); /* if it is ignored, there is no status to wait for */
	sigprocmask(SIG_BLOCK, &held, is_holding ? NULL : &original);
	is_holding = true;
}

void child_release_signals(void)
{
	while (sigtimedwait(&held, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, &original, NULL);
	is_holding = false;
}

static pid_t fork_tied(void)
{
	pid_t parent = getpid(), pid = fork();

	if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
		_exit(EXIT_FAILED);
	return pid;
}

/* The pipe closes on exec, or brings the reason why that failed. Returns 0 or an errno. */
static int spawn(char **command, struct child *child)
{
	int ends[2], error = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return errno;
	child->pid = fork_tied();
	if (child->pid == 0) {
		if (child->yields_stdout)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		sigprocmask(SIG_SETMASK, &original, NULL);
		execvp(command[0], command);
		error = errno;
		(void)!write(ends[1], &error, sizeof(error));
		_exit(EXIT_FAILED);
	}
	if (child->pid < 0)
		error = errno;
	close(ends[1]);
	if (read(ends[0], &error, sizeof(error)) > 0)
		waitpid(child->pid, NULL, 0);
	close(ends[0]);
	return error;
}

int child_start(char **command, struct child *child)
{
	int error = spawn(command, child);

	if (!error)
		return 0;
	log_error("cannot run %s: %s (check its name, and that it is executable)", command[0],
		  strerror(error));
	return error == ENOENT ? 127 : 126;
}

void child_become(void)
{
	child_hold_signals();

	struct child child = { fork_tied() };
	if (child.pid <= 0)
		return;

	int status = child_wait(&child);
	child_release_signals();
	child_repeat_interrupt(&child);
	_exit(status);
}

static int next_signal(int64_t wait_ns, siginfo_t *info)
{
	return sigtimedwait(&held, info,
			    &(struct timespec){ wait_ns / NS_PER_S, wait_ns % NS_PER_S });
}

bool child_wait_for(struct child *child, int64_t wait_ns)
{
	siginfo_t info;

	if (child->has_ended)
		return true;
	/* What the terminal sends reaches the whole foreground group, the child included. */
	for (; next_signal(wait_ns, &info) > 0; wait_ns = 0)
		if (info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
			kill(child->pid, info.si_signo);
	return child->has_ended = waitpid(child->pid, &child->status, WNOHANG) != 0;
}

int child_wait(struct child *child)
{
	while (!child_wait_for(child, 3600 * NS_PER_S))
		;
	return WIFSIGNALED(child->status) ? 128 + WTERMSIG(child->status)
					  : WEXITSTATUS(child->status);
}

bool child_wait_for_stop(int64_t wait_ns)
{
	struct sigaction hangup;
	int number = next_signal(wait_ns, NULL);

	/* A signal that is held arrives even under nohup. */
	if (number == SIGHUP)
		return sigaction(SIGHUP, NULL, &hangup) < 0 || hangup.sa_handler != SIG_IGN;
	return number == SIGINT || number == SIGTERM || number == SIGQUIT;
}

void child_repeat_interrupt(const struct child *child)
{
	if (child->has_ended && WIFSIGNALED(child->status) && WTERMSIG(child->status) == SIGINT)
		raise(SIGINT);
}
