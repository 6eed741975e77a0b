/* gauges.h - judges the kernel's counters by the sentry's rules. One thread. It watches the store
 * by itself, and only while some admin's rule names such a counter. */
#pragma once
#include "trace/trigger/sentry.h"

/* How many counters are remembered as being past a limit, each once for each rule. */
#define GAUGES_EXCURSIONS_MAX 65536

/* Call it when the sentry's rules have changed. It makes or frees `sentry->gauges`. */
void gauges_rearm(struct sentry *sentry);
void gauges_free(struct sentry *sentry);
