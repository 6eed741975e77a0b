/* dprof.h - one run's hotness counters and features, and dprof's file of them. Any thread.
 * A file's bytes may be anything. docs/counters.md gives the layout. */
#pragma once
#include "trace/names.h"
#include "trace/stored.h"

#define DPROF_COUNTERS "hotness_counters.v1"
/* The true values of those counters that do not fit in dprof's 32 bits. */
#define DPROF_WIDE_COUNTERS "weft.hotness_counters.u64"
#define DPROF_FILE_MAX ((size_t)64 << 20)
#define DPROF_USER_DIR "user-%u" /* in a storage directory: the runs of one other user */

struct dprof_counter {
	struct str name;
	uint64_t value;
};

struct dprof_feature {
	struct str name, blob;
};

/* All zeros is an empty one. Its strings are borrowed from what it was filled from. */
struct dprof_run {
	struct str name;
	uint64_t hash;
	uint32_t pid;
	ARRAY(struct dprof_counter) counters; /* hottest first, then by name */
	ARRAY(struct dprof_feature) features; /* the opaque ones */
};

/* Each fills an empty run. Free it even if the bytes were malformed, which gives false. */
bool dprof_read(struct dprof_run *run, struct str file);
void dprof_from_process(struct dprof_run *run, const struct stored_process *process,
			const struct names *names, const uint64_t *sums, size_t sum_count);
void dprof_free(struct dprof_run *run);

void dprof_write(struct buf *out, const struct dprof_run *run);
