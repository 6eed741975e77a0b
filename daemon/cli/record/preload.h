/* preload.h - the options of `weft record` that trace a command which has no trace points. */
#pragma once
#include <stdbool.h>

#include "base/options.h"

extern const struct option_spec preload_options[];

/* Was any of them given? */
bool preload_is_wanted(void);

/* Sets the environment that the command will inherit. Returns an exit status, having logged any
 * failure. */
int preload_apply(void);
