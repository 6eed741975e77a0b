/* record.h - the parts of `weft record`. One thread. Failures are logged, and are exit statuses.
 *
 *   record.c          the options, and the request that says what to capture
 *   record_command.c  the private daemon and the command that runs under it
 *   record_capture.c  takes a capture from a daemon, and writes it */
#pragma once
#include "base/json.h"
#include "cli/launch.h"

extern struct record_options {
	const char *storage_dir;
} record_options;

/* The "capture" request, for a private daemon and for a running one alike. */
cJSON *record_request(void);

/* Runs `command` under a daemon of its own, and records it. */
int record_command(char **command);

/* Ends the capture on this connection and gives its snapshot. */
int record_take(int control_fd, int *snapshot_fd);
/* Takes `snapshot_fd`, and writes the output file. */
int record_write(int snapshot_fd);
