/* kernel_switches.h - the kernel's chunks in a snapshot, and a stream of their switches and
 * wake-ups, which are too many to be sorted and are in order already. One thread. */
#pragma once
#include "trace/decode/chunks.h"
#include "trace/kernel/record.h"

#define KERNEL_CPUS_MAX 8192

/* All zeros at first; free `head` at the end. */
struct kernel_chunk {
	struct stored *head;
	struct kernel_reader reader;
	const char *shown; /* what lies before this is there only for its threads and modules */
};

int kernel_chunk_load(struct kernel_chunk *chunk, int fd, struct chunk_place place);

/* Of the record that was read last. */
static inline bool kernel_chunk_shows(const struct kernel_chunk *chunk)
{
	return chunk->reader.batch.text > chunk->shown;
}

struct switches;

/* Give it each chunk in order and, after each, that chunk's threads, from number 0 on. */
struct switches *switches_new(struct chunk_file *file);
void switches_add_chunk(struct switches *switches, struct chunk_place place);
void switches_add_thread(struct switches *switches, struct track *thread);
void switches_count(struct switches *switches, int64_t ts_ns);
/* Hands it to the file's input, or frees it if it has no event. */
void switches_finish(struct switches *switches);
