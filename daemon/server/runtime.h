/* runtime.h - the runtime directory: its lock, its store and its sockets. Loop thread only.
 * Each function logs its own failure. */
#pragma once
#include <weft_dir.h>

#include "trace/store/store.h"

struct runtime {
	char dir[DIR_PATH_SIZE];
	int lock_fd;
	bool is_activated;	     /* a service manager holds some of the sockets */
	ARRAY(const char *) sockets; /* those that we bound, and so remove */
};

/* Makes and checks the directory, and makes sure that no other daemon is using it. */
int runtime_open(struct runtime *runtime);
/* With `remove`, the directory goes too. */
void runtime_close(struct runtime *runtime, bool remove);

/* Returns a listening descriptor for the socket at `name`, which must outlast the runtime. */
int runtime_listen(struct runtime *runtime, const char *name, int type);

/* Opens the store, and moves its history over if it had another size. */
int runtime_open_store(struct runtime *runtime, int64_t size, bool in_memory, struct store **out);

/* Has somebody deleted the directory, or the lock in it? */
bool runtime_was_removed(const struct runtime *runtime);
