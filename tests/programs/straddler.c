/* straddler.c - N rounds of every kind of event that can lie across a cut: straddler N.
 * Each span has a number of its own. Async spans end some rounds later, on another thread. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft.h>

#define LAG 40 /* rounds */
#define BURST 100

static void *end_request(void *round)
{
	WEFT_SCOPE("app", "reply", WEFT_ARG("n", *(long *)round));
	WEFT_FLOW_IN("app", *(long *)round);
	WEFT_ASYNC_END("app", "request", *(long *)round % (LAG + 1));
	return NULL;
}

static void begin_request(long round)
{
	WEFT_STEP("loop", round);
	WEFT_SCOPE("app", "round", WEFT_ARG("n", round));
	WEFT_ASYNC_BEGIN("app", "request", round % (LAG + 1), WEFT_ARG("n", round));
	WEFT_FLOW_OUT("app", round);
	WEFT_COUNTER("app", "level", round);
	for (long i = 0; i < BURST; i++) {
		WEFT_SCOPE(WEFT_DEBUG("detail"), "outer", WEFT_ARG("n", round * BURST + i));
		WEFT_SCOPE("app", "inner", WEFT_ARG("n", round * BURST + i));
	}
	usleep(2000);
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? atol(argv[1]) : 0;
	pthread_t thread;

	WEFT_ASYNC_BEGIN("app", "never", 1, WEFT_ARG("n", 0));
	WEFT_SCOPE("app", "main", WEFT_ARG("n", 0));
	for (long round = 0, old = -LAG; old < rounds; round++, old++) {
		if (round < rounds)
			begin_request(round);
		if (old >= 0 && (pthread_create(&thread, NULL, end_request, &old) ||
				 pthread_join(thread, NULL)))
			return 1;
	}
	return 0;
}
