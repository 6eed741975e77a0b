/* wrappers.c - libweft-libc: preloaded, it puts a span around each call of libc that may block.
 * It never reads what a call's pointers lead to. It declares the calls itself, under other names,
 * because libc's headers rename them depending on how a program is built. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <weft.h>

#include "busy.h"
#include "vfork.h"

#define CATEGORY "libc"
#define FD WEFT_ARG("fd", fd)
#define SIZE(n) WEFT_ARG("size", n)
#define COUNT(n) WEFT_ARG("count", n)
#define LOCK_ADDRESS WEFT_ARG("lock", lock)

/* Defines the symbol `name`, and real_name() to find libc's. */
#define WRAPPER(type, name, parameters)                                                    \
	static void *address_of_##name;                                                    \
	static inline type(*real_##name(void)) parameters                                  \
	{                                                                                  \
		return find(&address_of_##name, #name);                                    \
	}                                                                                  \
	__attribute__((visibility("default"))) type wrap_##name parameters __asm__(#name); \
	type wrap_##name parameters

/* The body of a wrapper. `end` is one of the two functions below. */
#define TRACE(end, name, shown, arguments, ...)                                      \
	if (vfork_is_child())                                                        \
		return real_##name() arguments;                                      \
	struct call outer = enter((uintptr_t)__builtin_dwarf_cfa());                 \
	weft_span span = innermost.span = WEFT_BEGIN(CATEGORY, #shown, __VA_ARGS__); \
	__auto_type result = real_##name() arguments;                                \
	innermost = outer;                                                           \
	end(span, result);                                                           \
	return result

#define IO(type, name, shown, parameters, arguments, ...)                    \
	WRAPPER(type, name, parameters)                                      \
	{                                                                    \
		TRACE(end_with_result, name, shown, arguments, __VA_ARGS__); \
	}

#define WAIT(type, name, parameters, arguments, recorded)            \
	WRAPPER(type, name, parameters)                              \
	{                                                            \
		TRACE(end_plainly, name, name, arguments, recorded); \
	}

/* Only a lock that is held makes a span. */
#define LOCK(name, attempt)                                           \
	int attempt_##name(void *lock) __asm__(#attempt);             \
	WRAPPER(int, name, (void *lock))                              \
	{                                                             \
		int tried = attempt_##name(lock);                     \
		if (tried != EBUSY)                                   \
			return tried;                                 \
		TRACE(end_plainly, name, name, (lock), LOCK_ADDRESS); \
	}

#define OPEN(name, parameters, arguments)                                           \
	WRAPPER(int, name, parameters)                                              \
	{                                                                           \
		va_list rest;                                                       \
		va_start(rest, flags);                                              \
		bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
		unsigned mode = creates ? va_arg(rest, unsigned) : 0;               \
		va_end(rest);                                                       \
		TRACE(end_with_result, name, open, arguments, WEFT_LAST_);          \
	}

#ifdef __x86_64__
/* These two have an older version as well, with another layout. Its callers are left to libc. */
#define CONDITION_VERSION "GLIBC_2.3.2"
__asm__(".symver pthread_cond_wait, pthread_cond_wait@" CONDITION_VERSION ", remove\n"
	".symver pthread_cond_timedwait, pthread_cond_timedwait@" CONDITION_VERSION ", remove");
#endif

struct call {
	uintptr_t stack; /* 0 for no call */
	weft_span span;
};

static __thread __attribute__((tls_model("initial-exec"))) struct call innermost;

static __attribute__((cold, noinline)) void *look_up(void **address, const char *name)
{
	int saved_errno = errno;
	void *found = dlsym(RTLD_NEXT, name);

#ifdef CONDITION_VERSION
	if (!strcmp(name, "pthread_cond_wait") || !strcmp(name, "pthread_cond_timedwait"))
		found = dlvsym(RTLD_NEXT, name, CONDITION_VERSION);
#endif
	__atomic_store_n(address, found, __ATOMIC_RELAXED);
	errno = saved_errno;
	return found;
}

static inline void *find(void **address, const char *name)
{
	void *found = __atomic_load_n(address, __ATOMIC_RELAXED);

	return found ? found : look_up(address, name);
}

/* A call that was left by longjmp() or cancellation would hold all later spans inside its own. */
static __attribute__((cold, noinline)) void end_if_abandoned(uintptr_t stack)
{
	int saved_errno = errno;

	if (!busy_is_interrupted(innermost.stack, stack)) {
		weft_span span = innermost.span;

		innermost = (struct call){ 0 };
		WEFT_END(span, WEFT_ARG("finished", (bool)false));
	}
	errno = saved_errno;
}

/* Returns the call that this one interrupts. */
static inline struct call enter(uintptr_t stack)
{
	if (innermost.stack)
		end_if_abandoned(stack);

	struct call outer = innermost;
	innermost = (struct call){ .stack = stack };
	return outer;
}

static inline void end_plainly(weft_span span, int64_t result)
{
	(void)result;
	weft_end(span);
}

static void end_with_result(weft_span span, int64_t result)
{
	if (result < 0)
		WEFT_END(span, WEFT_ARG("errno", errno));
	else
		WEFT_END(span, WEFT_ARG("result", result));
}

#include "calls.def"

#undef IO
#undef WAIT
#undef LOCK
#undef OPEN
#define IO(type, name, ...) real_##name();
#define WAIT(type, name, ...) real_##name();
#define LOCK(name, ...) real_##name();
#define OPEN(name, ...) real_##name();

/* Now, because looking one up is not safe in a signal handler. */
__attribute__((constructor)) static void find_all(void)
{
#include "calls.def" /* NOLINT(readability-duplicate-include): the table, with other macros */
}
