#include "server/dump.h"

#include "base/file.h"
#include "base/log.h"
#include "base/program.h"
#include "server/copy.h"

#define DUMPS_AT_ONCE 4

struct dump {
	uv_process_t process;
	struct server *server;
	char *path;
};

static void dump_free(struct dump *dump)
{
	dump->server->dumps_running--;
	free(dump->path);
	free(dump);
}

static void on_closed(uv_handle_t *handle)
{
	dump_free(CONTAINER_OF(handle, struct dump, process));
}

static void on_exit_of_weft(uv_process_t *process, int64_t status, int signal_number)
{
	struct dump *dump = CONTAINER_OF(process, struct dump, process);

	if (status || signal_number)
		log_error("could not write %s (the buffer is intact; try 'weft dump')", dump->path);
	else
		settings_share(dump->server->settings, dump->path);
	uv_close((uv_handle_t *)process, on_closed);
}

static void on_copied(void *context, int fd)
{
	struct dump *dump = context;

	if (fd < 0) {
		log_error("cannot copy the buffer: %s (it is intact; try again)", strerror(-fd));
		dump_free(dump);
		return;
	}

	char *weft = program_beside("weft");
	uv_stdio_container_t stdio[] = { { UV_INHERIT_FD, { .fd = fd } },
					 { UV_IGNORE },
					 { UV_INHERIT_FD, { .fd = STDERR_FILENO } } };
	uv_process_options_t options = { .exit_cb = on_exit_of_weft,
					 .file = weft,
					 .args = (char *[]){ "weft", "dump", "--snapshot", "-o",
							     dump->path, NULL },
					 .stdio = stdio,
					 .stdio_count = COUNT_OF(stdio) };
	int r = uv_spawn(&dump->server->loop, &dump->process, &options);
	if (r < 0) {
		log_error("cannot run %s: %s (install it beside weftd)", weft, uv_strerror(r));
		uv_close((uv_handle_t *)&dump->process, on_closed);
	}
	close(fd);
	free(weft);
}

static char *name_file(const char *dir, const char *cause)
{
	int64_t now_ns = units_now_ns(CLOCK_REALTIME);
	time_t seconds = now_ns / NS_PER_S;
	char date[32];

	strftime(date, sizeof(date), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &(struct tm){ 0 }));
	return mem_printf("%s/weft-%s.%06dZ-%s.pftrace", dir, date,
			  (int)(now_ns % NS_PER_S / NS_PER_US), cause);
}

void dump_start(struct server *server, const char *cause)
{
	if (server->dumps_running >= DUMPS_AT_ONCE) {
		log_warning("no dump for this %s: %d are being written already", cause,
			    DUMPS_AT_ONCE);
		return;
	}

	int r = settings_make_dir(server->settings, server->dump_dir);
	if (r < 0) {
		log_error("cannot make %s: %s (choose another with --dump-dir)", server->dump_dir,
			  strerror(-r));
		return;
	}

	struct dump *dump = MEM_NEW(struct dump);
	dump->server = server;
	dump->path = name_file(server->dump_dir, cause);
	server->dumps_running++;
	r = copy_start(NULL, server, (struct snapshot_request){ .uid = SNAPSHOT_EVERYONE },
		       on_copied, dump);
	if (r < 0)
		on_copied(dump, r);
}
