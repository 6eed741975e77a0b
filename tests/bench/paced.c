/* paced.c - plain spans at a steady rate: paced SPANS_A_SECOND SPANS. */
#include <stdlib.h>
#include <weft.h>
#include <weft_wire.h>

#define BATCH 10000

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	double span_ns = 1e9 / atof(argv[1]);
	int64_t count = atoll(argv[2]), start_ns = wire_clock_ns(CLOCK_MONOTONIC);

	for (int64_t done = 0; done < count;) {
		for (int i = 0; i < BATCH && done < count; i++, done++) {
			WEFT_SCOPE("bench", "span");
		}

		int64_t due_ns = start_ns + (int64_t)((double)done * span_ns);
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ due_ns / 1000000000, due_ns % 1000000000 },
				NULL);
	}
	return 0;
}
