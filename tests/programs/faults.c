/* faults.c - serves a few requests, one of which is slow for a reason that the first argument
 * names: sleep, mutex, hog, fsync or loop. `threads` only runs a traced and an untraced thread,
 * and `lasting` a traced one that stays until the daemon has seen it. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <weft.h>

#define REQUESTS 5
#define SLOW_ONE 3
#define FAULT_US 100000
#define DIRTY_MIB 32

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* The search for leaks would be one more process in the tree. */
int __lsan_is_turned_off(void)
{
	return 1;
}
#endif

static void check(long result)
{
	if (result < 0) {
		perror("faults");
		exit(1);
	}
}

static long cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Under the names of shop::burn(long) and shop::checkout(long), for the stacks. */
void burn(long us) __asm__("_ZN4shop4burnEl");
void checkout(long us) __asm__("_ZN4shop8checkoutEl");

__attribute__((noinline)) void burn(long us)
{
	for (long end_us = cpu_us() + us; cpu_us() < end_us;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

__attribute__((noinline)) void checkout(long us)
{
	WEFT_SCOPE("shop", "hot loop");
	burn(us);
}

/* Where it is allowed, so that the rest of a busy machine adds no fault of its own. */
static void take_precedence(int priority)
{
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority });
}

static void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	check(sched_setaffinity(0, sizeof(cpus), &cpus));
}

static void tell(int fd, int number)
{
	check(write(fd, &number, sizeof(number)));
}

static int hear(int fd)
{
	int number;

	return read(fd, &number, sizeof(number)) == sizeof(number) ? number : -1;
}

/* Returns a socket to a new process, which serves it until it is closed. */
static int start(const char *name, void (*serve)(int fd))
{
	int pair[2];

	check(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	if (fork()) {
		close(pair[1]);
		hear(pair[0]);
		return pair[0];
	}
	close(pair[0]);
	prctl(PR_SET_NAME, name);
	serve(pair[1]);
	exit(0);
}

static void stop(int fd)
{
	close(fd);
	wait(NULL);
}

static void call(int fd, int number, int hop)
{
	WEFT_SCOPE("rpc", "call");
	WEFT_FLOW_OUT("rpc", 2 * number + hop);
	tell(fd, number);
	hear(fd);
}

static void serve_storage(int fd)
{
	tell(fd, 0);
	for (int number; (number = hear(fd)) >= 0; tell(fd, 0)) {
		WEFT_SCOPE("storage", "nap");
		WEFT_FLOW_IN("rpc", 2 * number + 1);
		usleep(number == SLOW_ONE ? FAULT_US : 500);
	}
}

static void serve_gateway(int fd)
{
	int storage = start("storage", serve_storage);

	tell(fd, 0);
	for (int number; (number = hear(fd)) >= 0; tell(fd, 0)) {
		WEFT_SCOPE("gateway", "route");
		WEFT_FLOW_IN("rpc", 2 * number);
		call(storage, number, 1);
	}
	stop(storage);
}

static void fault_sleep(void)
{
	int gateway = start("gateway", serve_gateway);

	for (int i = 0; i < REQUESTS; i++) {
		WEFT_SCOPE("shop", "request");
		call(gateway, i, 0);
	}
	stop(gateway);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *hold_mutex(void *is_held)
{
	weft_thread_name("janitor");
	pthread_mutex_lock(&mutex);
	{
		WEFT_SCOPE("shop", "compact");
		pthread_barrier_wait(is_held);
		usleep(FAULT_US);
	}
	pthread_mutex_unlock(&mutex);
	return NULL;
}

static void fault_mutex(void)
{
	pthread_barrier_t is_held;
	pthread_t janitor = 0;

	pthread_barrier_init(&is_held, NULL, 2);
	for (int i = 0; i < REQUESTS; i++) {
		if (i == SLOW_ONE) {
			pthread_create(&janitor, NULL, hold_mutex, &is_held);
			pthread_barrier_wait(&is_held);
		}
		WEFT_SCOPE("shop", "request");
		pthread_mutex_lock(&mutex);
		burn(500);
		pthread_mutex_unlock(&mutex);
	}
	pthread_join(janitor, NULL);
}

/* It writes no event, so only the kernel can name it. */
static void serve_hog(int fd)
{
	take_precedence(2);
	tell(fd, 0);
	while (hear(fd) >= 0)
		burn(FAULT_US);
}

static void fault_hog(void)
{
	stay_on_this_cpu();

	int hog = start("hog", serve_hog);
	setpriority(PRIO_PROCESS, 0, 10);
	for (int i = 0; i < REQUESTS; i++) {
		WEFT_SCOPE("shop", "request");
		if (i == SLOW_ONE)
			tell(hog, 0);
		burn(5000);
	}
	stop(hog);
}

static void fault_fsync(void)
{
	static char block[1 << 20] = "not a hole";
	int fd = open(".", O_TMPFILE | O_WRONLY, 0600);

	check(fd);
	for (int i = 0; i < REQUESTS; i++) {
		for (int j = 0; i == SLOW_ONE && j < DIRTY_MIB; j++)
			check(write(fd, block, sizeof(block)));
		WEFT_SCOPE("shop", "request");
		burn(200);
		if (i == SLOW_ONE) {
			WEFT_SCOPE("shop", "fsync");
			check(fsync(fd));
		}
	}
}

static void fault_loop(void)
{
	for (int i = 0; i < REQUESTS; i++) {
		WEFT_SCOPE("shop", "request");
		checkout(i == SLOW_ONE ? FAULT_US : 500);
	}
}

static void *doze(void *is_traced)
{
	if (is_traced) {
		weft_thread_name("a name that is too long for the kernel");
		WEFT_SCOPE("shop", "doze");
		usleep(50000);
	} else {
		prctl(PR_SET_NAME, "untraced");
		usleep(50000);
	}
	return NULL;
}

static void threads(void)
{
	pthread_t traced, untraced;

	pthread_create(&traced, NULL, doze, "traced");
	pthread_create(&untraced, NULL, doze, NULL);
	pthread_join(traced, NULL);
	pthread_join(untraced, NULL);
}

/* A request has the daemon take in all that has happened, this thread's birth included. */
static void *doze_until_seen(void *is_traced)
{
	doze(is_traced);
	/* NOLINTNEXTLINE(cert-env33-c): a fixed command */
	check(-(system("weft status >/dev/null") != 0));
	return NULL;
}

static void lasting_thread(void)
{
	pthread_t traced;

	pthread_create(&traced, NULL, doze_until_seen, "traced");
	pthread_join(traced, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = { { "sleep", fault_sleep },	    { "mutex", fault_mutex },
		      { "hog", fault_hog },	    { "fsync", fault_fsync },
		      { "loop", fault_loop },	    { "threads", threads },
		      { "lasting", lasting_thread } };

	for (size_t i = 0; argc == 2 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (!strcmp(argv[1], modes[i].name)) {
			take_precedence(1);
			modes[i].run();
			return 0;
		}
	}
	return 2;
}
