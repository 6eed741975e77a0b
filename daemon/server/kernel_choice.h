/* kernel_choice.h - who may have which of the kernel's sources, and what they are told of it.
 * Loop thread only. */
#pragma once
#include "server/connection.h"

/* Sets the consumer's sources as a "start" or "capture" request asks. Fails the request and
 * returns false if it may not have them. */
bool kernel_choice_read(struct connection *connection, const cJSON *request,
			struct consumer *consumer);
/* The reply to such a request once it has succeeded, with a "warning" if something is missing. */
cJSON *kernel_choice_reply(const struct connection *connection, const struct consumer *consumer);

/* Has the flight recorder on, with the sources of the settings. Logs a failure, and returns
 * -errno; the sources are then as before. */
int kernel_choice_apply(struct server *server, const char *categories, enum level level);
