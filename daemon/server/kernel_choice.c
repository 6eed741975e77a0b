#include "server/kernel_choice.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/log.h"

/* A short command's arguments are gone if the daemon must wait for a CPU. It asks for the shortest
 * turns, which come soonest (from Linux 6.12 on), and for a high priority if it may have one. */
static void hurry(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attributes = { sizeof(attributes), .runtime_ns = 100 * NS_PER_US };

	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	attributes.nice = getpriority(PRIO_PROCESS, 0);
	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* The daemon of `weft record -- COMMAND` watches what its caller goes on to start. Unless it is
 * told otherwise it has sched on, for that tree alone, if it can. */
static void watch_command(struct connection *connection, struct consumer *consumer, bool is_told)
{
	struct kernel *kernel = &connection->server->recorder.kernel;

	kernel->root = connection->peer.pid;
	kernel->hides_outsiders = !is_told;
	if (!is_told && kernel_set(kernel, KERNEL_SOURCE_SCHED))
		consumer->kernel_sources = KERNEL_SOURCE_SCHED;
	if (consumer->kernel_sources & KERNEL_SOURCE_SCHED)
		hurry();
}

bool kernel_choice_read(struct connection *connection, const cJSON *request,
			struct consumer *consumer)
{
	struct server *server = connection->server;
	const char *list = json_get_text(request, "kernel", NULL);
	const char *right = list ? kernel_sources_option(list, &consumer->kernel_sources) : NULL;

	*server->recorder.kernel.failure = '\0';
	if (right) {
		connection_fail(connection, "the kernel has no sources '%.64s' (give %s)", list,
				right);
		return false;
	}
	if (consumer->kernel_sources && !connection->is_admin) {
		connection_fail(connection,
				"the whole host's kernel events are for this daemon's admins "
				"(trace your own programs with 'weft record -- COMMAND')");
		return false;
	}
	if (server->settings->is_private && connection->peer.pid == getppid() &&
	    !server->recorder.kernel.sources)
		watch_command(connection, consumer, list);
	return true;
}

cJSON *kernel_choice_reply(const struct connection *connection, const struct consumer *consumer)
{
	const struct kernel *kernel = &connection->server->recorder.kernel;
	const char *warning = consumer->kernel_sources & KERNEL_SOURCE_SCHED ? kernel->shortfall
									     : kernel->failure;
	cJSON *reply = cJSON_CreateObject();

	if (*warning)
		cJSON_AddStringToObject(reply, "warning", warning);
	return reply;
}

int kernel_choice_apply(struct server *server, const char *categories, enum level level)
{
	struct recorder *recorder = &server->recorder;
	unsigned before = recorder->flight.kernel_sources;

	recorder->flight.kernel_sources = server->settings->kernel_sources;

	int r = recorder_add(recorder, &recorder->flight, categories, level);
	if (r < 0) {
		recorder->flight.kernel_sources = before;
		log_error("%s", recorder->kernel.failure);
	} else if (*recorder->kernel.shortfall) {
		log_warning("%s", recorder->kernel.shortfall);
	}
	return r;
}
