#include "trace/decode/symbols.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/library.h"
#include "base/map.h"

struct symbol {
	uint64_t address, size; /* a size of 0 reaches to the next */
	char *name;
	bool is_global, is_demangled;
};

struct segment {
	uint64_t offset, size, address;
};

struct symbols_module {
	ARRAY(struct symbol) symbols; /* by address */
	ARRAY(struct segment) segments;
};

struct symbols {
	struct map modules;
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C++ ABI's */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);
#define CXX_FUNCTIONS(X) X(__cxa_demangle)
LIBRARY_DEFINE(cxx, "libstdc++.so.6", CXX_FUNCTIONS)

static void add_symbol(struct symbols_module *module, const char *name, struct symbol symbol)
{
	symbol.name = mem_copy(name, strcspn(name, "@")); /* without its version */
	ARRAY_PUSH(module->symbols, symbol);
}

#ifdef HAVE_LIBDW
#include <elfutils/libdwfl.h>

#define DW_FUNCTIONS(X)                 \
	X(dwfl_begin)                   \
	X(dwfl_end)                     \
	X(dwfl_report_elf)              \
	X(dwfl_report_end)              \
	X(dwfl_module_build_id)         \
	X(dwfl_module_info)             \
	X(dwfl_module_getelf)           \
	X(dwfl_module_getsymtab)        \
	X(dwfl_module_getsym_info)      \
	X(dwfl_build_id_find_debuginfo) \
	X(gelf_getphdr)
LIBRARY_DEFINE(dw, "libdw.so.1", DW_FUNCTIONS)

static void read_tables(struct symbols_module *module, Dwfl_Module *file, struct str build_id)
{
	const unsigned char *id;
	GElf_Addr bias, address;
	GElf_Phdr header;
	GElf_Sym symbol;
	Elf *elf = dw.dwfl_module_getelf(file, &bias);
	int len = dw.dwfl_module_build_id(file, &id, &address);

	if (!elf ||
	    (build_id.len &&
	     !str_equal(build_id, len > 0 ? (struct str){ (const char *)id, len } : SYMBOLS_NO_ID)))
		return;
	for (int i = 0; dw.gelf_getphdr(elf, i, &header); i++)
		if (header.p_type == PT_LOAD)
			ARRAY_PUSH(module->segments,
				   (struct segment){ header.p_offset, header.p_filesz,
						     header.p_vaddr });
	for (int i = 1, count = dw.dwfl_module_getsymtab(file); i < count; i++) {
		const char *name =
			dw.dwfl_module_getsym_info(file, i, &symbol, &address, NULL, NULL, NULL);

		if (name && *name && symbol.st_shndx != SHN_UNDEF &&
		    (GELF_ST_TYPE(symbol.st_info) == STT_FUNC ||
		     GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC))
			add_symbol(module, name,
				   (struct symbol){ address - bias, MAX(symbol.st_size, 1),
						    .is_global = GELF_ST_BIND(symbol.st_info) !=
								 STB_LOCAL });
	}
}

/* Anybody can make a file with the build id of a debug file that is not theirs to read. */
static bool may_read_debug_file(Dwfl_Module *file, uid_t reader)
{
	const char *path = NULL;

	dw.dwfl_module_getsymtab(file);
	dw.dwfl_module_info(file, NULL, NULL, NULL, NULL, NULL, NULL, &path);

	int fd = path ? rights_open(path, reader) : -1;
	bool may = !path || fd >= 0;
	file_close(&fd);
	return may;
}

/* Separate debug files are found by build id, on this machine only. */
static void read_elf(struct symbols_module *module, const char *path, struct str build_id,
		     uid_t reader)
{
	if (!dw_load())
		return;

	Dwfl_Callbacks callbacks = { .find_debuginfo = dw.dwfl_build_id_find_debuginfo };
	Dwfl *session = dw.dwfl_begin(&callbacks);
	int fd = rights_open(path, reader);
	Dwfl_Module *file =
		session && fd >= 0 ? dw.dwfl_report_elf(session, path, path, fd, 0, true) : NULL;

	if (!file && fd >= 0)
		close(fd); /* else the session has it */
	if (file && dw.dwfl_report_end(session, NULL, NULL) == 0 &&
	    may_read_debug_file(file, reader))
		read_tables(module, file, build_id);
	dw.dwfl_end(session);
}
#else
static void read_elf(UNUSED struct symbols_module *module, UNUSED const char *path,
		     UNUSED struct str build_id, UNUSED uid_t reader)
{
}
#endif

/* Lines of "ADDRESS TYPE NAME", whose addresses are all 0 for those who may not know them. */
static void read_kernel(struct symbols_module *module)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024], *rest;

	while (file && fgets(line, sizeof(line), file)) {
		uint64_t address = strtoull(line, &rest, 16);

		rest[strcspn(rest, "\t\n")] = '\0';
		if (address && strlen(rest) > 3 && strchr("tTwW", rest[1]))
			add_symbol(module, rest + 3, (struct symbol){ .address = address });
	}
	if (file)
		fclose(file);
}

/* Of several names for one function, the one that people know comes last. */
static int compare(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	if (a->is_global != b->is_global)
		return a->is_global - b->is_global;

	int plainer = (int)strspn(b->name, "_") - (int)strspn(a->name, "_");
	return plainer ? plainer : strcmp(b->name, a->name);
}

struct symbols *symbols_new(void)
{
	return MEM_NEW(struct symbols);
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	map_for_each (entry, &symbols->modules) {
		struct symbols_module *module = entry->value;

		for (size_t i = 0; i < module->symbols.len; i++)
			free(module->symbols.items[i].name);
		free(module->symbols.items);
		free(module->segments.items);
		free(module);
	}
	map_free(&symbols->modules);
	free(symbols);
}

struct symbols_module *symbols_module(struct symbols *symbols, struct str path, struct str build_id,
				      uid_t reader)
{
	uint64_t a = str_hash(path, 0) + reader, b = str_hash(build_id, str_hash(path, 1));
	struct symbols_module *module = map_get(&symbols->modules, a, b);

	if (module)
		return module;
	map_put(&symbols->modules, a, b, module = MEM_NEW(struct symbols_module));

	char *copy = mem_copy(path.text, path.len);
	if (!strcmp(copy, SYMBOLS_KERNEL) && reader == RIGHTS_OWN)
		read_kernel(module);
	else
		read_elf(module, copy, build_id, reader);
	free(copy);
	if (module->symbols.len)
		qsort(module->symbols.items, module->symbols.len, sizeof(struct symbol), compare);
	return module;
}

static struct str name_of(struct symbol *symbol)
{
	if (!symbol->is_demangled && !strncmp(symbol->name, "_Z", 2) && cxx_load()) {
		char *plain = cxx.__cxa_demangle(symbol->name, NULL, NULL, NULL);

		if (plain) {
			free(symbol->name);
			symbol->name = plain;
		}
	}
	symbol->is_demangled = true;
	return str_from(symbol->name);
}

struct str symbols_at_address(struct symbols_module *module, uint64_t address)
{
	size_t low = 0, high = module->symbols.len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (module->symbols.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}

	struct symbol *symbol = low ? &module->symbols.items[low - 1] : NULL;
	if (!symbol ||
	    (symbol->size ? address - symbol->address >= symbol->size : low == module->symbols.len))
		return STR("");
	return name_of(symbol);
}

struct str symbols_at_offset(struct symbols_module *module, uint64_t offset)
{
	for (size_t i = 0; i < module->segments.len; i++) {
		const struct segment *segment = &module->segments.items[i];

		if (offset - segment->offset < segment->size)
			return symbols_at_address(module,
						  offset - segment->offset + segment->address);
	}
	return STR("");
}
