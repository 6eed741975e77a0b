#include "base/program.h"

#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "base/mem.h"

char *program_beside(const char *name)
{
	char own[PATH_MAX] = "";

	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0)
		return mem_printf("%s", name);
	return mem_printf("%s/%s", dirname(own), name);
}
