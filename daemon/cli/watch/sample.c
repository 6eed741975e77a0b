#include "cli/watch/sample.h"

#include "base/units.h"
#include "cli/common/live.h"

int sample_take(struct sample *sample, int64_t since_ns, uint32_t newest)
{
	int fd;

	*sample = (struct sample){ trace_new(), units_now_ns(CLOCK_BOOTTIME) };

	int status = live_sample(since_ns, newest, !since_ns, &fd);
	if (!status)
		status = live_load(sample->trace, fd);
	/* The snapshot of a daemon that is not recording ends when it stopped. */
	if (!status)
		sample->now_ns = MAX(sample->now_ns, sample->trace->inputs.items[0]->end_ns);
	return status;
}

void sample_free(struct sample *sample)
{
	trace_free(sample->trace);
}
