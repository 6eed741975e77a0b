/* timed.h - the capture that SIGUSR2 starts, as the config file's [capture] section describes it.
 * Loop thread only. The daemon runs `weft record`, which asks for it as any caller would. */
#pragma once
#include "server/server.h"

void timed_start(struct server *server);
/* Has a capture that is under way write what it has. The loop must run on until it has. */
void timed_stop(struct server *server);
