/* leaving.c - leaves libc's calls in unusual ways, and knows nothing of weft. */

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int shared;
static sigjmp_buf back;
static int never[2];

/* Enough events to fill several chunks, with none of the parent's descriptors. */
static int borrow(void *unused)
{
	closefrom(3);
	for (int i = 0; i < 20000; i++)
		fdatasync(-1);
	shared++;
	_exit(unused != NULL);
}

static void children(void)
{
	static char stack[1 << 16];

	fsync(-1);
	if (!vfork())	      /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		borrow(NULL); /* NOLINT(clang-analyzer-unix.Vfork) */
	if (!_Fork())
		_exit(!syncfs(-1));
	for (int i = 0; i < 100; i++)
		fsync(-1);
	clone(borrow, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
	fsync(-1);
	while (wait(NULL) > 0)
		continue;
	printf("%d\n", shared);
}

static int wait_and_borrow(void *unused)
{
	while (!shared)
		sched_yield();
	return borrow(unused);
}

static void sharer(void)
{
	static char stack[1 << 16];

	clone(wait_and_borrow, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
	if (!vfork()) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		_exit(0);
	for (int i = 0; i < 100; i++)
		fsync(-1);
	shared = 1;
	while (wait(NULL) > 0)
		continue;
	printf("%d\n", shared);
}

/* Each of two generations says what vfork() left in errno, and how its child ended. */
static void generations(void)
{
	for (int i = 0; i < 2; i++) {
		int status;

		errno = EDOM;
		if (!vfork()) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
			_exit(7);
		printf("%d ", errno == EDOM);
		wait(&status);
		printf("%d\n", WEXITSTATUS(status));
		fflush(stdout);
		fsync(-1);
		if (i == 0 && fork() && wait(NULL))
			return;
	}
}

static void jump(int signal)
{
	siglongjmp(back, signal); /* NOLINT(bugprone-signal-handler) */
}

static void jumps(void)
{
	signal(SIGPIPE, jump);
	close(never[0]);
	for (volatile int i = 0; i < 300; i++)
		if (!sigsetjmp(back, 1) && write(never[1], "!", 1))
			return;
	fsync(-1);
}

static void clean_up(void *unused)
{
	shared = fsync(-1) && !unused;
}

static void *reader(void *result)
{
	char byte;

	pthread_cleanup_push(clean_up, NULL);
	shared = (int)read(never[0], &byte, 1);
	pthread_cleanup_pop(0);
	return result;
}

static void cancels(void)
{
	pthread_t thread;
	void *result;

	pthread_create(&thread, NULL, reader, NULL);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	printf("%d %d\n", shared, result == PTHREAD_CANCELED);
}

int main(int count, char **words)
{
	if (count != 2 || pipe(never))
		return 1;
	if (!strcmp(words[1], "children"))
		children();
	else if (!strcmp(words[1], "sharer"))
		sharer();
	else if (!strcmp(words[1], "generations"))
		generations();
	else if (!strcmp(words[1], "jumps"))
		jumps();
	else
		cancels();
	return 0;
}
