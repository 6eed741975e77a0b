/* states.h - what the kernel says that processes and threads are doing. Asking /proc about
 * thousands takes as long as a replay of their events, so a thread of its own does it meanwhile. */
#pragma once
#include <pthread.h>

#include "trace/replay/replay.h"

struct states {
	ARRAY(struct process_state) processes; /* by index */
	ARRAY(struct thread_state) threads;    /* by track */
	_Atomic size_t next;		       /* of those, to be read */
	int proc_fd;
	pthread_t reader;
	bool is_reading;
};

/* Starts on the living processes that the filter picks. The trace may change until
 * states_wait(), which must follow. */
void states_start(struct states *states, const struct trace *trace, const struct filter *filter);
void states_wait(struct states *states);
void states_free(struct states *states);

/* After states_wait(): a word such as "running"; NULL if it has gone, and "" if it is hidden.
 * A process has that of its busiest traced thread. */
const char *states_of_process(const struct states *states, const struct process *process);
const char *states_of_thread(const struct states *states, const struct track *thread);
/* The kernel's name for it now, unless it has chosen one. */
struct str states_name(const struct states *states, const struct track *track);
