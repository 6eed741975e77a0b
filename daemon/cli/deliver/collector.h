/* collector.h - which OpenTelemetry collector to post to, and with what credentials: from the
 * command line, or else from the variables that OpenTelemetry's own exporters read. */
#pragma once
#include "base/options.h"
#include "cli/deliver/post.h"

extern const struct option_spec collector_options[];

/* Returns an exit status, having logged any failure. */
int collector_open(struct post **out);
