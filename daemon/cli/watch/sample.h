/* sample.h - the newest end of the daemon's buffer, as a trace: what the live views look at.
 * Its size follows the number of threads, not their rate. */
#pragma once
#include "base/map.h"
#include "trace/trace.h"

/* What a sample lacks of one process. */
struct shortfall {
	int64_t horizon_ns; /* every event that is missing was written before this */
	uint64_t omitted;   /* events that count as kept, but are not in the sample */
	bool has_async; /* it has trace points for async spans; known only if something is missing
			 */
};

struct sample {
	struct trace *trace;
	int64_t now_ns; /* CLOCK_BOOTTIME, when the daemon took it */
	struct map shortfalls;
};

/* Takes the chunks since `since_ns`, and those being written; `newest` is as in snapshot.h. With no
 * such time, the sample is of the present, and has only the processes that are alive.
 * Returns an exit status, having logged any failure. Free the sample either way. */
int sample_take(struct sample *sample, int64_t since_ns, uint32_t newest);
void sample_free(struct sample *sample);

struct shortfall sample_shortfall(const struct sample *sample, const struct process *process);
/* False for a process that only the kernel has told of. */
bool sample_is_traced(const struct sample *sample, const struct process *process);
