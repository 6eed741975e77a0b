/* rally.c - two threads pass one message to and fro through memory, for SECONDS.
 * A request and its reply have the same flow id. Prints how many passes there were. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>
#include <weft_wire.h>

#define PASSES_MAX 400000
#define OVER (-1)

static _Alignas(128) _Atomic long passes;

/* Returns false once the rally is over. */
static bool await(long pass)
{
	long seen;

	for (int spins = 1; (seen = atomic_load(&passes)) != pass && seen != OVER; spins++)
		if (spins % 4096 == 0)
			sched_yield();
	return seen == pass;
}

static void *reply(void *unused)
{
	for (long pass = 1; await(pass); pass += 2) {
		WEFT_FLOW_IN("rally", pass);
		WEFT_FLOW_OUT("rally", pass);
		atomic_store_explicit(&passes, pass + 1, memory_order_release);
	}
	return unused;
}

int main(int argc, char **argv)
{
	int64_t until_ns = weft_now() + (int64_t)(argc > 1 ? atof(argv[1]) * 1e9 : 0);
	pthread_t other;
	long pass = 1;

	if (pthread_create(&other, NULL, reply, NULL))
		return 1;
	for (; pass < PASSES_MAX && (pass % 64 != 1 || weft_now() < until_ns); pass += 2) {
		WEFT_FLOW_OUT("rally", pass);
		atomic_store_explicit(&passes, pass, memory_order_release);
		/* A reply that is usually there by the first look is one that the CPU runs ahead
		 * of. */
		for (long i = 0; i < pass / 2048 % 32; i++)
			wire_counter();
		await(pass + 1);
		WEFT_FLOW_IN("rally", pass);
	}
	atomic_store(&passes, OVER);
	pthread_join(other, NULL);
	printf("%ld\n", pass - 1);
	return 0;
}
