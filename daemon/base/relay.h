/* relay.h - passes buffers, in order, to a thread that consumes them while more are being filled.
 * One thread gives; the consumer's state must be left alone between relay_give() and
 * relay_finish(). */
#pragma once
#include "base/str.h"

struct relay;

/* `consume` returns 0 or -errno. NULL if no thread can be started. */
struct relay *relay_new(int (*consume)(void *context, struct str bytes), void *context);

/* Takes what `buf` holds, and leaves it empty. Returns the first error so far. */
int relay_give(struct relay *relay, struct buf *buf);

/* Waits until everything has been consumed, and frees the relay. Returns the first error. */
int relay_finish(struct relay *relay);
