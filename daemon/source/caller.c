#include "source/caller.h"

#include <signal.h>
#include <stdio.h>

#include "source/proc.h"

#define PF_FORKNOEXEC 0x40 /* the kernel's flag for a process that has not called exec */
#define SUBSHELLS_MAX 64

static bool belongs_to(pid_t pid, uid_t uid)
{
	struct buf text = { 0 };
	const char *line = strstr(proc_load(&text, pid, "status"), "\nUid:");
	unsigned real, effective;
	bool same =
		line && sscanf(line, "\nUid: %u %u", &real, &effective) == 2 && effective == uid;

	buf_free(&text);
	return same;
}

/* A process leaves its parent's session only by leading a new one, so an orphan shows. */
static bool read_parent(const struct proc_stat *child, uid_t uid, struct proc_stat *parent)
{
	return proc_stat(child->parent, parent) && parent->start_ticks <= child->start_ticks &&
	       (parent->session == child->session || child->session == child->pid) &&
	       belongs_to(parent->pid, uid);
}

pid_t caller_of(pid_t pid, uid_t uid)
{
	struct proc_stat self, caller, above;

	if (!proc_stat(pid, &self) || !read_parent(&self, uid, &caller))
		return 0;
	for (int i = 0; i < SUBSHELLS_MAX && caller.flags & PF_FORKNOEXEC; i++) {
		if (!read_parent(&caller, uid, &above) || above.stack != caller.stack ||
		    strcmp(above.name, caller.name) != 0)
			break;
		caller = above;
	}
	return caller.pid;
}

pid_t caller_parent(pid_t pid)
{
	struct proc_stat self;

	return proc_stat(pid, &self) ? self.parent : 0;
}

bool caller_is_background(pid_t pid)
{
	const unsigned long long both = 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1);
	struct buf text = { 0 };
	const char *line = strstr(proc_load(&text, pid, "status"), "\nSigIgn:");
	bool ignores = line && (strtoull(line + strlen("\nSigIgn:"), NULL, 16) & both) == both;

	buf_free(&text);
	return ignores;
}
