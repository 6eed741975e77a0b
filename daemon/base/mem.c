#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

#ifdef __SANITIZE_ADDRESS__
/* Up to GCC 13, the leak checker crashes on the thread-local storage of a library that was loaded
 * later, if that happens to lie 16 bytes into a page. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "intercept_tls_get_addr=0";
}
#endif

static void *checked(void *memory)
{
	if (!memory) {
		log_error("out of memory");
		_exit(EXIT_FAILURE);
	}
	return memory;
}

void *mem_zero(size_t size)
{
	return checked(calloc(1, size ? size : 1));
}

void *mem_resize(void *memory, size_t size)
{
	return checked(realloc(memory, size ? size : 1));
}

void *mem_copy(const void *memory, size_t size)
{
	char *copy = checked(malloc(size + 1));

	if (size)
		memcpy(copy, memory, size);
	copy[size] = '\0';
	return copy;
}

char *mem_printf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int len = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(len < 0 ? NULL : text);
}

void *mem_reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return checked(memory == MAP_FAILED ? NULL : memory);
}

void mem_unreserve(void *memory, size_t size)
{
	munmap(memory, size);
}

void *mem_grow(void *items, size_t *capacity, size_t len, size_t item_size)
{
	size_t grown = MAX(len, *capacity + *capacity / 2 + 4);
	char *memory = checked(reallocarray(items, grown, item_size));

	memset(memory + *capacity * item_size, 0, (grown - *capacity) * item_size);
	*capacity = grown;
	return memory;
}
