/* envelope.h - for the writer: all of the document that is around "traceEvents". One thread. */
#pragma once
#include "format/writer.h"
#include "trace/replay/replay.h"

/* All zeros at first. */
struct chrome_envelope {
	int64_t origin_ns; /* the trace's time where `ts` is 0 */
	struct buf kernel_text;
	bool has_spool;
	int spool_fd;
	off_t spooled;
};

/* Writes up to the bracket that opens the events. */
void chrome_envelope_open(struct chrome_envelope *envelope, struct writer *writer,
			  const struct replay *replay);
/* Keeps lines for "systemTraceEvents", which follows the events. Returns 0 or -errno. */
int chrome_envelope_add_kernel(struct chrome_envelope *envelope, struct str lines);
/* Writes the end-of-window marker and all that follows it. Returns 0 or -errno. */
int chrome_envelope_close(struct chrome_envelope *envelope, struct writer *writer,
			  const struct replay *replay);
void chrome_envelope_free(struct chrome_envelope *envelope);
