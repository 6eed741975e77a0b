/* fit.h - finds the newest part of a trace whose file stays within a size, by trial exports. */
#pragma once
#include "format/format.h"

struct fit {
	struct trace *trace;
	const struct format *format;
	bool gzip;
	uint64_t max_bytes;
	struct progress *progress;
	struct writer *trial; /* the export under way, for a signal handler to abandon */

	uint64_t events_before; /* out: how many events the filter chose at first */
	uint64_t least_bytes;	/* out, with -E2BIG: the size with only the newest moment */
};

/* Moves the start of `filter` as far as is needed. Returns 0, -E2BIG if nothing fits, or -errno. */
int fit_narrow(struct fit *fit, struct filter *filter);
