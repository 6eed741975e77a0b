/* wrappers.c - libweft-libc: preloaded, it puts a span around each call of libc that may block.
 * It never reads what a call's pointers lead to. It declares the calls itself, under other names,
 * because libc's headers rename them depending on how a program is built. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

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

#define IO(type, name, shown, parameters, arguments, ...)                   \
	WRAPPER(type, name, parameters)                                     \
	{                                                                   \
		weft_span span = WEFT_BEGIN(CATEGORY, #shown, __VA_ARGS__); \
		type result = real_##name() arguments;                      \
		end_with(span, result);                                     \
		return result;                                              \
	}

#define WAIT(type, name, parameters, arguments, recorded) \
	WRAPPER(type, name, parameters)                   \
	{                                                 \
		WEFT_SCOPE(CATEGORY, #name, recorded);    \
		return real_##name() arguments;           \
	}

/* Only a lock that is held makes a span. */
#define LOCK(name, attempt)                                \
	int attempt_##name(void *lock) __asm__(#attempt);  \
	WRAPPER(int, name, (void *lock))                   \
	{                                                  \
		int result = attempt_##name(lock);         \
		if (result != EBUSY)                       \
			return result;                     \
		WEFT_SCOPE(CATEGORY, #name, LOCK_ADDRESS); \
		return real_##name()(lock);                \
	}

#define OPEN(name, parameters, arguments)                                           \
	WRAPPER(int, name, parameters)                                              \
	{                                                                           \
		va_list rest;                                                       \
		va_start(rest, flags);                                              \
		bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
		unsigned mode = creates ? va_arg(rest, unsigned) : 0;               \
		va_end(rest);                                                       \
		weft_span span = WEFT_BEGIN(CATEGORY, "open");                      \
		int result = real_##name() arguments;                               \
		end_with(span, result);                                             \
		return result;                                                      \
	}

static inline void *find(void **address, const char *name)
{
	void *found = __atomic_load_n(address, __ATOMIC_RELAXED);

	if (__builtin_expect(!found, 0)) {
		int saved_errno = errno;

		found = dlsym(RTLD_NEXT, name);
#ifdef __x86_64__
		/* These two have an older version as well, which dlsym() may prefer. */
		if (!strcmp(name, "pthread_cond_wait") || !strcmp(name, "pthread_cond_timedwait"))
			found = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
#endif
		__atomic_store_n(address, found, __ATOMIC_RELAXED);
		errno = saved_errno;
	}
	return found;
}

static void end_with(weft_span span, int64_t result)
{
	if (result < 0)
		WEFT_END(span, WEFT_ARG("errno", errno));
	else
		WEFT_END(span, WEFT_ARG("result", result));
}

#include "calls.def"

/* A child that shared its parent's memory would write its events as the parent's. */
__attribute__((visibility("default"))) pid_t vfork(void)
{
	return _Fork();
}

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
