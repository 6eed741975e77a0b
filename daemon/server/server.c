#include "server/server.h"

#include "base/closer.h"
#include "base/log.h"
#include "base/program.h"

int64_t server_catch_up(struct server *server, enum pool_depth depth)
{
	clients_sweep(&server->clients, depth);
	textsock_sweep(&server->text);
	emitters_flush(&server->emitters);
	kernel_flush(&server->recorder.kernel);
	return recorder_read_clocks(&server->recorder);
}

int server_run_weft(struct server *server, uv_process_t *process, uv_process_options_t options)
{
	char *weft = program_beside("weft");

	options.file = weft;
	options.flags = UV_PROCESS_DETACHED; /* Ctrl-C for the daemon must not end it */
	closer_settle();

	int r = uv_spawn(&server->loop, process, &options);
	if (r < 0)
		log_error("cannot run %s: %s (install it beside weftd)", weft, uv_strerror(r));
	free(weft);
	return r;
}
