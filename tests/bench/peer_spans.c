/* peer_spans.c - plain spans for the peers: peer_spans COUNT. It prints as events.c does.
 * With WITH_LTTNG a span is two trace points; otherwise a function call, for uftrace to catch. */
#include <stdio.h>
#include <stdlib.h>
#include <weft_wire.h>

#define ROUNDS 10

#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_points.h"

static void span(void)
{
	lttng_ust_tracepoint(bench, begin);
	lttng_ust_tracepoint(bench, end);
}
#else
static __attribute__((noinline)) void span(void)
{
	__asm__ volatile("");
}
#endif

int main(int argc, char **argv)
{
	long each = argc > 1 ? atol(argv[1]) / ROUNDS : 1;
	int64_t best_ns = INT64_MAX;

	for (int round = 0; round < ROUNDS; round++) {
		int64_t ns = -wire_clock_ns(CLOCK_THREAD_CPUTIME_ID);

		for (long i = 0; i < each; i++)
			span();
		ns += wire_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		best_ns = ns < best_ns ? ns : best_ns;
	}
	printf("%f\n", (double)best_ns / (double)each);
	return 0;
}
