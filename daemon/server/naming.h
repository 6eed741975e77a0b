/* naming.h - has `weft` look up the names of the traced functions that rules are waiting for, so
 * that the daemon never parses a file that a client names. Loop thread only. */
#pragma once
#include "server/triggers.h"

/* Starts a look-up, if one is needed and none is under way. */
void naming_start(struct triggers *triggers);
/* Waits briefly for what is under way or needed, as the daemon stops. */
void naming_finish(struct triggers *triggers);
