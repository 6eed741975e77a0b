#include "cli/watch/states.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "trace/replay/selection.h"

/* In the order in which they speak for their process. */
static const char *const words[] = { "", "sleeping", "stopped", "blocked", "running" };

enum state {
	STATE_GONE = -1,
	STATE_HIDDEN, /* the others are places in `words` too */
};

struct process_state {
	int32_t pid; /* 0 if it is not wanted */
	bool is_foreign, is_read;
	enum state own, busiest; /* its main thread's, once read; and among its traced threads */
};

struct thread_state {
	struct process_state *process; /* NULL on other tracks */
	int32_t tid;
	enum state state;
	char name[16];
};

/* "TID (NAME) STATE" and more. The name may hold anything. */
static enum state read_state(int proc_fd, int32_t pid, int32_t tid, char name[16])
{
	char text[64];

	snprintf(text, sizeof(text), "%d/task/%d/stat", pid, tid);

	int fd = openat(proc_fd, text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return STATE_HIDDEN;

	ssize_t len = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[MAX(len, 0)] = '\0';

	const char *start = strchr(text, '('), *end = strrchr(text, ')');
	if (!start || !end || end < start || !end[1] || strchr("ZX", end[2]))
		return STATE_GONE;
	if (name)
		snprintf(name, 16, "%.*s", (int)(end - start - 1), start + 1);

	const char *letters = "STDR", *letter = strchr(letters, end[2] == 't' ? 'T' : end[2]);
	return letter ? (enum state)(1 + letter - letters) : STATE_HIDDEN;
}

static enum state read_process(int proc_fd, struct process_state *process)
{
	if (!process->is_read)
		process->own = read_state(proc_fd, process->pid, process->pid, NULL);
	process->is_read = true;
	return process->own;
}

/* The caller joins in, once it has nothing else to do. */
static void *read_threads(void *context)
{
	struct states *states = context;

	for (size_t i; (i = states->next++) < states->threads.len;) {
		struct thread_state *thread = &states->threads.items[i];
		const struct process_state *process = thread->process;

		if (process && (!process->is_foreign || thread->tid == process->pid))
			thread->state = read_state(states->proc_fd, process->pid, thread->tid,
						   thread->name);
	}
	return NULL;
}

static void sum_up(struct states *states)
{
	for (size_t i = 0; i < states->threads.len; i++) {
		struct thread_state *thread = &states->threads.items[i];
		struct process_state *process = thread->process;

		if (!process)
			continue;
		/* /proc hides a process as a whole, so a thread that is missing from it has exited.
		 */
		if (thread->state == STATE_HIDDEN && !*thread->name && !process->is_foreign &&
		    read_process(states->proc_fd, process) != STATE_HIDDEN)
			thread->state = STATE_GONE;
		process->busiest = MAX(process->busiest, thread->state);
	}
	for (size_t i = 0; i < states->processes.len; i++) {
		struct process_state *process = &states->processes.items[i];

		if (process->pid && process->busiest == STATE_HIDDEN)
			process->busiest = read_process(states->proc_fd, process);
	}
}

void states_start(struct states *states, const struct trace *trace, const struct filter *filter)
{
	*states = (struct states){ .proc_fd = open("/proc", O_PATH | O_CLOEXEC) };
	for (size_t i = 0; i < trace->processes.len; i++) {
		const struct process *process = trace->processes.items[i];
		bool is_wanted = !process->is_device && process->end_ns == TIME_NEVER &&
				 selection_has_process(filter, process->real_pid, process->name);

		/* The threads in another pid namespace may be known by their numbers there. */
		ARRAY_PUSH(states->processes,
			   (struct process_state){ is_wanted ? process->real_pid : 0,
						   process->inner_pid != 0 });
	}
	for (size_t i = 0; i < trace->tracks.len; i++) {
		const struct track *track = trace->tracks.items[i];

		if (track->kind == TRACK_THREAD && track->process &&
		    states->processes.items[track->process->index].pid)
			*ARRAY_AT(states->threads, i) = (struct thread_state){
				&states->processes.items[track->process->index], track->real_tid
			};
	}
	states->is_reading = pthread_create(&states->reader, NULL, read_threads, states) == 0;
}

void states_wait(struct states *states)
{
	read_threads(states);
	if (states->is_reading)
		pthread_join(states->reader, NULL);
	sum_up(states);
	file_close(&states->proc_fd);
}

void states_free(struct states *states)
{
	free(states->processes.items);
	free(states->threads.items);
}

static const char *word_of(enum state state)
{
	return state == STATE_GONE ? NULL : words[state];
}

const char *states_of_process(const struct states *states, const struct process *process)
{
	return process->index < states->processes.len
		       ? word_of(states->processes.items[process->index].busiest)
		       : NULL;
}

static const struct thread_state *find(const struct states *states, const struct track *thread)
{
	return thread->index < states->threads.len && states->threads.items[thread->index].process
		       ? &states->threads.items[thread->index]
		       : NULL;
}

const char *states_of_thread(const struct states *states, const struct track *thread)
{
	return find(states, thread) ? word_of(find(states, thread)->state) : NULL;
}

struct str states_name(const struct states *states, const struct track *track)
{
	const struct thread_state *thread = find(states, track);

	return thread && *thread->name && !track->is_named ? str_from(thread->name) : track->name;
}
