#include "source/proc.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <weft_encode.h>

#include "base/file.h"

#if !defined(SO_PEERPIDFD) && !defined(__hppa__) && !defined(__sparc__)
#define SO_PEERPIDFD 77
#endif

#define FILE_MAX (1 << 20) /* a status lists all of a user's groups */
#define PIDFS_MAGIC 0x50494446

int proc_open(pid_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	return fd < 0 ? -errno : fd;
}

int proc_open_peer(int socket_fd, pid_t pid)
{
#ifdef SO_PEERPIDFD
	int fd;
	socklen_t size = sizeof(fd);

	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERPIDFD, &fd, &size) == 0)
		return fd;
	if (errno != ENOPROTOOPT)
		return errno == EINVAL ? -ESRCH : -errno;
#endif
	return proc_open(pid);
}

int proc_open_stored(const struct stored_process *process)
{
	struct stored_process now = { .pid = process->pid };
	int fd = proc_open(process->pid);

	proc_describe(&now);
	if (fd < 0 || now.start_ticks == process->start_ticks)
		return fd;
	close(fd);
	return -ESRCH;
}

bool proc_has_died(int pidfd)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}

uint64_t proc_identity(int pidfd)
{
	struct statfs system;
	struct stat info;

	if (fstatfs(pidfd, &system) < 0 || system.f_type != PIDFS_MAGIC || fstat(pidfd, &info) < 0)
		return 0;
	return info.st_ino;
}

char *proc_load(struct buf *text, pid_t pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	text->len = 0;
	file_load(path, FILE_MAX, text);
	return buf_text(text);
}

/* "PID (NAME) STATE PARENT" and more fields. The name may hold anything. */
bool proc_stat(pid_t pid, struct proc_stat *out)
{
	struct buf text = { 0 };
	char *open = strchr(proc_load(&text, pid, "stat"), '('), *close = strrchr(text.data, ')');
	bool found =
		open && close && open < close &&
		sscanf(close + 1,
		       " %*c %d %*s %d %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s"
		       " %" SCNu64 " %*s %*s %*s %*s %*s %" SCNu64,
		       &out->parent, &out->session, &out->flags, &out->start_ticks,
		       &out->stack) == 5;

	out->pid = pid;
	if (found) {
		*close = '\0';
		encoder_label(out->name, sizeof(out->name), open + 1);
	}
	buf_free(&text);
	return found;
}

/* The unified hierarchy's line, "0::PATH", or else systemd's. */
static void read_cgroup(struct stored_process *process, char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		char *path = strstr(line, ":/");

		if (!path || (strncmp(line, "0::", 3) != 0 && !strstr(line, ":name=systemd:")) ||
		    !path[2])
			continue;

		/* The end of a long path names the unit or the container. */
		size_t len = strlen(++path);
		encoder_label(process->cgroup, sizeof(process->cgroup),
			      path + (len < sizeof(process->cgroup)
					      ? 0
					      : len - sizeof(process->cgroup) + 1));
	}
}

void proc_describe(struct stored_process *process)
{
	struct buf text = { 0 };
	struct proc_stat stat;

	if (proc_stat(process->pid, &stat)) {
		encoder_label(process->name, sizeof(process->name), stat.name);
		process->parent_pid = stat.parent;
		process->start_ticks = stat.start_ticks;
	}
	read_cgroup(process, proc_load(&text, process->pid, "cgroup"));
	buf_free(&text);
}

void proc_thread_name(pid_t pid, pid_t tid, char name[WIRE_LABEL_SIZE])
{
	struct buf text = { 0 };
	char file[32];

	snprintf(file, sizeof(file), "task/%d/comm", tid);
	if (*proc_load(&text, pid, file)) {
		text.len--; /* its newline */
		encoder_label(name, WIRE_LABEL_SIZE, buf_text(&text));
	}
	buf_free(&text);
}

DIR *proc_list(pid_t pid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return opendir(path);
}

/* The line has an id for each namespace, the innermost last. */
pid_t proc_inner_id(pid_t pid, pid_t tid)
{
	struct buf text = { 0 };
	char file[32];
	pid_t id = 0;

	snprintf(file, sizeof(file), "task/%d/status", tid);
	char *at = strstr(proc_load(&text, pid, file), "\nNSpid:");
	for (at = at ? strchr(at, '\t') : NULL; at && *at == '\t';)
		id = (pid_t)strtol(at + 1, &at, 10);
	buf_free(&text);
	return id;
}

bool proc_shares_time(pid_t pid)
{
	struct buf own = { 0 }, other = { 0 };

	/* Anyone may read this file. A kernel without it has no time namespaces. */
	bool same = !*proc_load(&own, getpid(), "timens_offsets") ||
		    !strcmp(own.data, proc_load(&other, pid, "timens_offsets"));
	buf_free(&own);
	buf_free(&other);
	return same;
}
