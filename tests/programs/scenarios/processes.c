/* processes.c - scenarios that fork, exec, close descriptors and die. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <weft.h>

#include "scenario.h"

static void *keep_busy(void *unused)
{
	for (;; usleep(2000)) {
		WEFT_SCOPE("app", "busy");
	}
	return unused;
}

static pid_t fork_by(const char *how)
{
	if (!strcmp(how, "_Fork"))
		return _Fork();
	if (!strcmp(how, "clone"))
		return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	return fork();
}

/* HOW COUNT: each child says its pid once it has emitted 1,000 numbered instants. */
SCENARIO(forks)
{
	for (int i = 0; i < 8; i++)
		pthread_detach(start_thread(keep_busy, NULL));
	for (long i = 0; i < number(args[1]); i++) {
		weft_span span = i % 2 ? WEFT_BEGIN("app", "forking") : 0;
		pid_t child = fork_by(args[0]);

		if (child == 0) {
			if (!strcmp(args[0], "daemon")) {
				WEFT_INSTANT("app", "detaching");
				REQUIRE(daemon(1, 1) == 0);
			}
			WEFT_SCOPE("app", "child");
			weft_end(span);
			for (int n = 0; n < 1000; n++)
				WEFT_INSTANT("app", "n", WEFT_ARG("n", n));
			say("%d", getpid());
			_exit(0);
		}
		await_success(child);
		weft_end(span);
	}
}

static volatile sig_atomic_t forks_left, is_child;

static void fork_now(int unused __attribute__((unused)))
{
	if (forks_left > 0) {
		forks_left--;
		is_child = fork() == 0;
	}
}

/* COUNT: children return from a handler into whatever event it interrupted. */
SCENARIO(fork_in_handler)
{
	int status;

	forks_left = (int)number(args[0]);
	WEFT_INSTANT("app", "first");
	signal(SIGALRM, fork_now);
	start_timer(SIGALRM, 100000, 2000000);
	while (forks_left && !is_child) {
		WEFT_SCOPE("app", "work");
	}
	if (is_child) {
		WEFT_INSTANT("child", "survived");
		_exit(0);
	}
	while (wait(&status) > 0)
		REQUIRE(status == 0);
}

/* COMMAND... */
SCENARIO(execs)
{
	WEFT_INSTANT("app", "before");
	execl("/", "/", NULL);
	WEFT_INSTANT("app", "after a failed exec");
	execvp(args[0], args);
	REQUIRE(!"exec failed");
}

static void *introduce(void *name)
{
	WEFT_INSTANT("app", "", WEFT_NAME((char *)name));
	prctl(PR_SET_NAME, name);
	return NULL;
}

static void choose_next_id(const char *before)
{
	int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);

	/* The setting is the namespace's, and this must be one that was made for the test. */
	REQUIRE(getppid() == 1 && write(fd, before, strlen(before)) > 0);
	close(fd);
}

/* Two processes have pid 500, and two threads tid 600. */
SCENARIO(reuses_ids)
{
	char *names[] = { "first child", "second child", "first thread", "second thread" };

	for (int i = 0; i < 2; i++) {
		choose_next_id("499");
		pid_t child = fork();
		if (child == 0) {
			weft_process_name(names[i]);
			introduce(names[i]);
			_exit(0);
		}
		await_success(child);
	}
	for (int i = 2; i < 4; i++) {
		choose_next_id("599");
		pthread_join(start_thread(introduce, names[i]), NULL);
		while (own_status("Threads") > 1)
			usleep(1000);
		usleep(10000); /* the id is freed just after the thread leaves that count */
	}
}

/* [UID]: closes everything, and perhaps drops privileges; then emits as many spans as it hears. */
SCENARIO(closes_all)
{
	weft_span span = WEFT_BEGIN("app", "across");
	struct stat info;

	say("ok");
	hear();
	closefrom(3);
	for (int fd = 3; fd < 3 + 64; fd++)
		REQUIRE(memfd_create("victim", 0) == fd);
	REQUIRE(!args[0] || setuid(number(args[0])) == 0);
	say("ok");
	for (long count; (count = hear()) >= 0; say("ok")) {
		while (count-- > 0) {
			WEFT_SCOPE("app", "after");
		}
	}
	weft_end(span);
	for (int fd = 3; fd < 3 + 64; fd++)
		REQUIRE(fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && !info.st_size);
	_exit(0); /* a leak check cannot run once the user has changed */
}

SCENARIO(without_standard_files)
{
	closefrom(0);
	WEFT_INSTANT("app", "traced");
	for (int fd = 0; fd < 3; fd++)
		REQUIRE(open("/dev/null", O_RDWR) == fd);
}

static void exit_now(int unused __attribute__((unused)))
{
	_exit(0);
}

static _Noreturn void count_until(int signal_number, long ns, bool warm, volatile long *returned)
{
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGSEGV, SIG_DFL);
	signal(SIGALRM, exit_now);
	if (warm)
		WEFT_INSTANT("app", "warm");
	start_timer(signal_number, ns, 0);
	for (;; ++*returned)
		WEFT_COUNTER("app", "n", *returned);
}

/* COUNT SEED: says each child's pid and how many of its calls returned before a signal ended or
 * stopped it. Some are hit during their very first event. */
SCENARIO(dies)
{
	static const int signals[] = { SIGKILL, SIGSEGV, SIGALRM, SIGSTOP };
	long *returned =
		mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	srandom(number(args[1]));
	for (long i = 0; i < number(args[0]); i++) {
		bool warm = i % 5;
		long ns = 1 + random() % (warm ? 30000 : 300000);

		*returned = 0;
		pid_t child = fork();
		if (child == 0)
			count_until(signals[i % 4], ns, warm, returned);
		REQUIRE(waitpid(child, NULL, WUNTRACED) == child);
		say("%d %ld", child, *returned);
	}
	hear();
}

/* COUNT: short lives, one after another. Says for each how long its first event took, how often
 * that slept, and how many threads it had. */
SCENARIO(short_lives)
{
	for (long i = 0; i < number(args[0]); i++) {
		pid_t child = fork();

		if (child == 0) {
			struct rusage before, after;

			getrusage(RUSAGE_SELF, &before);
			int64_t start_ns = weft_now();
			weft_end(WEFT_BEGIN("app", "life"));
			int64_t took_ns = weft_now() - start_ns;
			getrusage(RUSAGE_SELF, &after);
			say("%ld %ld %ld", (long)took_ns, after.ru_nvcsw - before.ru_nvcsw,
			    own_status("Threads"));
			_exit(0);
		}
		await_success(child);
	}
}

/* Starts as many more children as it hears. They emit once, and once more when it ends. */
SCENARIO(crowd)
{
	int ready[2], leave[2];
	char byte = 0;

	REQUIRE(pipe(ready) == 0 && pipe(leave) == 0);
	for (long count; (count = hear()) >= 0; say("ok")) {
		while (count-- > 0) {
			if (fork() == 0) {
				close(leave[1]);
				WEFT_INSTANT("app", "here");
				REQUIRE(write(ready[1], &byte, 1) == 1 &&
					read(leave[0], &byte, 1) == 0);
				WEFT_INSTANT("app", "leaving");
				_exit(0);
			}
			REQUIRE(read(ready[0], &byte, 1) == 1);
		}
	}
	close(leave[1]);
	while (wait(NULL) > 0)
		;
}

/* COMMAND...: says its peak memory in KiB. */
SCENARIO(peak_of)
{
	struct rusage usage;
	pid_t child = fork();

	if (child == 0)
		_exit(execvp(args[0], args));
	await_success(child);
	getrusage(RUSAGE_CHILDREN, &usage);
	say("%ld", usage.ru_maxrss);
}

/* UID */
SCENARIO(drops_privileges)
{
	WEFT_INSTANT("app", "secret");
	REQUIRE(setuid(number(args[0])) == 0);
	WEFT_INSTANT("app", "dropped");
	say("ok");
	hear();
	WEFT_INSTANT("app", "later");
	say("ok");
	pause();
}
