/* events.c - times one form of trace point: events FORM COUNT [THREADS].
 * Prints the CPU time of one repetition in ns: that of the best of several equal rounds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>
#include <weft_wire.h>

#define ROUNDS 10

static const char *volatile short_text = "SELECT 1";

static void spans(long count)
{
	for (long i = 0; i < count; i++) {
		WEFT_SCOPE("bench", "span");
	}
}

static void spans_with_arguments(long count)
{
	for (long i = 0; i < count; i++) {
		WEFT_SCOPE("bench", "span", WEFT_ARG("a", i), WEFT_ARG("b", count),
			   WEFT_ARG("text", short_text));
	}
}

static void dynamic_spans(long count)
{
	for (long i = 0; i < count; i++) {
		WEFT_SCOPE_DYNAMIC("bench", short_text);
	}
}

static void chained_spans(long count)
{
	weft_chain chain = weft_chain_begin();

	spans(count);
	weft_chain_end(chain);
}

/* A whole request: a new chain, a span in it, and a child that is made ready to send. */
static void requests(long count)
{
	char traceparent[WEFT_TRACEPARENT_SIZE];

	for (long i = 0; i < count; i++) {
		weft_chain chain = weft_chain_begin();
		weft_span span = WEFT_BEGIN("bench", "request");

		weft_chain_to_traceparent(weft_chain_child(), traceparent);
		weft_end(span);
		weft_chain_end(chain);
	}
}

/* The other end: a span in the caller's chain. */
static void serves(long count)
{
	for (long i = 0; i < count; i++) {
		weft_chain saved = weft_chain_enter(weft_chain_from_traceparent(
			"00-0123456789abcdef00000000000000ff-fedcba9876543210-01"));

		weft_end(WEFT_BEGIN("bench", "serve"));
		weft_chain_restore(saved);
	}
}

static void ends_with_arguments(long count)
{
	for (long i = 0; i < count; i++) {
		weft_span span = WEFT_BEGIN("bench", "span");

		WEFT_END(span, WEFT_ARG("status", i));
	}
}

static void completes(long count)
{
	int64_t now_ns = weft_now();

	for (long i = 0; i < count; i++)
		WEFT_COMPLETE("bench", "complete", now_ns + i, 1);
}

static void steps(long count)
{
	for (long i = 0; i < count; i++)
		WEFT_STEP("loop", i);
}

static void questions(long count)
{
	for (long i = 0; i < count; i++)
		if (!WEFT_ENABLED("bench"))
			abort();
}

static void thread_names(long count)
{
	for (long i = 0; i < count; i++)
		weft_thread_name(short_text);
}

static void instants(long count)
{
	for (long i = 0; i < count; i++)
		WEFT_INSTANT("bench", "instant");
}

static void counters(long count)
{
	for (long i = 0; i < count; i++)
		WEFT_COUNTER("bench", "counter", i);
}

static void asyncs(long count)
{
	for (long i = 0; i < count / 2; i++) {
		WEFT_ASYNC_BEGIN("bench", "async", i + 8);
		WEFT_ASYNC_END("bench", "async", i);
	}
}

static unsigned long scramble(unsigned long i)
{
	i *= 0x9e3779b1;
	return (i ^ i >> 15) * 0x85ebca6b >> 13;
}

/* 50,000 are open at once, and they end in no order. */
static void crowded_asyncs(long count)
{
	static _Thread_local unsigned long begun; /* in all rounds */

	for (long i = 0; i < count / 2; i++, begun++) {
		unsigned long id = begun < 50000 ? begun : scramble(begun) % 50000;

		if (begun >= 50000)
			WEFT_ASYNC_END("bench", "async", id);
		WEFT_ASYNC_BEGIN("bench", "async", id);
	}
}

/* 50,000 begin, and then all of those end. */
static void async_waves(long count)
{
	static _Thread_local unsigned long made; /* in all rounds */

	for (long i = 0; i < count; i++, made++) {
		if (made / 50000 % 2)
			WEFT_ASYNC_END("bench", "async", made % 50000);
		else
			WEFT_ASYNC_BEGIN("bench", "async", made % 50000);
	}
}

static void flows(long count)
{
	for (long i = 0; i < count / 2; i++) {
		WEFT_FLOW_OUT("bench", i);
		WEFT_FLOW_IN("bench", i);
	}
}

static void departures(long count)
{
	for (long i = 0; i < count; i++)
		WEFT_FLOW_OUT("bench", i);
}

static void arrivals(long count)
{
	for (long i = 0; i < count; i++)
		WEFT_FLOW_IN("bench", i);
}

static void timed(long count)
{
	static weft_track track = WEFT_TRACK("GPU 0", "stream");
	int64_t now_ns = weft_now();

	for (long i = 0; i < count; i++)
		WEFT_INSTANT("bench", "timed", WEFT_AT(now_ns + i), WEFT_ON(&track));
}

static void hits(long count)
{
	for (long i = 0; i < count; i++)
		WEFT_HIT("hit");
}

static void named_hits(long count)
{
	for (long i = 0; i < count; i++)
		WEFT_HIT_DYNAMIC(short_text, 1);
}

/* The shapes that the exporters are not tuned to. */

static void route(unsigned long number)
{
	char name[32];

	snprintf(name, sizeof(name), "/route/%lu", number % 100000);
	WEFT_SCOPE_DYNAMIC("bench", name);
}

static void many_names(long count)
{
	for (long i = 0; i < count; i++)
		route(i);
}

static void shuffled_names(long count)
{
	static _Thread_local unsigned long made; /* in all rounds */

	for (long i = 0; i < count; i++)
		route(scramble(made++));
}

static void long_texts(long count)
{
	char text[1001] = "";

	memset(text, 'x', sizeof(text) - 1);
	for (long i = 0; i < count; i++) {
		WEFT_SCOPE("bench", "span", WEFT_ARG("text", text));
	}
}

static void deep_spans(long count)
{
	enum {
		DEPTH = 200
	};
	weft_span open[DEPTH];

	for (long i = 0; i < count / DEPTH; i++) {
		for (int depth = 0; depth < DEPTH; depth++)
			open[depth] = WEFT_BEGIN("bench", "deep");
		for (int depth = DEPTH - 1; depth >= 0; depth--)
			weft_end(open[depth]);
	}
}

/* Nests of 32 spans, hardly any two of which have the same names in the same order. */
static void branch(int depth, unsigned path)
{
	weft_span span = path & 1 ? WEFT_BEGIN("bench", "left") : WEFT_BEGIN("bench", "right");

	if (depth > 1)
		branch(depth - 1, path >> 1);
	weft_end(span);
}

static void trees(long count)
{
	for (long i = 0; i < count / 32; i++)
		branch(32, (unsigned)random());
}

/* Stays in a span until its input ends. */
static void lingering(long count)
{
	spans(count * ROUNDS);
	WEFT_SCOPE("bench", "linger");
	exit(getchar() != EOF);
}

static const struct form {
	const char *name;
	void (*run)(long count);
} forms[] = {
	{ "span", spans },
	{ "args", spans_with_arguments },
	{ "dynamic", dynamic_spans },
	{ "chained", chained_spans },
	{ "request", requests },
	{ "serve", serves },
	{ "end_args", ends_with_arguments },
	{ "complete", completes },
	{ "step", steps },
	{ "enabled", questions },
	{ "thread_name", thread_names },
	{ "instant", instants },
	{ "counter", counters },
	{ "async", asyncs },
	{ "crowd", crowded_asyncs },
	{ "waves", async_waves },
	{ "flow", flows },
	{ "departure", departures },
	{ "arrival", arrivals },
	{ "timed", timed },
	{ "hit", hits },
	{ "named_hit", named_hits },
	{ "names", many_names },
	{ "shuffled", shuffled_names },
	{ "long_text", long_texts },
	{ "deep", deep_spans },
	{ "tree", trees },
	{ "linger", lingering },
};

struct job {
	pthread_t thread;
	const struct form *form;
	long count;
	double best_ns;
};

static pthread_barrier_t together;

static void *run_job(void *context)
{
	struct job *job = context;
	long each = job->count / ROUNDS;

	pthread_barrier_wait(&together);
	for (int round = 0; round < ROUNDS; round++) {
		int64_t start_ns = wire_clock_ns(CLOCK_THREAD_CPUTIME_ID);

		job->form->run(each);

		double ns =
			(double)(wire_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)each;
		job->best_ns = !round || ns < job->best_ns ? ns : job->best_ns;
	}
	return NULL;
}

static int compare_ticks(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

/* Prints the median, the 99.9th percentile and the maximum of one span and one clock read. */
static int print_tail(long count)
{
	uint32_t *ticks = memset(malloc(count * sizeof(*ticks)), 1, count * sizeof(*ticks));

	spans(count);

	int64_t start_ns = weft_now();
	uint64_t start = wire_counter(), before = start;
	for (long i = 0; i < count; i++) {
		spans(1);

		uint64_t after = wire_counter();
		ticks[i] = (uint32_t)(after - before);
		before = after;
	}

	double ns = (double)(weft_now() - start_ns) / (double)(before - start);
	qsort(ticks, count, sizeof(*ticks), compare_ticks);
	uint32_t median = ticks[count / 2], tail = ticks[count - 1 - count / 1000];
	printf("%f %f %f\n", ns * median, ns * tail, ns * ticks[count - 1]);
	free(ticks);
	return 0;
}

int main(int argc, char **argv)
{
	const struct form *form = NULL;
	long threads = argc > 3 ? atol(argv[3]) : 1;
	double worst_ns = 0;

	if (argc > 2 && !strcmp(argv[1], "tail"))
		return print_tail(atol(argv[2]));
	for (size_t i = 0; argc > 2 && i < sizeof(forms) / sizeof(*forms); i++)
		form = strcmp(forms[i].name, argv[1]) ? form : &forms[i];
	if (!form || threads < 1)
		return 2;

	struct job *jobs = calloc(threads, sizeof(*jobs));
	pthread_barrier_init(&together, NULL, threads);
	for (long i = 0; i < threads; i++) {
		jobs[i] = (struct job){ .form = form, .count = atol(argv[2]) };
		if (pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]))
			exit(1);
	}
	for (long i = 0; i < threads; i++) {
		pthread_join(jobs[i].thread, NULL);
		worst_ns = jobs[i].best_ns > worst_ns ? jobs[i].best_ns : worst_ns;
	}
	printf("%f\n", worst_ns);
	free(jobs);
	return 0;
}
