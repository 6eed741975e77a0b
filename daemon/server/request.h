/* request.h - the control requests: one row of requests.def each. Loop thread only. */
#pragma once
#include "server/connection.h"

/* Parses one untrusted line, and has it answered. */
void request_handle(struct connection *connection, struct str line);

#define REQUEST(name, admins_only) \
	void request_##name(struct connection *connection, const cJSON *request);
#include "server/requests.def"
#undef REQUEST

/* Makes `consumer` want the request's "categories" and "level". Fails the request and returns false
 * if it cannot. */
bool request_consume(struct connection *connection, const cJSON *request,
		     struct consumer *consumer);
