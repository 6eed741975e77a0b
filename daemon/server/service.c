#include "server/service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/units.h"

#define FIRST_FD 3
#define FDS_MAX 64
#define TICKS_PER_PING_MAX 10

/* -1 if it is not set. */
static int64_t number_in(const char *variable)
{
	const char *text = getenv(variable);
	int64_t number;

	return text && units_parse_count(text, &number) == 0 ? number : -1;
}

static int passed_count(void)
{
	return number_in("LISTEN_PID") == getpid() ? (int)MIN(number_in("LISTEN_FDS"), FDS_MAX) : 0;
}

void service_init(void)
{
	for (int fd = FIRST_FD; fd < FIRST_FD + passed_count(); fd++) {
		fcntl(fd, F_SETFD, FD_CLOEXEC);
		fcntl(fd, F_SETFL, O_NONBLOCK);
	}
}

/* By the file, since the unit may spell its path in another way. */
static bool is_bound_to(int fd, const struct stat *wanted)
{
	struct sockaddr_un address = { 0 };
	socklen_t size = sizeof(address) - 1;
	struct stat info;

	return getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
	       address.sun_family == AF_UNIX && stat(address.sun_path, &info) == 0 &&
	       info.st_dev == wanted->st_dev && info.st_ino == wanted->st_ino;
}

int service_socket(const char *path, int type)
{
	struct stat wanted;

	for (int fd = FIRST_FD; fd < FIRST_FD + passed_count() && stat(path, &wanted) == 0; fd++) {
		int its_type = 0;
		socklen_t size = sizeof(its_type);

		if (is_bound_to(fd, &wanted) &&
		    getsockopt(fd, SOL_SOCKET, SO_TYPE, &its_type, &size) == 0)
			return its_type == type ? fd : -EPROTOTYPE;
	}
	return -ENOENT;
}

void service_notify(const char *state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t len = path ? strlen(path) : 0;

	if (!len || len > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);
	if (*path == '@')
		address.sun_path[0] = '\0';

	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return;
	sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
	       offsetof(struct sockaddr_un, sun_path) + len);
	close(fd);
}

void service_tick(void)
{
	static int64_t ticks;
	int64_t period_s = number_in("WATCHDOG_USEC") / (NS_PER_S / NS_PER_US);
	int64_t pid = number_in("WATCHDOG_PID");

	if (!period_s || (pid >= 0 && pid != getpid()) ||
	    ++ticks < MIN(period_s / 4, TICKS_PER_PING_MAX))
		return;
	ticks = 0;
	service_notify("WATCHDOG=1");
}
