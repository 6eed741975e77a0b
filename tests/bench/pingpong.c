/* pingpong.c - `pingpong ROUNDS` passes a byte between two processes on one CPU, so that each round
 * is two switches, and prints the seconds that took. */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"

int main(int argc, char **argv)
{
	int there[2], back[2];
	cpu_set_t cpus;
	char byte = 0;

	if (argc != 2)
		errx(2, "usage: pingpong ROUNDS");
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0 || pipe(there) < 0 || pipe(back) < 0)
		err(1, "cannot start");
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		return 0;
	}
	close(back[1]);

	int64_t start_ns = units_now_ns(CLOCK_MONOTONIC);
	for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			err(1, "the other process has gone");
	printf("%.6f\n", (double)(units_now_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S);
	close(there[1]);
	wait(NULL);
	return 0;
}
