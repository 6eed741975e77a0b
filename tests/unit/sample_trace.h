/* sample_trace.h - seeded random traces that use the whole event model. */
#pragma once
#include "format/format.h"

struct sample_shape {
	unsigned events, threads, names;
	bool kernel; /* switches, wake-ups and interrupts */
	bool stacks;
};

struct trace *sample_trace(uint64_t seed, struct sample_shape shape);

/* The caller frees both. */
struct buf sample_write(struct trace *trace, const struct format *format);
struct trace *sample_read(struct str bytes, const struct format *format);
