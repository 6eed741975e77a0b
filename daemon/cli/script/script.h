/* script.h - what `weft mark`, `span` and `counter` share: an event as a line of JSON, and the
 * text socket to send it on. */
#pragma once
#include "base/json.h"
#include "base/options.h"

extern const struct option_spec script_options[];

/* An event with the options' category and level. The caller owns it. */
cJSON *script_event(const char *phase, const char *name);
/* Adds KEY=VALUE words as its arguments. Returns an exit status, having logged any failure. */
int script_add_args(cJSON *event, int count, char **words);

/* Returns a descriptor, or -errno. It logs nothing. */
int script_connect(void);
/* Sends `directive` and `event`, and waits a short while for the daemon to take them. It warns
 * and returns -EBADMSG if the daemon refuses them, and logs no other failure. */
int script_send(int fd, const char *directive, const cJSON *event);

/* Sends one event for the calling script, and deletes it. Returns an exit status. */
int script_emit(cJSON *event);
