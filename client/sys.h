/* sys.h - the library's system calls. Those that libc would make cancellation points, or that a
 * preloaded tracer would wrap, are made directly. They change errno; public functions restore it.
 * docs/safety.md lists every call that the library makes, and a test holds it to that list. */
#pragma once
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))
#define NS_PER_MS INT64_C(1000000)

/* A descriptor that the program may have closed and reused at any time. All zeros is none. */
struct held_fd {
	int fd;
	dev_t device;
	ino_t inode;
};

/* Takes `fd`, and moves it off standard input, output and error. */
bool weft_sys_hold(struct held_fd *held, int fd);
bool weft_sys_still_held(struct held_fd *held);
void weft_sys_release(struct held_fd *held);

void weft_sys_close(int fd);
void *weft_sys_allocate(size_t size); /* zeroed pages, or NULL */
void weft_sys_free(void *memory, size_t size);
void weft_sys_pause(void); /* for about a tenth of a millisecond */
/* Puts off signals until weft_sys_allow_signals(), around work that a handler's longjmp() or fork()
 * must not leave half done. */
void weft_sys_defer_signals(sigset_t *saved);
void weft_sys_allow_signals(const sigset_t *saved);
/* Differs between calls, threads and processes. It is no secret. */
uint64_t weft_sys_unique(void);

static inline uint64_t sys_mix(uint64_t x)
{
	x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
	x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
	return x ^ x >> 32;
}

/* Any number, where a sandbox forbids asking. Preserves errno. */
static inline unsigned sys_cpu(void)
{
	int saved_errno = errno, cpu = sched_getcpu();

	errno = saved_errno;
	return (unsigned)cpu;
}
