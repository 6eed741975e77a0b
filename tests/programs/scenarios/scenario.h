/* scenario.h - `guest NAME ARG...` runs one scenario: a program that is hard on the library. */
#pragma once
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct scenario {
	const char *name;
	void (*run)(char **args);
	struct scenario *next;
};

extern struct scenario *scenarios;

#define SCENARIO(name)                                                         \
	static void run_##name(char **args);                                   \
	__attribute__((constructor)) static void register_##name(void)         \
	{                                                                      \
		static struct scenario scenario = { #name, run_##name, NULL }; \
		scenario.next = scenarios;                                     \
		scenarios = &scenario;                                         \
	}                                                                      \
	static void run_##name(char **args __attribute__((unused)))

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
_Noreturn void fail(const char *file, int line, const char *condition);

long number(const char *text);
/* These two make no system call but write() and read(). hear() returns the number on the next
 * line, or -1 at the end of the input. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
long hear(void);

pthread_t start_thread(void *(*work)(void *), void *argument);
void await_success(pid_t child);
/* A number from /proc/self/status, such as "VmRSS". */
long own_status(const char *field);
/* Sends the process a signal after this long, and then at that interval unless it is 0. */
void start_timer(int signal_number, long first_ns, long interval_ns);
