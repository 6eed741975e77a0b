/* incidents.c - makes what triggers watch for, and puppet.c cannot. It carries out each line of its
 * input and then prints "ok". A line that starts with '&' runs on a new thread.
 *
 *   open ID        and close ID: async span net/fetch     slow MS      a plain span, db/commit
 *   whole MS       gpu/kernel, with its own times         load VALUE   a floating counter
 *   relay N        N quick async spans with one id, begun and ended on different threads
 *   spans N        N plain spans                          pairs N      N async spans, net/other
 *   leaks N        N of those that never end        shut N       ends them after all
 *   crossed N      N times, one id ends on another thread and then comes back from there */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

static pthread_barrier_t turn;

static void *end_relays(void *count)
{
	for (long i = 0; i < *(long *)count; i++) {
		pthread_barrier_wait(&turn);
		WEFT_ASYNC_END("net", "fetch", 1);
		pthread_barrier_wait(&turn);
	}
	return NULL;
}

static void *cross_back(void *count)
{
	for (long i = 0; i < *(long *)count; i++) {
		pthread_barrier_wait(&turn);
		WEFT_ASYNC_END("net", "fetch", 1);
		WEFT_ASYNC_BEGIN("net", "fetch", 1);
		pthread_barrier_wait(&turn);
	}
	return NULL;
}

static void cross(long count)
{
	pthread_t other;

	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&other, NULL, cross_back, &count);
	for (long i = 0; i < count; i++) {
		WEFT_ASYNC_BEGIN("net", "fetch", 1);
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
		WEFT_ASYNC_END("net", "fetch", 1);
	}
	pthread_join(other, NULL);
}

static void relay(long count)
{
	pthread_t other;

	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&other, NULL, end_relays, &count);
	for (long i = 0; i < count; i++) {
		WEFT_ASYNC_BEGIN("net", "fetch", 1);
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
	}
	pthread_join(other, NULL);
}

static void *carry_out(void *line)
{
	char verb[16] = "";
	double value = strtod((char *)line + strcspn(line, " "), NULL);
	long n = (long)value;

	sscanf(line, "%15s", verb);
	if (!strcmp(verb, "open")) {
		WEFT_ASYNC_BEGIN("net", "fetch", n, WEFT_ARG("url", "/a"));
	} else if (!strcmp(verb, "close")) {
		WEFT_ASYNC_END("net", "fetch", n);
	} else if (!strcmp(verb, "slow")) {
		WEFT_SCOPE("db", "commit");
		usleep(n * 1000);
	} else if (!strcmp(verb, "whole")) {
		WEFT_COMPLETE("gpu", "kernel", weft_now() - n * 1000000, n * 1000000);
	} else if (!strcmp(verb, "load")) {
		WEFT_COUNTER("app", "load", value);
	} else if (!strcmp(verb, "relay")) {
		relay(n);
	} else if (!strcmp(verb, "crossed")) {
		cross(n);
	} else if (!strcmp(verb, "spans")) {
		while (n--) {
			WEFT_SCOPE("db", "query");
		}
	} else if (!strcmp(verb, "pairs")) {
		while (n--) {
			WEFT_ASYNC_BEGIN("net", "other", n);
			WEFT_ASYNC_END("net", "other", n);
		}
	} else if (!strcmp(verb, "leaks")) {
		while (n--)
			WEFT_ASYNC_BEGIN("net", "other", n);
	} else if (!strcmp(verb, "shut")) {
		while (n--)
			WEFT_ASYNC_END("net", "other", n);
	} else {
		exit(99);
	}
	return NULL;
}

int main(void)
{
	char line[256];
	pthread_t thread;

	while (fgets(line, sizeof(line), stdin)) {
		if (*line != '&')
			carry_out(line);
		else if (pthread_create(&thread, NULL, carry_out, line + 1) ||
			 pthread_join(thread, NULL))
			return 1;
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
