/* storage.h - the storage directory: a file in dprof's format for each run of a program that has
 * hotness counters or features. Loop thread only. All zeros is one that keeps nothing. */
#pragma once
#include "trace/store/store.h"

struct storage {
	struct store_watcher watcher;
	struct store *store;
	char *path;
	int fd;
	struct map shelves; /* by uid */
	struct map runs;    /* of live processes, by source */
	unsigned ticks;
	int error; /* the latest, so that it is logged once */
};

/* Makes the directory if need be. Does nothing if `path` is NULL or empty. Logs its failure. */
int storage_start(struct storage *storage, struct store *store, const char *path);
/* Writes the files of live processes one last time. */
void storage_stop(struct storage *storage);

/* Call it once a second, when the store is up to date. */
void storage_tick(struct storage *storage);
