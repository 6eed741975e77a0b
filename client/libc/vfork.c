#include "vfork.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Nothing of ours runs when vfork() returns, so it is the parent's later calls that end the doubt.
 * One is too few: it may come from a signal handler, just before the system call. */
#define DOUBTS 64

__thread int vfork_doubts;

/* The process that owns this memory. A fork(), whose child owns its copy, wipes it. */
static _Atomic pid_t *owner;
static void *libc_vfork;
static int (*libc_clone)(int (*)(void *), void *, int, void *, ...);

bool vfork_ask_kernel(void)
{
	pid_t pid = *owner;

	if (pid && pid != getpid())
		return true;
	vfork_doubts -= vfork_doubts > 0;
	return false;
}

/* An emulator may not have wiped it. */
static void disown(void)
{
	*owner = 0;
}

/* Another library's constructor may need it first. */
__attribute__((constructor)) static void set_up(void)
{
	int saved_errno = errno;

	if (owner)
		return;
	libc_vfork = dlsym(RTLD_NEXT, "vfork");
	libc_clone = dlsym(RTLD_NEXT, "clone");

	static _Atomic pid_t unwiped;
	void *page = mmap(NULL, sizeof(*owner), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	madvise(page, sizeof(*owner), MADV_WIPEONFORK);
	owner = page == MAP_FAILED ? &unwiped : page;
	pthread_atfork(NULL, NULL, disown);
	errno = saved_errno;
}

__attribute__((used)) void *vfork_expect_child(void)
{
	set_up();
	if (!*owner)
		*owner = getpid();
	if (vfork_doubts < DOUBTS)
		vfork_doubts = DOUBTS;
	return libc_vfork;
}

/* The child would overwrite any frame that a wrapper had, so these jump to libc's and keep none. */
#define VFORK(body)                                                                              \
	__asm__(".pushsection .text\n.p2align 4\n.globl vfork\n.type vfork, %function\nvfork:\n" \
		".cfi_startproc\n" body ".cfi_endproc\n.size vfork, . - vfork\n.popsection")

#if defined(__x86_64__)
VFORK("endbr64\n"
      "push %rax\n.cfi_adjust_cfa_offset 8\n"
      "call vfork_expect_child\n"
      "pop %rcx\n.cfi_adjust_cfa_offset -8\n"
      "jmp *%rax\n");
#elif defined(__aarch64__)
VFORK("hint 34\n" /* bti c */
      "str x30, [sp, -16]!\n.cfi_adjust_cfa_offset 16\n.cfi_rel_offset x30, 0\n"
      "bl vfork_expect_child\n"
      "ldr x30, [sp], 16\n.cfi_adjust_cfa_offset -16\n.cfi_restore x30\n"
      "mov x16, x0\n"
      "br x16\n");
#else
__attribute__((visibility("default"))) pid_t vfork(void)
{
	return _Fork();
}
#endif

/* The same under another name, as Qt and systemd start their children. */
__attribute__((visibility("default"))) int clone(int (*function)(void *), void *stack, int flags,
						 void *argument, ...)
{
	va_list rest;

	va_start(rest, argument);
	void *parent_tid = va_arg(rest, void *);
	void *tls = va_arg(rest, void *);
	void *child_tid = va_arg(rest, void *);
	va_end(rest);

	set_up();
	if (flags & CLONE_VM && !(flags & CLONE_THREAD)) {
		vfork_expect_child();
		if (!(flags & CLONE_VFORK))
			vfork_doubts = INT_MAX; /* it runs beside its parent, for any time */
	}
	return libc_clone(function, stack, flags, argument, parent_tid, tls, child_tid);
}
