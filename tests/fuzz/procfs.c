/* No text from /proc, and no stack, harms its reader, and a command line stays within its limit. */
#include <assert.h>

#include "source/kernel/arguments.h"
#include "source/kernel/maps.h"
#include "source/kernel/procfs.h"
#include "trace/kernel/sources.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum {
		LIMIT = 64
	};
	char *text = mem_copy(data, size);
	char *command = procfs_command((struct str){ (const char *)data, size }, LIMIT);
	uint64_t counts[KERNEL_COUNTERS], number;
	struct map modules = { 0 };
	struct maps maps = { 0 };
	struct str words;
	unsigned sources;

	if (arguments_find((struct str){ (const char *)data, size }, LIMIT, &words))
		free(procfs_command(words, LIMIT));
	assert(!command || strlen(command) <= LIMIT);
	kernel_sources_option(text, &sources);
	procfs_parse_status(text, &(struct procfs_status){ 0 });
	procfs_parse_stat(text, counts);
	procfs_number(text, "total=", &number);
	free(procfs_cpu_cgroup(text));
	maps_parse(&maps, &modules, text);
	maps_clear(&maps);
	assert(!modules.len);
	map_free(&modules);
	free(command);
	free(text);
	return 0;
}
