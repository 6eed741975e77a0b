#include "sys.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <weft_wire.h>

#include "unload.h"

void weft_sys_close(int fd)
{
	syscall(SYS_close, fd);
}

bool weft_sys_hold(struct held_fd *held, int fd)
{
	struct stat info;

	if (fd >= 0 && fd <= STDERR_FILENO) {
		int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

		weft_sys_close(fd);
		fd = moved;
	}
	if (fd < 0)
		return false;
	if (fstat(fd, &info) < 0) {
		weft_sys_close(fd);
		return false;
	}
	*held = (struct held_fd){ fd, info.st_dev, info.st_ino };
	return true;
}

bool weft_sys_still_held(struct held_fd *held)
{
	struct stat info;

	if (held->fd && (fstat(held->fd, &info) < 0 || info.st_dev != held->device ||
			 info.st_ino != held->inode))
		held->fd = 0;
	return held->fd;
}

void weft_sys_release(struct held_fd *held)
{
	if (weft_sys_still_held(held))
		weft_sys_close(held->fd);
	held->fd = 0;
}

void *weft_sys_allocate(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	weft_unload_remember(memory, size);
	return memory;
}

void weft_sys_free(void *memory, size_t size)
{
	weft_unload_forget(memory);
	munmap(memory, size);
}

void weft_sys_defer_signals(sigset_t *saved)
{
	sigset_t deferred;

	/* These come from the thread's own doing, and kill it if they are blocked. */
	sigfillset(&deferred);
	sigdelset(&deferred, SIGSYS);
	sigdelset(&deferred, SIGSEGV);
	sigdelset(&deferred, SIGBUS);
	sigdelset(&deferred, SIGTRAP);
	sigemptyset(saved);
	pthread_sigmask(SIG_BLOCK, &deferred, saved);
}

void weft_sys_allow_signals(const sigset_t *saved)
{
	pthread_sigmask(SIG_SETMASK, saved, NULL);
}

void weft_sys_pause(void)
{
	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = NS_PER_MS / 10 }, NULL);
}

uint64_t weft_sys_unique(void)
{
	static _Atomic uint32_t calls;
	uint64_t thread = (uint64_t)syscall(SYS_gettid) << 32;

	return sys_mix(sys_mix((uint64_t)wire_clock_ns(CLOCK_REALTIME)) ^ thread ^
		       atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed));
}
