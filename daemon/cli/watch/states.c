#include "cli/watch/states.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "trace/replay/selection.h"

struct process_state {
	int32_t pid; /* 0 if it is not wanted */
	bool hides_threads;
	const char *word;
};

struct thread_state {
	const struct process_state *process; /* NULL on other tracks */
	int32_t tid;
	const char *word;
};

static const char *read_word(const char *path, const char *if_absent)
{
	static const char letters[] = "RSDTtZX";
	static const char *const words[] = { "running", "sleeping", "blocked", "stopped",
					     "stopped", NULL,	    NULL };
	char text[128] = "";
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return if_absent;

	/* One read has the name, whose end is the last parenthesis, and the state after it. */
	const char *end = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
	const char *letter = end && end[1] && end[2] ? strchr(letters, end[2]) : NULL;

	close(fd);
	return letter ? words[letter - letters] : end ? "" : NULL;
}

static const char *read_thread(const struct process_state *process, int32_t tid)
{
	char path[64];

	if (tid == process->pid)
		return process->word;
	if (process->hides_threads)
		return "";
	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", process->pid, tid);
	return read_word(path, NULL);
}

static void *read_all(void *context)
{
	struct states *states = context;
	char path[64];

	for (size_t i = 0; i < states->processes.len; i++) {
		struct process_state *process = &states->processes.items[i];

		if (!process->pid)
			continue;
		snprintf(path, sizeof(path), "/proc/%d/stat", process->pid);
		process->word = read_word(path, "");
		process->hides_threads |= process->word && !*process->word;
	}
	for (size_t i = 0; i < states->threads.len; i++) {
		struct thread_state *thread = &states->threads.items[i];

		if (thread->process && thread->process->pid)
			thread->word = read_thread(thread->process, thread->tid);
	}
	return NULL;
}

void states_start(struct states *states, const struct trace *trace, const struct filter *filter)
{
	*states = (struct states){ 0 };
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

		if (track->kind == TRACK_THREAD && track->process)
			*ARRAY_AT(states->threads, i) = (struct thread_state){
				&states->processes.items[track->process->index], track->real_tid
			};
	}
	states->is_reading = pthread_create(&states->reader, NULL, read_all, states) == 0;
	if (!states->is_reading)
		read_all(states);
}

void states_wait(struct states *states)
{
	if (states->is_reading)
		pthread_join(states->reader, NULL);
	states->is_reading = false;
}

void states_free(struct states *states)
{
	states_wait(states);
	free(states->processes.items);
	free(states->threads.items);
}

const char *states_of_process(const struct states *states, const struct process *process)
{
	return process->index < states->processes.len ? states->processes.items[process->index].word
						      : NULL;
}

const char *states_of_thread(const struct states *states, const struct track *thread)
{
	return thread->index < states->threads.len ? states->threads.items[thread->index].word
						   : NULL;
}
