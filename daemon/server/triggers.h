/* triggers.h - arms the rules, sweeps for them, and turns each incident into a dump.
 * Loop thread only. rulebook.c keeps the rules; trace/trigger/sentry.h judges by them. */
#pragma once
#include "server/server.h"
#include "trace/trigger/sentry.h"

struct entry {
	struct armed armed;
	bool is_configured; /* it is in the config file, and so not in the rules file */
	bool is_armed, is_removed;
	int64_t fired_unix_ns;
};

struct triggers {
	struct server *server;
	struct sentry sentry;
	ARRAY(struct entry *) entries;
	char *rules_path;
	uv_timer_t timer;
	struct naming *naming; /* while it is under way */
	bool is_hurried;
	struct map paces; /* of users' dumps, by uid and whether a rule asked */
	int64_t complained_ns, failed_ns;
};

/* Makes `server->triggers`, with no rule. */
void triggers_start(struct server *server);
/* Judges what is left, and ends the wait of every dump. */
void triggers_stop(struct server *server);

/* Judges all that has happened so far. */
void triggers_check(struct triggers *triggers);

/* Call it when `is_armed` has changed for some entries, and before freeing one that was armed. */
void triggers_rearm(struct triggers *triggers);
