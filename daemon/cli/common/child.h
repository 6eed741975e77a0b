/* child.h - runs the user's command as if weft were not in between. One thread. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct child {
	pid_t pid;
	bool has_ended;
	int status;	    /* then, as waitpid() gives it */
	bool yields_stdout; /* set before the start: its output goes to standard error instead */
};

/* Blocks the signals that are to be passed on. Call it before starting anything else. */
void child_hold_signals(void);
/* Lets signals act on weft itself again. Those that came before are forgotten. */
void child_release_signals(void);

/* Starts the command, with the caller's own signal mask. It gets SIGTERM if weft is killed. Returns
 * 0, or after logging why it could not, the exit status that a shell would give. */
int child_start(char **command, struct child *child);
/* Goes on in a second process, which gets SIGTERM if this one is killed, and so can finish its
 * work. This one only passes signals on, and exits as that one does. */
void child_become(void);

/* Waits for it, passing signals on. Returns the exit status that a shell would give. */
int child_wait(struct child *child);
/* The same for at most this long. Returns whether it has ended. */
bool child_wait_for(struct child *child, int64_t wait_ns);
/* With no child: waits at most this long for a signal that asks weft to stop. */
bool child_wait_for_stop(int64_t wait_ns);

/* Call it last. A shell abandons its loop on Ctrl-C only if its child died of that. */
void child_repeat_interrupt(const struct child *child);
