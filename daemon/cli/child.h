/* child.h - runs the user's command as if weft were not in between. One thread. */
#pragma once
#include <sys/types.h>

/* Blocks the signals that are to be passed on. Call it before starting anything else. */
void child_hold_signals(void);

/* Starts the command, with the caller's own signal mask. Returns 0, or after logging why it could
 * not, the exit status that a shell would give. */
int child_start(char **command, pid_t *pid);

/* Waits for it, passing signals on. Returns its status, as waitpid() gives it. */
int child_wait(pid_t pid);

/* Lets signals act on weft itself again. Those that came before are forgotten. */
void child_release_signals(void);

/* A shell's exit status for that. */
int child_exit_status(int wait_status);
