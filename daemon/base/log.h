/* log.h - one-line messages on standard error. Any thread.
 * Control codes in a message are escaped, so it may quote text from other processes. */
#pragma once
#include "base/mem.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_NO_DAEMON = 3,
};

/* An error gives the cause, then the next step in parentheses. */
PRINTF(1, 2) void log_error(const char *format, ...);
PRINTF(1, 2) void log_warning(const char *format, ...);
PRINTF(1, 2) void log_info(const char *format, ...);
