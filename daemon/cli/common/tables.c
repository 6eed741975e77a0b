#include "cli/common/tables.h"

#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/common/live.h"

static int read_tables(int fd, const struct indexed_process *process, struct tables *tables)
{
	*tables = (struct tables){ .process = &process->head,
				   .sums = mem_zero(process->hits.size),
				   .sum_count = process->hits.size / sizeof(*tables->sums) };

	int r = snapshot_read_names(fd, process, &tables->names);
	return r < 0 ? r : file_read_at(fd, tables->sums, process->hits.size, process->hits.offset);
}

int tables_visit(void (*visit)(void *context, const struct tables *tables), void *context)
{
	struct snapshot_index index = { 0 };
	int fd, status = live_sample(TIME_LIMIT, 0, false, &fd);

	if (status)
		return status;

	int r = snapshot_index_read(&index, fd, NULL);
	for (size_t i = 0; r == 0 && i < index.processes.len; i++) {
		struct tables tables;

		r = read_tables(fd, &index.processes.items[i], &tables);
		if (r == 0)
			visit(context, &tables);
		names_free(&tables.names);
		free(tables.sums);
	}
	snapshot_index_free(&index);
	close(fd);
	if (r < 0)
		log_error(
			"cannot read the daemon's snapshot: %s (restart the daemon, if weft was upgraded)",
			strerror(-r));
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}
