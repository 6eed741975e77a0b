/* meter.h - one line of progress on standard error, if that is a terminal and the job is long. */
#pragma once
#include "trace/replay/replay.h"

struct meter {
	struct progress progress; /* hand this to the job */
	const char *label;
	int64_t next_ns; /* when to draw again */
	bool drawn;
};

/* It borrows `label`, such as "reading". */
struct meter meter_start(const char *label);
/* Erases the line. Call it before printing anything else; the meter may be used on. */
void meter_clear(struct meter *meter);
