/* text_status.h - what `weft status` says about the text socket. Loop thread only. */
#pragma once
#include "server/connection.h"

/* Adds "text": the lines that were refused, of the users that the caller may see. */
void text_status_add(cJSON *reply, const struct connection *connection);
