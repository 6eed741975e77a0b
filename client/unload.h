/* unload.h - for a copy of libweft.a inside a plug-in, which dlclose() may take away.
 * Everywhere else the library stays until the process ends, and these do nothing. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* Tell of each private mapping, after it is made and before it is removed. Safe in a handler. */
void weft_unload_remember(void *memory, size_t size);
void weft_unload_forget(const void *memory);

/* For a destructor: was it called by dlclose()? Under exit(), other threads may still be tracing.
 */
bool weft_unload_is_under_way(void);
/* Removes every mapping that is still remembered. */
void weft_unload_unmap(void);
