/* launch.h - starts a daemon for the CLI. Each function logs its failure and returns an exit
 * status. */
#pragma once
#include <sys/types.h>

struct launch {
	const char *dir; /* the runtime directory, which WEFT_DIR or the default must lead to */
	char *const *arguments; /* for weftd, starting with its name */
	int log_fd;		/* its standard error */
	/* Results. */
	pid_t pid;
	int control_fd;
};

/* Starts weftd in a session of its own, and returns once it answers. If it exits because another
 * daemon came first, that one will do, and `pid` is 0. */
int launch_daemon(struct launch *launch);
