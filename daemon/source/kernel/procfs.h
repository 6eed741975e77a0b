/* procfs.h - makes sense of texts from /proc and cgroupfs, parts of which any process chooses.
 * Any thread. What a text lacks is left as it was. */
#pragma once
#include "trace/kernel/record.h"

struct procfs_status {
	int32_t pid, parent_pid;
	int32_t inner_tid; /* set only for a thread in a pid namespace below the reader's */
	char name[16];
};

void procfs_parse_status(const char *text, struct procfs_status *status);

/* Sets the CPU time, RSS and faults from /proc/PID/stat. Returns false for a kernel thread, or if
 * the text is no such thing. */
bool procfs_parse_stat(const char *text, uint64_t counts[KERNEL_COUNTERS]);

/* The number after the first `key` that starts a line or a word. */
bool procfs_number(const char *text, const char *key, uint64_t *number);

/* The directory that limits the CPU time of a process, from its /proc/PID/cgroup; it may be empty.
 * The caller frees it. */
char *procfs_cpu_cgroup(const char *text);

/* /proc/PID/cmdline as a shell would take it, in at most `limit` bytes; NULL if it is empty. The
 * caller frees it. */
char *procfs_command(struct str words, size_t limit);
