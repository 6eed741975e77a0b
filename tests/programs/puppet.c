/* puppet.c - a traced program that tests steer. It carries out each argument or, given none, each
 * line of its input, and then prints "ok". N is a number, and TEXT the rest of the line.
 *
 *   spans N        N plain spans, db/query            begin TEXT     opens a span, app/TEXT
 *   numbered N     N instants, app/n, with n = 0...   end            ends the innermost
 *   threads N M    N threads of M spans at once       instant TEXT   app/TEXT
 *   churn N        N threads in turn, one span each   counter N      app/level
 *   categories     an instant in each of several      trigger TEXT   weft_trigger()
 *   flow_out N     and flow_in N: category rpc        hit N TEXT     a hotness counter
 *   step N         iteration N of "loop"              name TEXT      names the process
 *   sleep N        for N ms                           flood          spans for ever, after its "ok"
 *   exit N                                            rank N         the trace's metadata
 *   request        a span in a new chain              fork           goes on in a child, then here
 *   close_all      closes the library's descriptors
 *   thread_name TEXT and kernel_name TEXT name the thread, for weft and for the kernel
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft.h>

#define NESTING_MAX 1024

static weft_span open_spans[NESTING_MAX];
static int depth;
static pthread_barrier_t all_done;

static void *spans(void *count)
{
	for (long i = 0; i < *(long *)count; i++) {
		WEFT_SCOPE("db", "query");
	}
	return NULL;
}

static void *spans_together(void *count)
{
	spans(count);
	pthread_barrier_wait(&all_done);
	return NULL;
}

static void run_threads(long count, void *(*work)(void *), long each)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_barrier_init(&all_done, NULL, count);
	for (long i = 0; i < count; i++)
		if (pthread_create(&threads[i], &small, work, &each))
			exit(1);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static void categories(void)
{
	WEFT_INSTANT("db", "db");
	WEFT_INSTANT("net", "net");
	WEFT_INSTANT("net.verbose", "net.verbose");
	WEFT_INSTANT(WEFT_DEBUG("db"), "debug");
	WEFT_INSTANT(WEFT_CRITICAL("db"), "critical");
}

static void request(void)
{
	weft_chain chain = weft_chain_begin();

	weft_end(WEFT_BEGIN("app", "request"));
	weft_chain_end(chain);
}

static void say_ok(void)
{
	puts("ok");
	fflush(stdout);
}

static void carry_out(char *line)
{
	static long next_number;
	char *text = line + strcspn(line, " "), *rest;

	if (*text)
		*text++ = '\0';

	long n = strtol(text, &rest, 10);
	if (!strcmp(line, "spans")) {
		spans(&n);
	} else if (!strcmp(line, "numbered")) {
		for (; n > 0; n--, next_number++)
			WEFT_INSTANT("app", "n", WEFT_ARG("n", next_number));
	} else if (!strcmp(line, "threads")) {
		run_threads(n, spans_together, strtol(rest, NULL, 10));
	} else if (!strcmp(line, "churn")) {
		while (n-- > 0)
			run_threads(1, spans, 1);
	} else if (!strcmp(line, "categories")) {
		categories();
	} else if (!strcmp(line, "begin") && depth < NESTING_MAX) {
		open_spans[depth] =
			WEFT_BEGIN("app", "", WEFT_NAME(text), WEFT_ARG("depth", depth));
		depth++;
	} else if (!strcmp(line, "end") && depth) {
		weft_end(open_spans[--depth]);
	} else if (!strcmp(line, "instant")) {
		WEFT_INSTANT("app", "", WEFT_NAME(text));
	} else if (!strcmp(line, "counter")) {
		WEFT_COUNTER("app", "level", n);
	} else if (!strcmp(line, "trigger")) {
		weft_trigger(text);
	} else if (!strcmp(line, "flow_out")) {
		WEFT_FLOW_OUT("rpc", n);
	} else if (!strcmp(line, "flow_in")) {
		WEFT_FLOW_IN("rpc", n);
	} else if (!strcmp(line, "hit")) {
		WEFT_HIT_DYNAMIC(rest + (*rest == ' '), n);
	} else if (!strcmp(line, "step")) {
		WEFT_STEP("loop", n);
	} else if (!strcmp(line, "name")) {
		weft_process_name(text);
	} else if (!strcmp(line, "kernel_name")) {
		pthread_setname_np(pthread_self(), text);
	} else if (!strcmp(line, "thread_name")) {
		weft_thread_name(text);
	} else if (!strcmp(line, "rank")) {
		WEFT_METADATA("rank", n);
	} else if (!strcmp(line, "request")) {
		request();
	} else if (!strcmp(line, "fork")) {
		fork();
		wait(NULL);
	} else if (!strcmp(line, "close_all")) {
		closefrom(3);
	} else if (!strcmp(line, "sleep")) {
		usleep(n * 1000);
	} else if (!strcmp(line, "flood")) {
		say_ok();
		for (n = 1000;;)
			spans(&n);
	} else {
		exit(strcmp(line, "exit") ? 99 : (int)n);
	}
}

int main(int argc, char **argv)
{
	char line[8192];

	for (int i = 1; i < argc; i++)
		carry_out(argv[i]);
	while (argc == 1 && fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		carry_out(line);
		say_ok();
	}
	return 0;
}
