/* errand.h - reads a file that may block for ever, on a thread that can be left behind.
 * One thread at a time. */
#pragma once
#include <pthread.h>

#include "base/str.h"

#define ERRANDS_MAX 64 /* that are still blocked */

/* As file_load(). Returns -ETIMEDOUT, and leaves `out` as it was, if that takes longer than
 * `patience_ns`; and -EAGAIN at once if there are too many such reads, or no thread is to be had.
 */
int errand_load(const char *path, size_t limit, struct buf *out, int64_t patience_ns);

/* Starts a thread that gets no signal, so that all go on reaching the caller's. */
bool errand_start_thread(pthread_t *thread, void *(*job)(void *context), void *context);
