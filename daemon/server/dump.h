/* dump.h - dumps that the daemon starts itself. Loop thread only.
 * It copies the buffer and has `weft` format it, so that it never decodes a whole trace. */
#pragma once
#include "base/json.h"
#include "server/server.h"

/* Writes the whole buffer to a new file in the dump directory, and logs the outcome. */
void dump_start(struct server *server, const char *cause);

struct dump_order {
	const char *cause;	    /* for the file's name */
	int64_t sees;		    /* a uid, or SNAPSHOT_EVERYONE */
	int64_t since_ns, until_ns; /* CLOCK_BOOTTIME */
	int64_t keep;
	cJSON *record; /* as for dump_dir_add(); `weft` marks the dump with it */
};

/* Is there room for one more dump of that user's, or of the admins'? */
bool dump_has_room(const struct server *server, int64_t sees);

/* Keeps the past as it is now, and follows what comes until `until_ns`. It takes the record, and
 * may be called from a store_watcher. Returns false after logging a failure. */
bool dump_follow(struct server *server, const struct dump_order *order);

/* Ends every dump's wait. The loop must run on until they are written. */
void dumps_finish(struct server *server);
