/* clock_cost.c - prints what one bare clock read costs, in ns: the unit of the speed targets.
 * With any argument, each read first waits for earlier loads. */
#include <stdio.h>
#include <weft_wire.h>

#include "base/mem.h"
#include "base/units.h"

enum {
	READS = 200000,
	ROUNDS = 50
};

static inline void read_clock(void)
{
#if defined(__x86_64__)
	__asm__ volatile("rdtsc" : : : "rax", "rdx");
#elif defined(__aarch64__)
	__asm__ volatile("mrs x0, cntvct_el0" : : : "x0");
#else
	units_now_ns(CLOCK_MONOTONIC);
#endif
}

int main(int argc, __attribute__((unused)) char **argv)
{
	int64_t best_ns = INT64_MAX;

	for (int round = 0; round < ROUNDS; round++) {
		int64_t start_ns = units_now_ns(CLOCK_MONOTONIC);

		for (int i = 0; i < READS; i++) {
			if (argc > 1)
				wire_await_loads();
			read_clock();
		}

		int64_t took_ns = units_now_ns(CLOCK_MONOTONIC) - start_ns;
		best_ns = MIN(best_ns, took_ns);
	}
	printf("%.3f\n", (double)best_ns / READS);
	return 0;
}
