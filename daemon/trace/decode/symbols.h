/* symbols.h - turns a place in a program or library into the name of its function. One thread.
 * For the CLI only: it reads ELF files with the caller's rights, so the process may be long gone.
 * libdw is loaded at the first lookup. Without it, or without the file, no name is found. */
#pragma once
#include "base/rights.h"
#include "base/str.h"

#define SYMBOLS_KERNEL "[kernel]" /* as a path: the running kernel, by absolute address */
#define SYMBOLS_NO_ID STR("-")	  /* as a build id: the file is known to have none */

struct symbols;
struct symbols_module;

struct symbols *symbols_new(void);
void symbols_free(struct symbols *symbols); /* accepts NULL */

/* The file at `path`, which is read once. `build_id` is raw bytes, or empty if unknown: a file
 * with another has been replaced since, and gives no names rather than wrong ones. So does one
 * that `reader` could not read; see rights.h. */
struct symbols_module *symbols_module(struct symbols *symbols, struct str path, struct str build_id,
				      uid_t reader);

/* Each returns a demangled name that lasts as long as `symbols`, or an empty one. */
/* `address` is as the file states it: the address in memory less dl_phdr_info's dlpi_addr. */
struct str symbols_at_address(struct symbols_module *module, uint64_t address);
/* `offset` is a position in the file, as /proc/PID/maps gives it. */
struct str symbols_at_offset(struct symbols_module *module, uint64_t offset);
