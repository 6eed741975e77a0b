/* fetch.h - finds pools through /proc, for a daemon that has just started: a program that is idle
 * or hung will not send its own again. Loop thread only. It needs the right to read a process's
 * descriptors, opens nothing but shared memory, and trusts that no more than a socket's. */
#pragma once
#include "source/clients.h"

/* Takes the pools of the processes that an earlier daemon knew and, if that one was killed, those
 * that were made since. It gives up after a second. Call it before `daemon_id` is published. */
void fetch_pools(struct clients *clients, const struct wire_state *page, uint64_t daemon_id);
