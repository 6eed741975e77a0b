/* record.h - the parts of `weft record`. One thread. Failures are logged, and are exit statuses.
 *
 *   record.c          the options, and the request that says what to capture
 *   command.c  the private daemon and the command that runs under it
 *   capture.c  when a capture starts and ends; takes it from the daemon piece by piece
 *   single.c   writes it as one file, perhaps cut at the steps
 *   files.c    or as files that rotate */
#pragma once
#include "base/json.h"
#include "cli/common/child.h"
#include "cli/common/launch.h"
#include "trace/decode/reel.h"
#include "trace/trace.h"

/* A number that was not given is 0. */
extern struct record_options {
	const char *storage_dir;
	int64_t duration_ns, warmup_ns;
	int64_t start_ns; /* Unix time */
	int64_t iterations, from_step, warmup_iterations;
	const char *loop;
	int64_t rotate_bytes, rotate_ns, total_bytes;
} record_options;

/* The "capture" request, for a private daemon and for a running one alike. */
cJSON *record_request(void);

/* Where a capture goes. Times are CLOCK_BOOTTIME. */
struct recording {
	struct reel *reel;
	int64_t due_ns;	  /* if not 0, the next piece is wanted by then */
	int64_t sweep_ns; /* of the latest piece, as reel_load() takes it */
	bool is_complete; /* set before the last piece is added, or by `add` */
	void (*begin)(struct recording *recording); /* optional; once the warm-up is over */
	/* Takes a snapshot: the next piece. */
	int (*add)(struct recording *recording, int fd);
	/* The daemon has gone. If this is set, the capture goes on once it is back. */
	int (*interrupt)(struct recording *recording);
	int (*finish)(struct recording *recording);
	void (*free)(struct recording *recording);
};

/* Each checks that the output can be written, and fills in all but the reel. */
int record_single_new(struct recording **out);
int record_files_new(struct recording **out);

/* Runs `command` under a daemon of its own, and records it. */
int record_command(struct recording *recording, char **command);

/* Takes the capture that has been asked for on *control_fd, until it is complete, its time is up,
 * or the child ends; or with no child, until a signal. It closes *control_fd, and does not finish
 * the recording. Signals must be held. */
int record_capture(struct recording *recording, int *control_fd, struct child *child);
/* Records from the running daemon. */
int record_running(struct recording *recording);

/* Takes the snapshot at `fd`, and winds it as reel_wind() does. While *has_more, call it again with
 * -1. */
int record_wind(struct recording *recording, int fd, int64_t bytes, bool must_cut, bool *has_more);
/* Loads what the reel holds into `trace`. Returns 0 or -errno. */
int record_read_reel(struct recording *recording, struct trace *trace);
