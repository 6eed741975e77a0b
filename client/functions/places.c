#include "places.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft_wire.h>

#define ARENA_SIZE ((size_t)1 << 20)
#define BUILD_ID_MAX 32

struct arena {
	_Atomic size_t used;
	_Alignas(8) char bytes[];
};

struct module {
	struct module *next;
	_Atomic uintptr_t start; /* 0 once it has been unloaded */
	uintptr_t end, bias;
	char build_id[2 * BUILD_ID_MAX + 1];
	char path[];
};

struct place *_Atomic places[PLACES_BUCKETS];

static struct module *_Atomic modules;

/* Zeroed, and never freed. Not malloc(), which may itself be instrumented, or be interrupted. */
static void *allocate(size_t size)
{
	static struct arena *_Atomic current;
	struct arena *arena = atomic_load(&current);

	size = (size + 7) & ~(size_t)7;
	for (;;) {
		size_t at = arena ? atomic_fetch_add(&arena->used, size) : ARENA_SIZE;

		if (at + size <= ARENA_SIZE - sizeof(*arena))
			return arena->bytes + at;
		arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			     -1, 0);
		if (arena == MAP_FAILED)
			return NULL;
		atomic_store(&current, arena);
	}
}

static char *put_hex(char *text, uint64_t value, int digits)
{
	while (digits--)
		*text++ = "0123456789abcdef"[value >> 4 * digits & 15];
	return text;
}

static void read_build_id(struct module *module, const char *notes, size_t size)
{
	ElfW(Nhdr) note;

	for (size_t at = 0; at + sizeof(note) <= size; at += wire_align(note.n_descsz, 4)) {
		memcpy(&note, notes + at, sizeof(note));
		at += sizeof(note) + wire_align(note.n_namesz, 4);
		if (note.n_type != NT_GNU_BUILD_ID || note.n_descsz > BUILD_ID_MAX ||
		    at + note.n_descsz > size)
			continue;
		for (size_t i = 0; i < note.n_descsz; i++)
			put_hex(module->build_id + 2 * i, (uint8_t)notes[at + i], 2);
	}
}

static void find_build_id(struct module *module, const ElfW(Ehdr) * header)
{
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return;

	const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
	for (size_t i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_NOTE)
			read_build_id(module, (const char *)(module->bias + segments[i].p_vaddr),
				      segments[i].p_memsz);
}

/* The loader's own name for a file may be relative, or empty. The kernel's is neither. */
static size_t find_path(uintptr_t start, const char *loaded_as, char path[PATH_MAX])
{
	char block[512], line[PATH_MAX];
	int fd = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	const char *found = NULL;
	size_t len = 0;

	for (long size; !found && (size = syscall(SYS_read, fd, block, sizeof(block))) > 0;) {
		for (long i = 0; !found && i < size; i++) {
			line[len] = block[i] == '\n' ? '\0' : block[i];
			len += len < sizeof(line) - 1;
			if (block[i] == '\n' && strtoul(line, NULL, 16) == start)
				found = strchr(line, '/');
			len = block[i] == '\n' ? 0 : len;
		}
	}
	if (fd >= 0)
		syscall(SYS_close, fd);
	found = found ? found : *loaded_as ? loaded_as : program_invocation_name;
	len = strnlen(found, PATH_MAX - 1);
	memcpy(path, found, len);
	return len;
}

static const struct module *module_of(void *function)
{
	struct dl_find_object object;
	char path[PATH_MAX];

	for (struct module *module = atomic_load(&modules); module; module = module->next) {
		uintptr_t start = atomic_load(&module->start);

		if (start && (uintptr_t)function >= start && (uintptr_t)function < module->end)
			return module;
	}
	if (_dl_find_object(function, &object) < 0)
		return NULL;

	size_t len =
		find_path((uintptr_t)object.dlfo_map_start, object.dlfo_link_map->l_name, path);
	struct module *module = allocate(sizeof(*module) + len + 1);
	if (!module)
		return NULL;
	memcpy(module->path, path, len);
	module->start = (uintptr_t)object.dlfo_map_start;
	module->end = (uintptr_t)object.dlfo_map_end;
	module->bias = object.dlfo_link_map->l_addr;
	find_build_id(module, object.dlfo_map_start);
	module->next = atomic_load(&modules);
	while (!atomic_compare_exchange_weak(&modules, &module->next, module))
		;
	return module;
}

struct place *places_add(uintptr_t code, void *function)
{
	int saved_errno = errno;
	const struct module *module = module_of(function);
	const char *build_id = module ? module->build_id : "";
	struct place *place =
		allocate(sizeof(*place) + sizeof(WIRE_FUNCTION_PREFIX) + 16 + strlen(build_id));

	errno = saved_errno;
	if (!place)
		return NULL;

	char *name = (char *)(place + 1);
	memcpy(put_hex(stpcpy(name, WIRE_FUNCTION_PREFIX),
		       (uintptr_t)function - (module ? module->bias : 0), 16),
	       build_id, strlen(build_id));
	place->code = code;
	place->site = (weft_site){ .category = WIRE_FUNCTION_CATEGORY,
				   .name = name,
				   .file = module ? module->path : "",
				   .kind = WEFT_KIND_SPAN };
	place->next = atomic_load(places_bucket(code));
	while (!atomic_compare_exchange_weak(places_bucket(code), &place->next, place))
		;
	return place;
}

static void forget(struct module *module)
{
	uintptr_t start = atomic_exchange(&module->start, 0);

	for (size_t i = 0; start && i < PLACES_BUCKETS; i++) {
		for (struct place *place = atomic_load(&places[i]); place; place = place->next) {
			uintptr_t code = atomic_load(&place->code);

			if (code >= start && code < module->end)
				atomic_store(&place->code, 0);
		}
	}
}

/* The next file to be loaded may get the same addresses. */
__attribute__((visibility("default"))) int dlclose(void *handle)
{
	int (*real)(void *) = dlsym(RTLD_NEXT, "dlclose");
	int result = real(handle);
	struct dl_find_object object;

	for (struct module *module = atomic_load(&modules); module; module = module->next)
		if (atomic_load(&module->start) &&
		    _dl_find_object((void *)atomic_load(&module->start), &object) < 0)
			forget(module);
	return result;
}
