#include "cli/watch/sample.h"

#include "base/log.h"
#include "base/units.h"
#include "cli/common/live.h"
#include "trace/decode/snapshot_index.h"

static bool has_async(int fd, const struct indexed_process *process)
{
	struct names names;
	bool found = false;

	snapshot_read_names(fd, process, &names);
	for (size_t i = 0; i < names.list.len; i++)
		found |= names.list.items[i].entry.kind == WEFT_KIND_ASYNC_BEGIN ||
			 names.list.items[i].entry.kind == WIRE_KIND_NESTED_BEGIN;
	names_free(&names);
	return found;
}

/* A snapshot that cannot be read is reported when it is loaded. */
static void read_shortfalls(struct sample *sample, int fd)
{
	struct snapshot_index index = { 0 };

	snapshot_index_read(&index, fd, NULL);
	for (size_t i = 0; i < index.processes.len; i++) {
		const struct stored_process *head = &index.processes.items[i].head;
		struct shortfall *shortfall = map_get(&sample->shortfalls, head->pid, 0);

		if (!shortfall)
			map_put(&sample->shortfalls, head->pid, 0,
				shortfall = MEM_NEW(struct shortfall));
		shortfall->horizon_ns = MAX(shortfall->horizon_ns, head->evicted_ns);
		shortfall->omitted += head->omitted;
		shortfall->has_async |=
			head->evicted_ns && has_async(fd, &index.processes.items[i]);
	}
	/* The snapshot of a daemon that is not recording ends when it stopped. */
	sample->now_ns = MAX(sample->now_ns, index.end_ns);
	snapshot_index_free(&index);
}

int sample_take(struct sample *sample, int64_t since_ns, uint32_t newest)
{
	int fd;

	*sample = (struct sample){ trace_new(), units_now_ns(CLOCK_BOOTTIME) };

	int status = live_sample(since_ns, newest, !since_ns, &fd);
	if (status)
		return status;
	read_shortfalls(sample, fd);
	return live_load(sample->trace, fd);
}

void sample_free(struct sample *sample)
{
	map_for_each (entry, &sample->shortfalls)
		free(entry->value);
	map_free(&sample->shortfalls);
	trace_free(sample->trace);
}

struct shortfall sample_shortfall(const struct sample *sample, const struct process *process)
{
	const struct shortfall *shortfall = map_get(&sample->shortfalls, process->real_pid, 0);

	return shortfall ? *shortfall : (struct shortfall){ 0 };
}

bool sample_is_traced(const struct sample *sample, const struct process *process)
{
	return process->real_pid && map_get(&sample->shortfalls, process->real_pid, 0);
}
