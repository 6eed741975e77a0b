/* proc.h - what the kernel says about a process. Any thread.
 * /proc may be missing or hidden, and a pid may have been reused: use it for labels, not rights. */
#pragma once
#include <dirent.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/str.h"
#include "trace/stored.h"

/* A descriptor that is readable once the process has died; -ESRCH if it is gone, or another -errno.
 */
int proc_open(pid_t pid);
/* The same for the peer of a socket. */
int proc_open_peer(int socket_fd, pid_t pid);
/* The same for a process that was stored earlier, if it is still that process. */
int proc_open_stored(const struct stored_process *process);
bool proc_has_died(int pidfd);
/* Tells apart the lives of one pid, on kernels from 6.9 on; else it is 0. */
uint64_t proc_identity(int pidfd);

/* Puts the text of /proc/PID/`name`, or nothing, in `text`, and lends it. */
char *proc_load(struct buf *text, pid_t pid, const char *name);

struct proc_stat {
	pid_t pid, parent, session;
	unsigned flags;
	uint64_t start_ticks;
	uint64_t stack; /* the same in a fork; 0 if the daemon may not know it */
	char name[WIRE_LABEL_SIZE];
};

bool proc_stat(pid_t pid, struct proc_stat *out);

/* Fills in the name, parent, start time and cgroup of `process->pid`, as far as they can be read.
 */
void proc_describe(struct stored_process *process);
/* Replaces `name` with the kernel's for the thread, if it can be read. */
void proc_thread_name(pid_t pid, pid_t tid, char name[WIRE_LABEL_SIZE]);
/* Opens one of its folders, such as "task"; NULL if that cannot be done. */
DIR *proc_list(pid_t pid, const char *name);
/* What a thread is called in its own pid namespace, or 0. */
pid_t proc_inner_id(pid_t pid, pid_t tid);
/* Is it known to be in the daemon's own time namespace? */
bool proc_shares_time(pid_t pid);
