/* shim.c - preloaded into the daemon, to show it another kernel than the real one.
 * SHIM_CLOCKS names a file of four 64-bit numbers, read at every call: the nanoseconds to add to
 * the wall clock, to the boot clock, and to all three; and a drift in parts per million.
 * SHIM_OLD_KERNEL takes away SO_PEERPIDFD, and the numbers that tell pidfds apart. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000
#define PEER_PIDFD 77
#define PIDFS 0x50494446

static const volatile struct {
	int64_t wall_ns, boot_ns, all_ns, drift_ppm;
} * shift;
static int (*real_clock)(clockid_t, struct timespec *);
static int64_t loaded_ns;

static int64_t read_ns(clockid_t clock)
{
	struct timespec now;

	if (real_clock)
		real_clock(clock, &now);
	else
		syscall(SYS_clock_gettime, clock, &now);
	return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

__attribute__((constructor)) static void load(void)
{
	const char *path = getenv("SHIM_CLOCKS");

	real_clock = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
	loaded_ns = read_ns(CLOCK_MONOTONIC);
	if (path)
		shift = mmap(NULL, sizeof(*shift), PROT_READ, MAP_SHARED,
			     open(path, O_RDONLY | O_CLOEXEC), 0);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	int64_t ns = read_ns(clock);

	if (shift) {
		ns += shift->all_ns;
		ns += clock == CLOCK_REALTIME ? shift->wall_ns : 0;
		ns += clock == CLOCK_BOOTTIME ? shift->boot_ns : 0;
		if (shift->drift_ppm)
			ns += (read_ns(CLOCK_MONOTONIC) - loaded_ns) * shift->drift_ppm / 1000000;
	}
	*now = (struct timespec){ ns / NS_PER_S, ns % NS_PER_S };
	return 0;
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
	if (level != SOL_SOCKET || name != PEER_PIDFD || !getenv("SHIM_OLD_KERNEL"))
		return (int)syscall(SYS_getsockopt, fd, level, name, value, size);
	errno = ENOPROTOOPT;
	return -1;
}

int fstatfs(int fd, struct statfs *info)
{
	int r = (int)syscall(SYS_fstatfs, fd, info);

	if (r == 0 && info->f_type == PIDFS && getenv("SHIM_OLD_KERNEL"))
		info->f_type = ANON_INODE_FS_MAGIC;
	return r;
}
