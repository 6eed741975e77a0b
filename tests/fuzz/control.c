/* Whatever a caller sends, the daemon answers in JSON and keeps nothing once it has gone.
 * It is the whole daemon, so that every request finds what it needs. The first byte's lowest bit
 * says whether the caller is an admin. */
#include <assert.h>
#include <ftw.h>

#define main weftd_main
#include "server/main.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#include "base/socket.h"

#define TURNS_MAX 200

static struct daemon fuzzed;

/* libFuzzer has the alarm for itself. */
void stall_tick(void)
{
}

void stall_expect(void)
{
}

static int remove_one(const char *path, const struct stat *info UNUSED, int type UNUSED,
		      struct FTW *place UNUSED)
{
	return remove(path);
}

static void tear_down(void)
{
	stop(&fuzzed);
	nftw(fuzzed.server.runtime.dir, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void set_up(void)
{
	static char *arguments[] = { "weftd", "--config", "/dev/null", "--buffer", "256K", NULL };
	static char dir[] = "/tmp/weft-fuzz-XXXXXX";
	struct server *server = &fuzzed.server;

	if (!mkdtemp(dir) || setenv("WEFT_DIR", dir, 1) < 0 || uv_loop_init(&server->loop) < 0)
		abort();
	server->settings = settings_parse(COUNT_OF(arguments) - 1, arguments);
	server->quotas.descriptors = claim_descriptors();
	if (start(&fuzzed) < 0)
		abort();
	atexit(tear_down);
}

static void check_replies(struct buf *replies)
{
	char *rest = buf_text(replies);

	for (char *line = strsep(&rest, "\n"); rest; line = strsep(&rest, "\n")) {
		cJSON *reply = cJSON_Parse(line);

		assert(cJSON_IsObject(reply));
		cJSON_Delete(reply);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct server *server = &fuzzed.server;
	struct ucred peer = { getpid(), geteuid() + (size && data[0] & 1), 1 };
	struct buf replies = { 0 };
	int pair[2];

	if (!server->settings)
		set_up();
	if (size < 2 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) < 0)
		return 0;

	struct quota_account *account = quota_account(&server->quotas, peer.uid);
	account->paid_ns = 0;
	server->control.accepted(&server->control, pair[0], &peer);
	socket_send(pair[1], data + 1, size - 1, -1);
	shutdown(pair[1], SHUT_WR);
	for (int i = 0; i < TURNS_MAX && !list_empty(&server->connections); i++) {
		uv_run(&server->loop, UV_RUN_NOWAIT);

		ssize_t len = socket_receive(pair[1], buf_reserve(&replies, 65536), 65536, NULL);
		replies.len += MAX(len, 0);
	}
	close(pair[1]);
	while (!list_empty(&server->connections))
		uv_run(&server->loop, UV_RUN_NOWAIT);
	connections_tick(server);
	assert(!account->charges && !server->quotas.descriptors_held);
	check_replies(&replies);
	buf_free(&replies);
	return 0;
}
