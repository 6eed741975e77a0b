/* sample.h - the newest end of the daemon's buffer, as a trace: what the live views look at.
 * Its size follows the number of threads, not their rate. */
#pragma once
#include "trace/trace.h"

struct sample {
	struct trace *trace;
	int64_t now_ns; /* CLOCK_BOOTTIME, when the daemon took it */
};

/* Takes the chunks since `since_ns`, and those being written; `newest` is as in snapshot.h. With no
 * such time, the sample is of the present, and has only the processes that are alive.
 * Returns an exit status, having logged any failure. Free the sample either way. */
int sample_take(struct sample *sample, int64_t since_ns, uint32_t newest);
void sample_free(struct sample *sample);
