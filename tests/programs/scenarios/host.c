/* host.c - scenarios for a program that does not link the library, but loads plug-ins that do. */
#include <dirent.h>
#include <dlfcn.h>
#include <semaphore.h>

#include "scenario.h"

static void (*emit)(void);
static sem_t asked, answered;

static void *load(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);

	REQUIRE(plugin);
	emit = (void (*)(void))dlsym(plugin, "plugin_emit");
	return plugin;
}

static void *serve(void *unused)
{
	for (; sem_wait(&asked) == 0 && emit; sem_post(&answered))
		emit();
	return unused;
}

static int count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

/* A B: loads each in turn, as often as it hears, and has two threads call it. Says its address
 * space, memory and descriptors. The second thread outlives them all. */
SCENARIO(reloads)
{
	pthread_t worker = start_thread(serve, NULL);

	for (long rounds; (rounds = hear()) >= 0;) {
		for (long i = 0; i < 2 * rounds; i++) {
			void *plugin = load(args[i % 2]);

			emit();
			sem_post(&asked);
			sem_wait(&answered);
			REQUIRE(dlclose(plugin) == 0 &&
				!dlopen(args[i % 2], RTLD_NOW | RTLD_NOLOAD));
		}
		say("%ld %ld %d", own_status("VmSize"), own_status("RssAnon"), count_descriptors());
	}
	emit = NULL;
	sem_post(&asked);
	pthread_join(worker, NULL);

	pid_t child = fork();
	if (child == 0)
		_exit(0);
	await_success(child);
}

/* PLUGIN...: loads one more and calls it, each time that it hears. */
SCENARIO(loads)
{
	for (; hear() >= 0 && *args; say("ok")) {
		load(*args++);
		emit();
	}
}

static void *flood(void *unused)
{
	emit();
	sem_post(&answered);
	for (;;)
		emit();
	return unused;
}

/* PLUGIN: exits while threads are inside it. */
SCENARIO(exits_with_plugin)
{
	load(args[0]);
	for (int i = 0; i < 2; i++) {
		pthread_detach(start_thread(flood, NULL));
		sem_wait(&answered);
	}
}

static _Atomic long handled;

static void on_alarm(int unused __attribute__((unused)))
{
	/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): errno is what is being tested */
	errno = EDOM;
	emit();
	REQUIRE(errno == EDOM);
	/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */
	handled++;
}

static void *be_interrupted(void *count)
{
	const long wanted = *(long *)count;
	sigset_t alarm;
	long own = 0;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	for (size_t size = 1; handled < wanted; size = size * 7 % 100003) {
		void *volatile memory = malloc(size);

		free(memory);
		/* The thread's first event, and the process's, is the handler's. */
		for (int i = 0; handled && i < 4; i++, own++)
			emit();
	}
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	*(long *)count = own + handled;
	return NULL;
}

static int count_handlers(void)
{
	struct sigaction action;
	int count = 0;

	for (int i = 1; i < NSIG; i++)
		count += sigaction(i, NULL, &action) == 0 && action.sa_handler != SIG_DFL;
	return count;
}

/* PLUGIN SIGNALS: a handler at 10 kHz emits too. Says how many spans there were in all. */
SCENARIO(interrupted)
{
	long count = number(args[1]);
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	signal(SIGALRM, on_alarm);

	int handlers = count_handlers();
	load(args[0]);
	start_timer(SIGALRM, 100000, 100000);
	pthread_join(start_thread(be_interrupted, &count), NULL);
	REQUIRE(count_handlers() == handlers);
	say("%ld", count);
}
