/* caller.h - which script ran a process, by the kernel's facts alone. Any thread.
 * Pids are those of the daemon's namespace. Check afterwards that the process is still alive. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

/* The parent of `pid`, or above any subshells, the shell that forked those. Returns 0 if that is
 * not a process of `uid`, has only adopted it, or cannot be seen. */
pid_t caller_of(pid_t pid, uid_t uid);

/* 0 if it has none that can be seen. */
pid_t caller_parent(pid_t pid);
/* Does it ignore SIGINT and SIGQUIT, as all that a script starts with '&' does? */
bool caller_is_background(pid_t pid);
