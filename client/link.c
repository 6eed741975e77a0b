#include "link.h"

#include <sys/socket.h>
#include <sys/un.h>

#define RETRY_NS (1000 * NS_PER_MS)
#define PATIENCE_NS (2000 * NS_PER_MS)

/* The heartbeat at which a writer last ran out of patience, plus 1. */
static _Atomic uint64_t stalled_at;

bool weft_link_wait(const struct settings *settings, struct link_wait *wait)
{
	if (!settings->daemon_id || !settings->writers_wait)
		return false;

	uint32_t heartbeat = atomic_load(&settings->link->page->heartbeat);
	int64_t now_ns = wire_clock_ns(CLOCK_MONOTONIC_COARSE);

	if (!wait->since_ns || heartbeat != wait->heartbeat)
		*wait = (struct link_wait){ heartbeat, now_ns };
	if (now_ns - wait->since_ns > PATIENCE_NS)
		atomic_store(&stalled_at, (uint64_t)heartbeat + 1);
	if (atomic_load(&stalled_at) == (uint64_t)heartbeat + 1)
		return false;
	weft_sys_pause();
	return true;
}

static int send_packet(int socket_fd, void *bytes, size_t size, int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .bytes = { 0 } };
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size }, .msg_iovlen = 1 };

	if (fd) {
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS };
		memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return syscall(SYS_sendmsg, socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno
											  : 0;
}

static int greet(struct held_fd *held, const struct state_link *link, struct wire_hello hello,
		 int pool_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct ucred peer;
	socklen_t peer_size = sizeof(peer);

	weft_sys_release(held);
	dir_join(address.sun_path, link->dir, WIRE_EVENTS_SOCKET);
	if (!weft_sys_hold(held,
			   socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) ||
	    syscall(SYS_connect, held->fd, &address, sizeof(address)) < 0 ||
	    getsockopt(held->fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0)
		return -errno;
	/* Root listens on the daemon's behalf under socket activation. */
	if (peer.uid != link->owner && peer.uid != 0)
		return -EPERM;
	return send_packet(held->fd, &hello, sizeof(hello), pool_fd);
}

/* Tells each daemon once, so that `weft status` can say why this process is missing. */
static COLD void report_no_pool(const struct settings *settings)
{
	static _Atomic uint64_t told;
	struct held_fd held = { 0 };

	if (!settings->daemon_id || atomic_load(&told) == settings->daemon_id)
		return;
	atomic_store(&told, settings->daemon_id);
	greet(&held, settings->link,
	      (struct wire_hello){ WIRE_MAGIC_NO_POOL, WIRE_VERSION, (uint64_t)weft_pool_error() },
	      0);
	weft_sys_release(&held);
}

/* A thread that finds another at it carries on: its events are in the pool either way. */
static bool begin_linking(struct pool *pool, sigset_t *saved)
{
	weft_sys_defer_signals(saved);
	if (!atomic_exchange(&pool->linking, true))
		return true;
	weft_sys_allow_signals(saved);
	return false;
}

static void end_linking(struct pool *pool, const sigset_t *saved)
{
	atomic_store(&pool->linking, false);
	weft_sys_allow_signals(saved);
}

/* Call it with `linking` held. */
static void reconnect(struct pool *pool, const struct settings *settings)
{
	struct wire_hello hello = { WIRE_MAGIC, WIRE_VERSION, pool->shared->pool_id };
	struct link_wait wait = { 0 };
	int r;

	atomic_store(&pool->tried_in, settings->generation);
	pool->shared->page_id = settings->link->page->page_id;
	weft_sys_still_held(&pool->memory);
	while ((r = greet(&pool->socket, settings->link, hello, pool->memory.fd)) < 0 &&
	       (r == -EAGAIN || r == -ETOOMANYREFS) && weft_link_wait(settings, &wait))
		;
	if (r == 0) {
		atomic_store(&pool->sent_to, settings->daemon_id);
		return;
	}
	weft_sys_release(&pool->socket);
	atomic_store(&pool->next_try_ns, wire_clock_ns(CLOCK_MONOTONIC_COARSE) + RETRY_NS);
	atomic_store(&pool->failed_with, settings->daemon_id);
	weft_state_look();
}

static bool may_try(struct pool *pool, const struct settings *settings)
{
	return settings->daemon_id &&
	       (atomic_load(&pool->failed_with) != settings->daemon_id ||
		wire_clock_ns(CLOCK_MONOTONIC_COARSE) >= atomic_load(&pool->next_try_ns));
}

/* Returns false if this daemon cannot be given the pool, because its descriptor was closed. */
static bool introduce(struct pool *pool, const struct settings *settings)
{
	bool usable = true;
	sigset_t saved;

	if (link_is_up(pool, settings) || !may_try(pool, settings) || !begin_linking(pool, &saved))
		return true;
	if (!link_is_up(pool, settings)) {
		usable = weft_sys_still_held(&pool->memory) ||
			 atomic_load(&pool->shared->fetched_by) == settings->daemon_id;
		if (usable)
			reconnect(pool, settings);
	}
	end_linking(pool, &saved);
	return usable;
}

struct pool *weft_link_pool(const struct settings *settings)
{
	struct pool *pool = weft_pool_get();

	if (pool && !introduce(pool, settings)) {
		weft_pool_abandon(pool);
		pool = weft_pool_get();
		if (pool)
			introduce(pool, settings);
	}
	if (!pool)
		report_no_pool(settings);
	/* A refusal shows only as a closed socket. After one, the daemon starts a new generation.
	 */
	else if (settings->daemon_id && link_is_up(pool, settings) &&
		 atomic_load(&pool->tried_in) != settings->generation &&
		 atomic_exchange(&pool->tried_in, settings->generation) != settings->generation)
		weft_link_wake(pool);
	return pool;
}

void weft_link_wake(struct pool *pool)
{
	sigset_t saved;

	if (!begin_linking(pool, &saved))
		return;

	int r = weft_sys_still_held(&pool->socket) ? send_packet(pool->socket.fd, "w", 1, 0)
						   : -EBADF;
	if (r < 0 && r != -EAGAIN) {
		struct settings settings = weft_state_read(NULL);

		if (link_is_up(pool, &settings) && may_try(pool, &settings))
			reconnect(pool, &settings);
	}
	end_linking(pool, &saved);
}
