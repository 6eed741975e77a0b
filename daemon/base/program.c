#include "base/program.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define ABOVE_A_CHILDS 16 /* a child is given the lowest descriptors before it is executed */

static const char *pinned_name;
static int pinned_fd = -1;

static char *path_beside(const char *name)
{
	char own[PATH_MAX] = "";

	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0)
		return mem_printf("%s", name);
	return mem_printf("%s/%s", dirname(own), name);
}

void program_pin(const char *name)
{
	char *path = path_beside(name);
	int fd = open(path, O_PATH | O_CLOEXEC);

	pinned_name = name;
	pinned_fd = fcntl(fd, F_DUPFD_CLOEXEC, ABOVE_A_CHILDS);
	file_close(&fd);
	free(path);
}

char *program_beside(const char *name)
{
	char *path = path_beside(name);
	struct stat pinned, now;

	if (pinned_fd < 0 || strcmp(name, pinned_name) != 0 || fstat(pinned_fd, &pinned) < 0 ||
	    (stat(path, &now) == 0 && now.st_dev == pinned.st_dev && now.st_ino == pinned.st_ino))
		return path;
	free(path);
	return mem_printf("/proc/self/fd/%d", pinned_fd);
}
