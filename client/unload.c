#include "unload.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

/* A static program has neither, and before glibc 2.34 only one that loads plug-ins has dladdr(). */
#pragma weak _DYNAMIC
#pragma weak dladdr

#define MAPPINGS_MAX 4096 /* about one for each live thread; any more are left behind */
#define FRAMES_MAX 32

static struct {
	void *_Atomic memory;
	size_t size;
} mappings[MAPPINGS_MAX];
static _Atomic bool has_mappings;

/* Only a program has DT_DEBUG, and libweft.so is marked as never to be unloaded. */
static bool is_in_plugin(void)
{
	const ElfW(Dyn) *entry = _DYNAMIC;

	for (; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_DEBUG ||
		    (entry->d_tag == DT_FLAGS_1 && entry->d_un.d_val & DF_1_NODELETE))
			return false;
	return entry;
}

static int exchange(const void *old, void *new)
{
	for (int i = is_in_plugin() ? 0 : MAPPINGS_MAX; i < MAPPINGS_MAX; i++) {
		void *seen = atomic_load_explicit(&mappings[i].memory, memory_order_relaxed);

		if (seen == old && atomic_compare_exchange_strong(&mappings[i].memory, &seen, new))
			return i;
	}
	return -1;
}

void weft_unload_remember(void *memory, size_t size)
{
	int i = exchange(NULL, memory);

	if (i >= 0) {
		mappings[i].size = size;
		atomic_store(&has_mappings, true);
	}
}

void weft_unload_forget(const void *memory)
{
	exchange(memory, NULL);
}

/* The loader runs destructors alike for dlclose() and exit(), so only the stack can tell. */
bool weft_unload_is_under_way(void)
{
#ifdef __GLIBC__
	void *frames[FRAMES_MAX];
	int count = atomic_load(&has_mappings) && dladdr ? backtrace(frames, FRAMES_MAX) : 0;

	for (int i = 0; i < count; i++) {
		Dl_info caller;

		/* A call that never returns may be the last instruction of its function. */
		if (!dladdr((char *)frames[i] - 1, &caller) || !caller.dli_sname)
			continue;
		if (!strcmp(caller.dli_sname, "exit") || !strcmp(caller.dli_sname, "dlclose"))
			return *caller.dli_sname == 'd';
	}
#endif
	return false;
}

void weft_unload_unmap(void)
{
	for (int i = 0; i < MAPPINGS_MAX; i++) {
		void *memory = atomic_exchange(&mappings[i].memory, NULL);

		if (memory)
			munmap(memory, mappings[i].size);
	}
}
