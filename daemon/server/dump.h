/* dump.h - dumps that the daemon starts itself. Loop thread only.
 * It copies the buffer and has `weft` format it, so that it never parses a client's bytes. */
#pragma once
#include "server/server.h"

/* Writes the whole buffer to a new file in the dump directory, and logs the outcome. */
void dump_start(struct server *server, const char *cause);
