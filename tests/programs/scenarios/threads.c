/* threads.c - scenarios with many threads, with signal handlers, and with heavy or steady load. */
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <weft.h>

#include "scenario.h"

#define THREADS_MAX 1000

static long each;
static pthread_barrier_t together;

static void run_together(long count, void *(*work)(void *))
{
	pthread_t threads[THREADS_MAX];

	pthread_barrier_init(&together, NULL, count);
	for (long i = 0; i < count; i++)
		threads[i] = start_thread(work, (void *)i);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void *tick(void *index)
{
	char name[32];

	snprintf(name, sizeof(name), "worker %ld", (long)index);
	weft_thread_name(name);
	for (long i = 0; i < each; i++, usleep(10000))
		WEFT_INSTANT("app", "tick");
	pthread_barrier_wait(&together);
	return NULL;
}

/* THREADS EVENTS: at 100 a second each. */
SCENARIO(ticking_threads)
{
	each = number(args[1]);
	run_together(number(args[0]), tick);
}

static void *say_goodbye(void *n)
{
	WEFT_COUNTER("app", "n", (long)n);
	return NULL;
}

/* Runs as many threads in turn as it hears, and says the size of its private memory. */
SCENARIO(passing_threads)
{
	for (long n = 0, count; (count = hear()) >= 0; say("%ld", own_status("RssAnon")))
		while (count-- > 0)
			pthread_join(start_thread(say_goodbye, (void *)n++), NULL);
}

static void *rush(void *unused)
{
	WEFT_INSTANT("app", "ready");
	pthread_barrier_wait(&together);
	for (long i = 0; i < each; i++) {
		WEFT_SCOPE("app", "rush");
	}
	return unused;
}

/* THREADS: each emits as many spans as it hears. Says its peak memory. */
SCENARIO(rushes)
{
	while ((each = hear()) >= 0) {
		run_together(number(args[0]), rush);
		say("%ld", own_status("VmHWM"));
	}
}

static void *use_everything(void *index)
{
	static weft_track track = WEFT_TRACK("device", "queue");

	pthread_barrier_wait(&together);
	weft_thread_name("mixer");
	weft_process_name("mixed");
	WEFT_METADATA("thread", (long)index);
	weft_trigger("started");
	for (long i = 0; i < each; i++) {
		weft_chain chain = weft_chain_begin();
		WEFT_SCOPE("app", "outer", WEFT_ARG("i", i), WEFT_ARG("text", "some words"));

		WEFT_SCOPE(WEFT_DEBUG("off"), "never");
		WEFT_COUNTER("app", "level", i);
		WEFT_INSTANT("app", "queued", WEFT_ON(&track));
		WEFT_HIT("hot");
		WEFT_HIT_DYNAMIC(i % 2 ? "odd" : "even", 1);
		weft_chain_end(chain);
	}
	return NULL;
}

/* THREADS: new ones use every kind of call, as many times as it hears. */
SCENARIO(mixes)
{
	for (; (each = hear()) >= 0; say("ok"))
		run_together(number(args[0]), use_everything);
}

static void *pass_by(void *unused)
{
	WEFT_INSTANT("app", "passing");
	return unused;
}

static void *stay(void *unused)
{
	WEFT_INSTANT("app", "staying");
	prctl(PR_SET_NAME, "renamed");
	say("ok");
	hear();
	WEFT_INSTANT("app", "going");
	say("ok");
	hear();
	return unused;
}

/* One thread is gone at once. Another renames itself after an event, and stays. */
SCENARIO(renames)
{
	weft_process_name(args[0]);
	WEFT_INSTANT("app", "main");
	pthread_join(start_thread(pass_by, NULL), NULL);
	pthread_join(start_thread(stay, NULL), NULL);
}

static sigjmp_buf escape;

static void jump_out(int unused __attribute__((unused)))
{
	siglongjmp(escape, 1);
}

/* JUMPS: a handler keeps jumping out of events. Then 1,000 numbers follow, at the same depth. */
SCENARIO(jumps)
{
	static volatile long count;

	WEFT_INSTANT("work", "first");
	signal(SIGALRM, jump_out);
	if (!sigsetjmp(escape, 1))
		start_timer(SIGALRM, 100000, 137000);
	while (++count < number(args[0])) {
		for (;;) {
			WEFT_SCOPE("work", "work");
		}
	}
	signal(SIGALRM, SIG_IGN);
	WEFT_INSTANT("work", "last");
	for (int n = 0; n < 1000; n++)
		WEFT_COUNTER("app", "n", n);
}

/* Emits as many spans as it hears, and says how many page faults that took. */
SCENARIO(faults)
{
	struct rusage before, after;

	for (long count; (count = hear()) >= 0; say("%ld", after.ru_minflt - before.ru_minflt)) {
		getrusage(RUSAGE_SELF, &before);
		while (count-- > 0) {
			WEFT_SCOPE("app", "work");
		}
		getrusage(RUSAGE_SELF, &after);
	}
}

/* BURST: counts up, this many each millisecond, until its input ends; then says how far. */
SCENARIO(counts)
{
	long n = 0;

	WEFT_COUNTER("app", "n", n++);
	say("ok");
	while (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 1) == 0)
		for (long i = number(args[0]); i > 0; i--)
			WEFT_COUNTER("app", "n", n++);
	say("%ld", n);
}

/* Takes as many steps up and down a stack as it hears. A span's begin and end both carry its id. */
SCENARIO(wanders)
{
	struct {
		weft_span span;
		long id;
	} open[40];
	long depth = 0, events = 0;

	for (long steps; (steps = hear()) >= 0; say("%ld", events)) {
		for (; steps > 0; steps--, events++) {
			if (depth == 0 || (depth < 40 && random() % 2)) {
				open[depth].id = events;
				open[depth++].span =
					WEFT_BEGIN("app", "level", WEFT_ARG("began", events));
			} else {
				depth--;
				WEFT_END(open[depth].span, WEFT_ARG("ended", open[depth].id));
			}
		}
	}
}

/* COUNT: says its peak memory after that many different names. */
SCENARIO(distinct_names)
{
	for (long i = 0, count = number(args[0]); i < count; i++) {
		char name[32];

		snprintf(name, sizeof(name), "name %ld", i);
		WEFT_SCOPE_DYNAMIC("app", name);
		memset(name, 'x', 8);
	}
	say("%ld", own_status("RssAnon"));
}

/* COUNT: two processes pass a number back and forth through memory. */
SCENARIO(bounces)
{
	_Atomic long *ball =
		mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = fork();

	for (long n = child ? 0 : 1, count = number(args[0]); n <= count; n += 2) {
		for (int spins = 0; atomic_load_explicit(ball, memory_order_acquire) != n; spins++)
			if (spins > 20000)
				usleep(1);
		if (n)
			WEFT_FLOW_IN("ball", n);
		if (n < count)
			WEFT_FLOW_OUT("ball", n + 1);
		atomic_store_explicit(ball, n + 1, memory_order_release);
	}
	if (child)
		await_success(child);
}

/* Each time that it hears, emits a span with the wall clock's readings around its start. */
SCENARIO(tells_time)
{
	for (struct timespec before, after; hear() >= 0; say("ok")) {
		clock_gettime(CLOCK_REALTIME, &before);
		weft_span span = WEFT_BEGIN("app", "time");
		clock_gettime(CLOCK_REALTIME, &after);
		WEFT_END(span, WEFT_ARG("before_s", before.tv_sec),
			 WEFT_ARG("before_ns", before.tv_nsec), WEFT_ARG("after_s", after.tv_sec),
			 WEFT_ARG("after_ns", after.tv_nsec));
	}
}
