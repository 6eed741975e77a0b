#include "server/server.h"

int64_t server_catch_up(struct server *server, enum pool_depth depth)
{
	clients_sweep(&server->clients, depth);
	textsock_sweep(&server->text);
	emitters_flush(&server->emitters);
	kernel_flush(&server->recorder.kernel);
	return recorder_read_clocks(&server->recorder);
}
