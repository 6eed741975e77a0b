/* main.c - `weftd`: starts the parts, runs the loop and its signals, and stops the parts. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/control.h"
#include "base/log.h"
#include "base/program.h"
#include "server/connection.h"
#include "server/copy.h"
#include "server/dump.h"
#include "server/kernel_choice.h"
#include "server/reload.h"
#include "server/service.h"
#include "server/stall.h"
#include "server/timed.h"
#include "server/triggers.h"
#include "source/fetch.h"
#include "source/state_page.h"

#define TICK_MS 1000
#define NICE (-10)
#define DESCRIPTORS_MAX 150000 /* each three come with a mapping, and the kernel allows 65,530 */

static const int signal_numbers[] = { SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGHUP };

struct daemon {
	struct server server;
	uv_timer_t tick;
	uv_signal_t signals[COUNT_OF(signal_numbers)];
	bool has_clients;
};

static void on_tick(uv_timer_t *timer)
{
	struct server *server = timer->data;

	clients_tick(&server->clients);
	if (server->clients.turned_away)
		recorder_publish(&server->recorder); /* which makes them try again */
	server->clients.turned_away = false;
	listener_poll(&server->text.listener);
	emitters_tick(&server->emitters);
	kernel_tick(&server->recorder.kernel);
	storage_tick(&server->storage);
	store_tick(server->store, recorder_read_clocks(&server->recorder));
	/* Nobody can reach this daemon any more, and its clients would never look for the next. */
	if (runtime_was_removed(&server->runtime)) {
		log_error("stopping, because %s was removed (start the daemon again)",
			  server->runtime.dir);
		uv_stop(&server->loop);
	}
	connections_tick(server);
	quotas_tick(&server->quotas);
	service_tick();
	stall_tick();
}

static void reload(struct server *server)
{
	service_notify("RELOADING=1");
	reload_settings(server);
	service_notify("READY=1");
}

static void on_signal(uv_signal_t *handle, int number)
{
	struct server *server = handle->data;

	if (number == SIGUSR1)
		dump_start(server, "signal");
	else if (number == SIGUSR2 && !server->settings->is_private)
		timed_start(server);
	else if (number == SIGHUP)
		reload(server);
	else if (number == SIGTERM || number == SIGINT)
		uv_stop(&server->loop);
}

/* Returns how many peers may take. The rest are for the daemon itself and for its admins. */
static int64_t claim_descriptors(void)
{
	struct rlimit files = { 0 };

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	return (int64_t)MIN(files.rlim_max / 8 * 7, DESCRIPTORS_MAX) - 32;
}

/* With only a fair share of the CPU, one daemon falls behind many busy writers. It may not be
 * allowed more; a priority that somebody chose stays, and the children get none of it. */
static void claim_priority(void)
{
	if (getpriority(PRIO_PROCESS, 0) == 0)
		setpriority(PRIO_PROCESS, 0, NICE);
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK,
				   &(struct sched_param){ 0 });
}

static void prepare_process(struct server *server)
{
	const struct settings *settings = server->settings;

	server->quotas.descriptors = claim_descriptors();
	memcpy(server->quotas.limits, settings->user_limits, sizeof(server->quotas.limits));
	server->quotas.serves_one_user = settings->is_private;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!settings->is_private)
		claim_priority();
	service_init();
	program_pin("weft");
	if (settings->is_private) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		unsetenv("NOTIFY_SOCKET"); /* that of a service which runs `weft record` */
	}
}

static void start_handles(struct daemon *daemon)
{
	struct server *server = &daemon->server;

	list_init(&server->connections);
	list_init(&server->handouts);
	list_init(&server->copies);
	list_init(&server->dumps);
	uv_idle_init(&server->loop, &server->copier);
	uv_timer_init(&server->loop, &daemon->tick);
	daemon->tick.data = server;
	uv_timer_start(&daemon->tick, on_tick, TICK_MS, TICK_MS);
	for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
		uv_signal_init(&server->loop, &daemon->signals[i]);
		daemon->signals[i].data = server;
		uv_signal_start(&daemon->signals[i], on_signal, signal_numbers[i]);
	}
}

static int start_clients(struct daemon *daemon)
{
	struct server *server = &daemon->server;
	int r = state_page_open(&server->recorder.page, server->runtime.dir);

	if (r < 0) {
		log_error("cannot make %s" WIRE_STATE_FILE
			  ": %s (check the directory's owner and free space)",
			  server->runtime.dir, strerror(-r));
		return r;
	}

	int fd = runtime_listen(&server->runtime, WIRE_EVENTS_SOCKET, SOCK_SEQPACKET);
	if (fd < 0)
		return fd;
	server->emitters =
		(struct emitters){ .store = server->store, .page = server->recorder.page };
	emitters_init(&server->emitters);
	server->clients.loop = &server->loop;
	server->clients.store = server->store;
	server->clients.quotas = &server->quotas;
	server->clients.heartbeat =
		server->settings->is_private ? &server->recorder.page->heartbeat : NULL;
	r = clients_start(&server->clients, fd);

	server->recorder.store = server->store;
	server->recorder.may_use_counter = !server->settings->use_clock_gettime;
	server->recorder.kernel = (struct kernel){ &server->loop, server->store };
	recorder_init(&server->recorder, server->settings->is_private);
	fetch_pools(&server->clients, server->recorder.page, server->recorder.config.daemon_id);
	daemon->has_clients = true;
	return r;
}

static int start_text(struct server *server)
{
	int fd = runtime_listen(&server->runtime, WIRE_TEXT_SOCKET, SOCK_STREAM);

	return fd < 0 ? fd
		      : textsock_start(&server->text, &server->loop, &server->emitters,
				       &server->quotas, fd);
}

static int start_recording(struct server *server)
{
	const struct settings *settings = server->settings;
	struct recorder *recorder = &server->recorder;

	recorder_stop_when_full(recorder, settings->stops_when_full);
	/* What waits was written for the last daemon, and is judged as that would have. */
	clients_sweep(&server->clients, POOL_EVERYTHING);
	if (!settings->paused)
		return kernel_choice_apply(server, settings->categories, settings->level);
	snprintf(recorder->flight.categories, sizeof(recorder->flight.categories), "%s",
		 settings->categories);
	recorder->flight.level = settings->level;
	recorder_publish(recorder);
	return 0;
}

/* The control socket comes last: once it is there, programs are being recorded. */
static int start(struct daemon *daemon)
{
	struct server *server = &daemon->server;
	const struct settings *settings = server->settings;

	start_handles(daemon);
	if (runtime_open(&server->runtime) < 0 ||
	    runtime_open_store(&server->runtime, settings->buffer_bytes, settings->is_private,
			       &server->store) < 0 ||
	    storage_start(&server->storage, server->store, settings->storage_dir) < 0 ||
	    start_clients(daemon) < 0 || start_recording(server) < 0 || start_text(server) < 0)
		return -1;
	server->dump_dir = settings_dump_dir(settings, server->runtime.dir);
	server->started_ns = units_now_ns(CLOCK_BOOTTIME);

	int fd = runtime_listen(&server->runtime, CONTROL_SOCKET, SOCK_STREAM);
	if (fd < 0 || connections_start(server, fd) < 0)
		return -1;
	config_apply(settings->config, server);
	service_notify("READY=1");
	stall_tick();
	if (!settings->is_private)
		log_info("%s in %s, with a buffer of %s", settings->paused ? "paused" : "recording",
			 server->runtime.dir, units_size(settings->buffer_bytes).text);
	return 0;
}

/* Dumps that are under way are finished first. */
static void stop(struct daemon *daemon)
{
	struct server *server = &daemon->server;

	triggers_stop(server);
	timed_stop(server);
	copies_finish(server);
	stall_expect();
	connections_stop(server);
	textsock_stop(&server->text);
	if (daemon->has_clients) {
		recorder_withdraw(&server->recorder);
		clients_stop(&server->clients);
		recorder_read_clocks(&server->recorder);
	}
	storage_stop(&server->storage);
	uv_close((uv_handle_t *)&daemon->tick, NULL);
	uv_close((uv_handle_t *)&server->copier, NULL);
	for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
		uv_close((uv_handle_t *)&daemon->signals[i], NULL);
		signal(signal_numbers[i], SIG_IGN);
	}
	uv_run(&server->loop, UV_RUN_DEFAULT);
	uv_loop_close(&server->loop);
	emitters_free(&server->emitters);
	state_page_close(server->recorder.page);
	store_close(server->store);
	runtime_close(&server->runtime, server->settings->is_private);
	free(server->dump_dir);
	quotas_free(&server->quotas);
	settings_free(server->settings);
}

int main(int argc, char **argv)
{
	static struct daemon daemon;
	struct server *server = &daemon.server;

	server->settings = settings_parse(argc, argv);
	prepare_process(server);

	int r = uv_loop_init(&server->loop);
	if (r < 0) {
		log_error("cannot start: %s", uv_strerror(r));
		return EXIT_FAILED;
	}
	r = start(&daemon);
	if (r == 0)
		uv_run(&server->loop, UV_RUN_DEFAULT);
	service_notify("STOPPING=1");
	stop(&daemon);
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}
