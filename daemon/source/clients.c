#include "source/clients.h"

#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/socket.h"
#include "source/proc.h"

#define GREETING_TICKS 30 /* how long a new connection may stay silent */
#define WAKES_AT_ONCE 64

/* It has a socket until the program closes that, and a source from its greeting on. One that was
 * found in the store at start-up has only `source` and `death`, until it connects again. */
struct client {
	struct clients *clients;
	struct list link, backlog_link;
	struct ucred peer;
	struct watch *socket, *death;
	struct pool *pool;
	struct source *source;
	unsigned silent_ticks;
	int64_t replaced_ns; /* when exec ended this life, or 0 */
};

void clients_refuse(struct clients *clients, const struct ucred *peer, const char *format, ...)
{
	struct refusal *refusal = &clients->refusals[clients->refused++ % CLIENTS_REFUSALS];
	va_list arguments;

	*refusal = (struct refusal){ peer->uid, peer->pid };
	va_start(arguments, format);
	vsnprintf(refusal->why, sizeof(refusal->why), format, arguments);
	va_end(arguments);
	/* Ever more rarely, so that a peer cannot flood the log. */
	if (clients->refused <= CLIENTS_REFUSALS || !(clients->refused & (clients->refused - 1)))
		log_warning("refused process %d of user %u: %s", peer->pid, peer->uid,
			    refusal->why);
}

static struct client *client_new(struct clients *clients, const struct ucred *peer)
{
	struct client *client = MEM_NEW(struct client);

	client->clients = clients;
	client->peer = *peer;
	list_append(&clients->all, &client->link);
	list_init(&client->backlog_link);
	return client;
}

static void client_free(struct client *client)
{
	if (client->source)
		map_remove(&client->clients->by_source, (uintptr_t)client->source, 0);
	list_remove(&client->link);
	list_remove(&client->backlog_link);
	watch_close(&client->socket);
	watch_close(&client->death);
	pool_close(client->pool);
	free(client);
}

static void on_idle(uv_idle_t *idle);

static void drain(struct client *client, enum pool_depth depth)
{
	struct clients *clients = client->clients;

	list_remove(&client->backlog_link);
	if (!client->pool)
		return;

	bool triggered = pool_take_trigger(client->pool);
	int r = pool_drain(client->pool, client->source,
			   triggered ? MAX(depth, POOL_EVERYTHING) : depth);
	if (clients->heartbeat)
		atomic_fetch_add(clients->heartbeat, 1);
	if (r > 0) {
		list_append(&clients->backlog, &client->backlog_link);
		uv_idle_start(&clients->catch_up, on_idle);
	} else if (r < 0) {
		clients_refuse(clients, &client->peer, "its pool is corrupt");
		pool_close(client->pool);
		client->pool = NULL;
		watch_close(&client->socket);
	}
	if (triggered && clients->triggered)
		clients->triggered(clients, client->source);
}

/* One turn for one client, so that the loop goes on serving the others. */
static void on_idle(uv_idle_t *idle)
{
	struct clients *clients = CONTAINER_OF(idle, struct clients, catch_up);

	if (list_empty(&clients->backlog))
		uv_idle_stop(idle);
	else
		drain(CONTAINER_OF(clients->backlog.next, struct client, backlog_link),
		      POOL_FULL_CHUNKS);
}

static void retire(struct client *client, int64_t ended_ns)
{
	struct source *source = client->source;

	drain(client, POOL_EVERYTHING);
	client_free(client);
	if (source)
		store_end_source(source, ended_ns);
}

static void on_death(void *client)
{
	retire(client, units_now_ns(CLOCK_BOOTTIME));
}

static void attach(struct client *client, struct source *source, int pidfd)
{
	struct clients *clients = client->clients;

	client->source = source;
	map_put(&clients->by_source, (uintptr_t)source, 0, client);
	if (pidfd >= 0)
		client->death = watch_new(clients->loop, pidfd, on_death, client);
}

/* A new image under a pid means that the old one called exec. Its client is retired by the next
 * sweep, since the caller may be walking the list. */
static void note_exec(struct clients *clients, const struct stored_process *process)
{
	list_for_each (struct client, other, &clients->all, link) {
		const struct stored_process *old = other->source ? other->source->process : NULL;

		if (old && old->pid == process->pid && process->pid && old->life != process->life &&
		    old->began_ns <= process->began_ns && !other->replaced_ns)
			other->replaced_ns = process->began_ns;
	}
}

/* Hands the source of an earlier connection, and its pool if none came with this one, to `client`.
 */
static void take_over(struct client *client, struct source *source)
{
	struct client *earlier = map_remove(&client->clients->by_source, (uintptr_t)source, 0);

	if (!earlier)
		return;
	if (!client->pool)
		client->pool = earlier->pool;
	else
		pool_close(earlier->pool);
	earlier->pool = NULL;
	earlier->source = NULL;
	watch_close(&earlier->socket);
	watch_close(&earlier->death);
}

/* Returns NULL, or why the client is refused. */
static const char *admit(struct client *client, uint64_t pool_id, int pidfd)
{
	struct clients *clients = client->clients;
	struct stored_process process = { .pid = client->peer.pid,
					  .uid = client->peer.uid,
					  .pool_id = pool_id };

	if (client->pool) {
		proc_describe(&process);
		pool_describe(client->pool, &process);
		process.life ^= proc_identity(pidfd) << 32;
	}

	struct source *source = store_find_source(clients->store, process.uid, process.pool_id);
	if (source) {
		take_over(client, source);
	} else if (client->pool) {
		note_exec(clients, &process);
		source = store_add_source(clients->store, &process);
	}
	if (!source) {
		file_close(&pidfd);
		return client->pool
			       ? "its user has too many processes for the buffer (raise --buffer)"
			       : "it sent no pool";
	}
	attach(client, source, pidfd);
	return NULL;
}

/* Returns false if the client is gone. */
static bool greet(struct client *client, const struct wire_hello *hello, ssize_t len, int pool_fd)
{
	const char *why = NULL;
	int pidfd = -1;

	if (len < (ssize_t)sizeof(*hello) || hello->magic != WIRE_MAGIC) {
		why = len == -EMFILE ? "the daemon is out of descriptors (raise its limit)"
				     : "it does not speak weft's protocol";
	} else if (!hello->version || hello->version > WIRE_VERSION) {
		clients_refuse(
			client->clients, &client->peer,
			"it speaks protocol version %u, and this daemon only up to %u (upgrade weftd)",
			hello->version, WIRE_VERSION);
	} else if (pool_fd < 0 || pool_open(&client->pool, pool_fd, &why) == 0) {
		pool_fd = -1;
		pidfd = proc_open_peer(watch_fd(client->socket), client->peer.pid);
		why = admit(client, hello->pool_id, pidfd);
	} else {
		pool_fd = -1;
	}
	file_close(&pool_fd);
	if (why)
		clients_refuse(client->clients, &client->peer, "%s", why);
	if (client->source && pidfd != -ESRCH)
		return true;
	retire(client, units_now_ns(CLOCK_BOOTTIME));
	return false;
}

/* Returns false if the client is gone. */
static bool read_packets(struct client *client)
{
	for (int i = 0; client->socket && i < WAKES_AT_ONCE; i++) {
		struct wire_hello hello;
		int pool_fd = -1;
		ssize_t len = socket_receive(watch_fd(client->socket), &hello, sizeof(hello),
					     client->source ? NULL : &pool_fd);

		if (len == -EAGAIN)
			break;
		if (len == 0 || (len < 0 && len != -EMFILE)) {
			file_close(&pool_fd);
			watch_close(&client->socket);
		} else if (!client->source && !greet(client, &hello, len, pool_fd)) {
			return false;
		}
	}
	/* A closed socket is not a death, unless the kernel gave us no better way to tell. */
	if (client->socket || client->death)
		return true;
	on_death(client);
	return false;
}

static void on_readable(void *client)
{
	if (read_packets(client))
		drain(client, POOL_FULL_CHUNKS);
}

static void on_accepted(struct listener *listener, int fd, const struct ucred *peer)
{
	struct clients *clients = CONTAINER_OF(listener, struct clients, listener);
	struct client *client = client_new(clients, peer);

	client->socket = watch_new(clients->loop, fd, on_readable, client);
	on_readable(client);
}

int clients_start(struct clients *clients, int fd)
{
	const struct clock_table *clock = pages_clock(clients->store->pages);
	/* The last that the previous daemon knew: when it read the clocks for the last time. */
	int64_t last_seen_ns = clock->len ? clock->points[clock->len - 1].boot_ns : 0;

	list_init(&clients->all);
	list_init(&clients->backlog);
	uv_idle_init(clients->loop, &clients->catch_up);
	list_for_each (struct source, source, &clients->store->sources, link) {
		if (store_is_dead(source))
			continue;

		int pidfd = proc_open_stored(source->process);
		if (pidfd < 0)
			store_end_source(source, last_seen_ns);
		else
			attach(client_new(clients, &(struct ucred){ source->process->pid,
								    source->process->uid }),
			       source, pidfd);
	}
	clients->listener.accepted = on_accepted;
	return listener_start(&clients->listener, clients->loop, fd);
}

void clients_sweep(struct clients *clients, enum pool_depth depth)
{
	listener_poll(&clients->listener);
	list_for_each (struct client, client, &clients->all, link) {
		if ((!client->source || !client->socket) && !read_packets(client))
			continue;
		if (client->replaced_ns)
			retire(client, client->replaced_ns);
		else if (depth == POOL_FOR_A_DUMP && client->death &&
			 proc_has_died(watch_fd(client->death)))
			on_death(client);
		else
			drain(client, depth);
	}
}

void clients_tick(struct clients *clients)
{
	clients_sweep(clients, POOL_EVERYTHING);
	list_for_each (struct client, client, &clients->all, link) {
		if (client->pool)
			pool_trim(client->pool);
		else if (!client->source && ++client->silent_ticks > GREETING_TICKS)
			client_free(client);
	}
}

void clients_stop(struct clients *clients)
{
	clients_sweep(clients, POOL_FOR_A_DUMP);
	list_for_each (struct client, client, &clients->all, link)
		client_free(client);
	watch_close(&clients->listener.watch);
	uv_close((uv_handle_t *)&clients->catch_up, NULL);
	map_free(&clients->by_source);
}
