#include "source/caller.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"

#define PF_FORKNOEXEC 0x40 /* the kernel's flag for a process that has not called exec */
#define SUBSHELLS_MAX 64

struct relative {
	pid_t pid, parent, session;
	unsigned flags;
	uint64_t start_ticks;
	uint64_t stack; /* the same in a fork; 0 if the daemon may not know it */
	char name[32];
};

static char *load(struct buf *text, pid_t pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	file_load(path, 65536, text);
	return buf_text(text);
}

static bool read_relative(pid_t pid, struct relative *out)
{
	struct buf text = { 0 };
	const char *open = strchr(load(&text, pid, "stat"), '('), *close = strrchr(text.data, ')');
	bool found =
		open && close && open < close &&
		sscanf(close + 1,
		       " %*c %d %*s %d %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s"
		       " %" SCNu64 " %*s %*s %*s %*s %*s %" SCNu64,
		       &out->parent, &out->session, &out->flags, &out->start_ticks,
		       &out->stack) == 5;

	out->pid = pid;
	if (found)
		snprintf(out->name, sizeof(out->name), "%.*s", (int)(close - open), open);
	buf_free(&text);
	return found;
}

static bool belongs_to(pid_t pid, uid_t uid)
{
	struct buf text = { 0 };
	const char *line = strstr(load(&text, pid, "status"), "\nUid:");
	unsigned real, effective;
	bool same =
		line && sscanf(line, "\nUid: %u %u", &real, &effective) == 2 && effective == uid;

	buf_free(&text);
	return same;
}

/* A process leaves its parent's session only by leading a new one, so an orphan shows. */
static bool read_parent(const struct relative *child, uid_t uid, struct relative *parent)
{
	return read_relative(child->parent, parent) && parent->start_ticks <= child->start_ticks &&
	       (parent->session == child->session || child->session == child->pid) &&
	       belongs_to(parent->pid, uid);
}

pid_t caller_of(pid_t pid, uid_t uid)
{
	struct relative self, caller, above;

	if (!read_relative(pid, &self) || !read_parent(&self, uid, &caller))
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
	struct relative self;

	return read_relative(pid, &self) ? self.parent : 0;
}
