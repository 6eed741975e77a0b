#include <stdarg.h>
#include <time.h>

#include "scenario.h"

struct scenario *scenarios;

void fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not so: %s (errno %d)\n", file, line, condition, errno);
	_exit(99);
}

long number(const char *text)
{
	REQUIRE(text);
	return strtol(text, NULL, 10);
}

void say(const char *format, ...)
{
	char line[256];
	va_list arguments;

	va_start(arguments, format);
	int len = vsnprintf(line, sizeof(line) - 1, format, arguments);
	va_end(arguments);
	line[len++] = '\n';
	REQUIRE(write(STDOUT_FILENO, line, len) == len);
}

long hear(void)
{
	long value = 0;

	for (char c; read(STDIN_FILENO, &c, 1) == 1; value = value * 10 + c - '0')
		if (c == '\n')
			return value;
	return -1;
}

pthread_t start_thread(void *(*work)(void *), void *argument)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	REQUIRE(pthread_create(&thread, &small, work, argument) == 0);
	pthread_attr_destroy(&small);
	return thread;
}

void await_success(pid_t child)
{
	int status;

	REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

long own_status(const char *field)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256];
	long value = -1;

	REQUIRE(file);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			value = number(line + strlen(field) + 1);
	fclose(file);
	return value;
}

void start_timer(int signal_number, long first_ns, long interval_ns)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number };
	struct itimerspec times = { { 0, interval_ns }, { 0, first_ns } };
	timer_t timer;

	REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	REQUIRE(timer_settime(timer, 0, &times, NULL) == 0);
}

int main(int argc, char **argv)
{
	for (const struct scenario *scenario = scenarios; scenario; scenario = scenario->next) {
		if (argc > 1 && !strcmp(argv[1], scenario->name)) {
			scenario->run(argv + 2);
			return 0;
		}
	}
	return 2;
}
