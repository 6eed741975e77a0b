/* server.h - the daemon's parts, as main.c wires them together. Loop thread only. */
#pragma once
#include "server/recorder.h"
#include "server/runtime.h"
#include "server/settings.h"
#include "server/storage.h"
#include "source/clients.h"
#include "source/emitter.h"
#include "source/textsock.h"

struct server {
	uv_loop_t loop;
	struct settings *settings; /* replaced by a reload */
	struct runtime runtime;
	struct store *store;
	struct quotas quotas;
	struct recorder recorder;
	struct clients clients;
	struct emitters emitters;
	struct textsock text;
	struct storage storage;
	char *dump_dir;
	int64_t started_ns;

	struct listener control;
	struct list connections, handouts;
	struct list copies; /* snapshots being taken */
	uv_idle_t copier;
	struct list dumps;
	struct timed *timed;	   /* the capture of SIGUSR2, while it is under way */
	struct triggers *triggers; /* NULL in the daemon of `weft record` */
};

/* Brings the store up to date with everything that has happened. Returns the time. */
int64_t server_catch_up(struct server *server, enum pool_depth depth);

/* Starts `weft` as `options` say, and logs a failure. Either way the
 * caller must close `process`. */
int server_run_weft(struct server *server, uv_process_t *process, uv_process_options_t options);
