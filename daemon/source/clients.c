/* clients.c - connections, and the turns in which pools are read. clients_greet.c admits them. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <weft_dir.h>

#include "base/closer.h"
#include "base/file.h"
#include "base/log.h"
#include "base/socket.h"
#include "source/clients_private.h"
#include "source/proc.h"

#define GREETING_TICKS 30 /* how long a new connection may stay silent */
#define WAKES_AT_ONCE 16
/* How much is read of one user's pools in a turn of the loop, in a tick, and in a sweep that
 * somebody waits for. */
#define TURN_BYTES (8 * MIB)
#define TICK_BYTES (64 * MIB)
#define SWEEP_BYTES (512 * MIB)
#define UNBOUNDED (INT64_MAX / 2)
#define VISIT_BYTES (2 * MIB)  /* of one pool in a turn, so that none fills up while it waits */
#define FIRST_BYTES MIB	       /* of each pool in a sweep, so that a quiet one waits for no flood */
#define WHOLE_BYTES (96 * MIB) /* more than the library ever has waiting in a pool */

void clients_refuse(struct clients *clients, const struct ucred *peer, const char *format, ...)
{
	struct refusal refusal;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(refusal.why, sizeof(refusal.why), format, arguments);
	va_end(arguments);
	quota_refuse(quota_account(clients->quotas, peer->uid), peer->pid, refusal.why);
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
	quota_release(&client->charge);
	free(client);
}

static void on_idle(uv_idle_t *idle);

void client_postpone(struct client *client, enum pool_depth depth)
{
	client->owed = MIN(MAX(client->owed, depth), POOL_EVERYTHING);
	if (list_empty(&client->backlog_link))
		list_append(&client->clients->backlog, &client->backlog_link);
	uv_idle_start(&client->clients->catch_up, on_idle);
}

static void drop_pool(struct client *client)
{
	clients_refuse(client->clients, &client->peer, "its pool is corrupt");
	pool_close(client->pool);
	client->pool = NULL;
	watch_close(&client->socket);
}

/* Returns true if there is more to read. A pool that its user cannot pay for is left to fill up,
 * which its writers count, and is read when there is room or the process has ended. */
static bool read_pool(struct client *client, enum pool_depth depth, int64_t *allowance)
{
	struct clients *clients = client->clients;
	const char *why = pool_charge(client->pool, client->charge.account, client->ended_ns);

	if (why) {
		clients_refuse(clients, &client->peer, "%s", why);
		return false;
	}

	bool triggered = pool_take_trigger(client->pool);
	if (triggered && clients->triggered)
		clients->triggered(clients, client->source);

	int64_t granted = triggered ? MAX(*allowance, WHOLE_BYTES) : *allowance, left = granted;
	int r = pool_drain(client->pool, client->source,
			   triggered ? MAX(depth, POOL_EVERYTHING) : depth, &left);

	*allowance -= granted - left;
	if (clients->heartbeat)
		atomic_fetch_add(clients->heartbeat, 1);
	if (r < 0)
		drop_pool(client);
	return r > 0;
}

/* Reads as far as the allowance goes. It frees a client that has ended, once nothing is left. */
static void drain(struct client *client, enum pool_depth depth, int64_t *allowance)
{
	struct source *source = client->source;
	int64_t ended_ns = client->ended_ns;

	depth = ended_ns ? POOL_EVERYTHING : MAX(depth, client->owed);
	if (client->pool && *allowance <= 0) {
		client_postpone(client, depth);
		return;
	}
	list_remove(&client->backlog_link);
	client->owed = POOL_FULL_CHUNKS;
	if (client->pool && source && read_pool(client, depth, allowance)) {
		client_postpone(client, depth);
	} else if (ended_ns) {
		struct listener *listener = &client->clients->listener;

		client_free(client);
		if (source)
			store_end_source(source, ended_ns);
		listener_wake(listener);
	}
}

/* The same, but it takes no more than `most` off the allowance. */
static void drain_within(struct client *client, enum pool_depth depth, int64_t *allowance,
			 int64_t most)
{
	int64_t granted = MIN(*allowance, most), left = granted;

	drain(client, depth, &left);
	*allowance -= granted - left;
}

/* The loop's clock stands still within a turn. */
static void drain_in_turn(struct client *client)
{
	struct quota_account *account = client->charge.account;
	uint64_t turn = uv_now(client->clients->loop);

	if (account->turn != turn) {
		account->turn = turn;
		account->turn_bytes = TURN_BYTES;
	}
	drain_within(client, POOL_FULL_CHUNKS, &account->turn_bytes, VISIT_BYTES);
}

/* One that was served and still has more goes to the back. */
static void on_idle(uv_idle_t *idle)
{
	struct clients *clients = CONTAINER_OF(idle, struct clients, catch_up);
	const struct list *last = clients->backlog.previous;

	list_for_each (struct client, client, &clients->backlog, backlog_link) {
		bool is_last = &client->backlog_link == last;

		drain_in_turn(client);
		if (is_last)
			break;
	}
	if (list_empty(&clients->backlog))
		uv_idle_stop(idle);
}

void client_mark_ended(struct client *client, int64_t ended_ns)
{
	client->ended_ns = client->ended_ns ? client->ended_ns : MAX(ended_ns, 1);
	watch_close(&client->socket);
	watch_close(&client->death);
}

static void on_death(void *client)
{
	client_mark_ended(client, units_now_ns(CLOCK_BOOTTIME));
	drain_in_turn(client);
}

void client_attach(struct client *client, struct source *source, int pidfd)
{
	struct clients *clients = client->clients;

	client->source = source;
	map_put(&clients->by_source, (uintptr_t)source, 0, client);
	if (pidfd >= 0)
		client->death = watch_new(clients->loop, pidfd, on_death, client);
}

/* Only shared memory is sure to close at once. */
static ssize_t receive_hello(struct client *client, struct wire_hello *hello, int *pool_fd)
{
	bool has_room = closer_has_room(client->peer.uid);
	ssize_t len = socket_receive(watch_fd(client->socket), hello, sizeof(*hello),
				     has_room ? pool_fd : NULL);

	if (len > 0 && !has_room) {
		clients_refuse(
			client->clients, &client->peer,
			"its user has sent files that cannot be closed (end their stalled mounts)");
		client->clients->turned_away = true;
		return 0;
	}
	if (*pool_fd < 0 || fcntl(*pool_fd, F_GET_SEALS) >= 0)
		return len;
	closer_close(*pool_fd, client->peer.uid);
	*pool_fd = -1;
	clients_refuse(client->clients, &client->peer, POOL_NOT_SEALED);
	return 0;
}

static void read_packets(struct client *client)
{
	for (int i = 0; client->socket && i < WAKES_AT_ONCE; i++) {
		struct wire_hello hello;
		int pool_fd = -1;
		ssize_t len = client->source ? socket_receive(watch_fd(client->socket), &hello,
							      sizeof(hello), NULL)
					     : receive_hello(client, &hello, &pool_fd);

		if (len == -EAGAIN)
			break;
		if (len == 0 || (len < 0 && len != -EMFILE)) {
			file_close(&pool_fd);
			watch_close(&client->socket);
		} else if (!client->source) {
			client_greet(client, &hello, len, pool_fd);
		}
	}
	/* A closed socket is not a death, unless the kernel gave us no better way to tell. */
	if (!client->socket && (!client->death || (client->pool && pool_is_unloaded(client->pool))))
		client_mark_ended(client, units_now_ns(CLOCK_BOOTTIME));
}

static void on_readable(void *client)
{
	read_packets(client);
	drain_in_turn(client);
}

static void on_accepted(struct listener *listener, int fd, const struct ucred *peer)
{
	struct clients *clients = CONTAINER_OF(listener, struct clients, listener);
	struct client *client = client_new(clients, peer);

	/* The kernel tells nobody of those that it turned away, and their pools die with them. */
	if (listener->in_a_row == LISTENER_BACKLOG && !clients->heartbeat)
		clients_refuse(
			clients, peer,
			"it was among %d connections that waited at once, so others that have ended since may be missing (give the daemon more CPU time)",
			LISTENER_BACKLOG);
	if (!listener_admit(clients->quotas, &client->charge, fd, peer)) {
		clients->turned_away = true;
		client_free(client);
		return;
	}
	client->socket = watch_new(clients->loop, fd, on_readable, client);
	on_readable(client);
}

/* A private daemon's programs wait for it, so it need turn none away. */
static bool has_room(struct listener *listener)
{
	const struct quotas *quotas = CONTAINER_OF(listener, struct clients, listener)->quotas;

	return !quotas->serves_one_user || quotas_have_descriptors(quotas);
}

/* Its charge is for nothing, or a user at the limit could not come back after a restart. */
static void adopt(struct clients *clients, struct source *source, int pidfd)
{
	const struct stored_process *process = source->process;
	struct client *client = client_new(clients, &(struct ucred){ process->pid, process->uid });

	quota_force(&client->charge, quota_account(clients->quotas, process->uid),
		    QUOTA_CONNECTIONS, 0);
	client_attach(client, source, pidfd);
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
			adopt(clients, source, pidfd);
	}
	clients->listener.accepted = on_accepted;
	clients->listener.has_room = has_room;
	return listener_start(&clients->listener, clients->loop, fd);
}

void clients_take(struct clients *clients, const struct ucred *peer, int pool_fd,
		  uint64_t daemon_id)
{
	struct client *client = client_new(clients, peer);

	if (!listener_admit(clients->quotas, &client->charge, pool_fd, peer) ||
	    client_admit(client, 0, pool_fd)) {
		client_free(client);
		return;
	}
	pool_mark_fetched(client->pool, daemon_id);
	client_postpone(client, POOL_EVERYTHING);
}

/* One who could stop the daemon anyway gets every event into the dump, however long that takes. */
static bool is_trusted(const struct quota_account *account)
{
	return account->quotas->serves_one_user || dir_is_ours(account->uid);
}

static void sweep_one(struct client *client, enum pool_depth depth, int64_t user_bytes,
		      int64_t pool_bytes)
{
	struct quota_account *account = client->charge.account;

	if (account->sweep != client->clients->sweeps) {
		account->sweep = client->clients->sweeps;
		account->sweep_bytes =
			user_bytes == SWEEP_BYTES && is_trusted(account) ? UNBOUNDED : user_bytes;
	}
	drain_within(client, depth, &account->sweep_bytes, pool_bytes);
}

static void sweep(struct clients *clients, enum pool_depth depth, int64_t user_bytes)
{
	clients->sweeps++;
	listener_poll(&clients->listener);
	list_for_each (struct client, client, &clients->all, link) {
		if (!client->source || !client->socket)
			read_packets(client);
		if (depth == POOL_FOR_A_DUMP && client->death &&
		    proc_has_died(watch_fd(client->death)))
			client_mark_ended(client, units_now_ns(CLOCK_BOOTTIME));
		sweep_one(client, depth, user_bytes, FIRST_BYTES);
	}
	list_for_each (struct client, client, &clients->all, link)
		if (!list_empty(&client->backlog_link))
			sweep_one(client, depth, user_bytes, UNBOUNDED);
}

void clients_sweep(struct clients *clients, enum pool_depth depth)
{
	sweep(clients, depth, SWEEP_BYTES);
	list_for_each (struct client, client, &clients->backlog, backlog_link)
		if (client->pool)
			clients_refuse(clients, &client->peer,
				       "its user has over %s of events waiting, so its latest come "
				       "late (record fewer categories)",
				       units_size(SWEEP_BYTES).text);
}

bool clients_are_behind(const struct clients *clients, const struct source *source)
{
	const struct client *client = map_get(&clients->by_source, (uintptr_t)source, 0);

	return client && !list_empty(&client->backlog_link);
}

void clients_tick(struct clients *clients)
{
	closer_reap();
	sweep(clients, POOL_EVERYTHING, TICK_BYTES);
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
