/* series.h - the numbered files of a continuous recording, under a cap. One thread.
 * For out.json they are out-000001-20270102T150405Z.json and so on. Those that an earlier run left
 * are part of the series; no file with another kind of name is touched. */
#pragma once
#include "base/mem.h"
#include "base/str.h"

struct series_file {
	char *path;
	uint64_t number;
	int64_t bytes;
};

struct series {
	char *stem, *extension;
	ARRAY(struct series_file) files; /* oldest first */
	uint64_t last_number;
	int64_t bytes;
};

/* Returns 0, or -errno if the folder cannot be read. Free it either way. */
int series_open(struct series *series, const char *path);
void series_free(struct series *series);

/* The path of the next file, which begins now. The caller frees it. */
char *series_next_path(const struct series *series);
/* Adds that file, now complete. */
void series_add(struct series *series, const char *path, int64_t bytes);
/* Removes the oldest files until the rest take at most `bytes`, but leaves the newest `keep`. */
void series_prune(struct series *series, int64_t bytes, size_t keep);
