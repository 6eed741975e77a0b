/* clients_greet.c - checks a greeting, and finds or makes the source that it may write to. */
#include <errno.h>

#include "base/file.h"
#include "source/clients_private.h"
#include "source/proc.h"

/* A new image under a pid means that the old one called exec. */
static void note_exec(struct clients *clients, const struct stored_process *process)
{
	list_for_each (struct client, other, &clients->all, link) {
		const struct stored_process *old = other->source ? other->source->process : NULL;

		if (old && old->pid == process->pid && process->pid &&
		    (uint32_t)old->life != (uint32_t)process->life &&
		    old->began_ns <= process->began_ns) {
			client_mark_ended(other, process->began_ns);
			client_postpone(other, POOL_EVERYTHING);
		}
	}
}

/* Hands the source of an earlier connection, and its pool if none came with this one, to `client`.
 */
static void take_over(struct client *client, struct source *source)
{
	struct client *earlier = map_remove(&client->clients->by_source, (uintptr_t)source, 0);

	store_revive_source(source);
	if (!earlier)
		return;
	if (!client->pool)
		client->pool = earlier->pool;
	else
		pool_close(earlier->pool);
	earlier->pool = NULL;
	earlier->source = NULL;
	client_mark_ended(earlier, 0);
	client_postpone(earlier, POOL_FULL_CHUNKS);
}

/* A process that has closed its pool's descriptor can only go on with what it already has. */
static struct source *find_own_source(const struct client *client, uint64_t pool_id)
{
	const struct ucred *peer = &client->peer;

	list_for_each (struct client, other, &client->clients->all, link)
		if (other->pool && other->source && !other->ended_ns &&
		    other->source->process->pool_id == pool_id && other->peer.pid == peer->pid &&
		    (peer->pid || other->peer.uid == peer->uid))
			return other->source;
	return NULL;
}

/* An id is only a claim. It must be the same memory, and the process that has been writing it,
 * unless that has gone and left it to another of its user's. */
static bool may_resume(const struct client *client, const struct stored_process *process,
		       const struct source *source)
{
	return source->process->pool_inode == process->pool_inode &&
	       (source->process->pid == process->pid ||
		(store_is_dead(source) && client->peer.uid == process->uid));
}

/* Returns NULL and the source, or why the client is refused. */
static const char *find_source(struct client *client, uint64_t pool_id, int pidfd,
			       struct source **source)
{
	struct store *store = client->clients->store;
	struct stored_process process = { .pid = client->peer.pid };

	if (!client->pool)
		return (*source = find_own_source(client, pool_id)) ? NULL : "it sent no pool";
	/* A dead process's pid may be another's by now. */
	if (pidfd != -ESRCH && !proc_has_died(pidfd))
		proc_describe(&process);
	pool_describe(client->pool, &process);
	process.life |= proc_identity(pidfd) << 32;

	*source = store_find_source(store, process.uid, process.pool_id);
	if (*source)
		return may_resume(client, &process, *source) ? NULL
							     : "its pool's id is another process's";
	note_exec(client->clients, &process);
	*source = store_add_source(store, &process);
	return *source ? NULL : "its user has too many processes for the buffer (raise --buffer)";
}

const char *client_admit(struct client *client, uint64_t pool_id, int pool_fd)
{
	struct source *source;
	const char *why = NULL;

	if (pool_fd >= 0 && pool_open(&client->pool, pool_fd, &why) < 0)
		return why;

	int pidfd = client->socket ? proc_open_peer(watch_fd(client->socket), client->peer.pid)
				   : proc_open(client->peer.pid);
	why = find_source(client, pool_id, pidfd, &source);
	if (why) {
		file_close(&pidfd);
		return why;
	}
	take_over(client, source);
	client_attach(client, source, pidfd);
	if (pidfd == -ESRCH)
		client_mark_ended(client, units_now_ns(CLOCK_BOOTTIME));
	return NULL;
}

void client_greet(struct client *client, const struct wire_hello *hello, ssize_t len, int pool_fd)
{
	const char *why = NULL;

	if (len == sizeof(*hello) && hello->magic == WIRE_MAGIC_NO_POOL) {
		clients_refuse(
			client->clients, &client->peer,
			"it cannot make its shared memory: %s (check its ulimits and sandbox)",
			strerror((int)hello->pool_id));
	} else if (len < (ssize_t)sizeof(*hello) || hello->magic != WIRE_MAGIC) {
		why = len == -EMFILE ? "the daemon is out of descriptors (raise its limit)"
				     : "it does not speak weft's protocol";
	} else if (!hello->version || hello->version > WIRE_VERSION) {
		clients_refuse(
			client->clients, &client->peer,
			"it speaks protocol version %u, and this daemon only up to %u (upgrade weftd)",
			hello->version, WIRE_VERSION);
	} else {
		why = client_admit(client, hello->pool_id, pool_fd);
		pool_fd = -1;
	}
	file_close(&pool_fd);
	if (why)
		clients_refuse(client->clients, &client->peer, "%s", why);
	if (!client->source) {
		pool_close(client->pool);
		client->pool = NULL;
		client_mark_ended(client, 0);
	}
}
