/* rusage.c - `rusage FILE COMMAND...` runs a command and writes "wall_s cpu_s peak_bytes" to FILE.
 * A child starts with its parent's peak RSS, so the parent has to be small: Python is not. */
#include <err.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: rusage FILE COMMAND...");

	int64_t start_ns = units_now_ns(CLOCK_MONOTONIC);
	pid_t child = fork();
	if (child == 0) {
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}

	int status;
	struct rusage usage;
	if (child < 0 || wait4(child, &status, 0, &usage) < 0)
		err(1, "%s", argv[2]);

	double wall_s = (double)(units_now_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S;
	FILE *out = fopen(argv[1], "w");
	if (!out)
		err(1, "%s", argv[1]);
	fprintf(out, "%.6f %.6f %ld\n", wall_s, seconds(usage.ru_utime) + seconds(usage.ru_stime),
		usage.ru_maxrss * 1024);
	if (fclose(out) != 0)
		err(1, "%s", argv[1]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
