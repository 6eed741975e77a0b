/* library.h - libraries that are loaded at first use, so that a run without them pays nothing. */
#pragma once
#include <dlfcn.h>
#include <stdbool.h>

/* Given `#define FUNCTIONS(X) X(one) X(two)`, defines `lib`, with a pointer of the right type for
 * each, and `bool lib_load(void)`, which may be called many times. */
#define LIBRARY_DEFINE(lib, file, FUNCTIONS)                           \
	static struct {                                                \
		FUNCTIONS(LIBRARY_POINTER)                             \
	} lib;                                                         \
	static bool lib##_load(void)                                   \
	{                                                              \
		static bool tried, loaded;                             \
		__typeof__(lib) *table = &(lib);                       \
		void *handle = tried ? NULL : dlopen(file, RTLD_LAZY); \
                                                                       \
		tried = true;                                          \
		if (handle)                                            \
			loaded = true FUNCTIONS(LIBRARY_FIND);         \
		return loaded;                                         \
	}

#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_FIND(name) &&(table->name = dlsym(handle, #name))
