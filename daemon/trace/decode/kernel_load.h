/* kernel_load.h - adds the kernel's part of a snapshot to its input. One thread; for the CLI only,
 * since it reads programs' files for the names in their stacks. */
#pragma once
#include "trace/decode/kernel_lives.h"
#include "trace/decode/snapshot_index.h"

/* `chunks` are those of KERNEL_UID, in the index's order. Call it once the traced processes are
 * loaded, and `lives` knows them. Returns 0 or -errno. */
int kernel_load(struct chunk_file *file, struct lives *lives, const struct indexed_chunk *chunks,
		size_t count);
