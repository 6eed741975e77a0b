#include "source/watch.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/socket.h"

/* More than a backlog, but not so many that a flood stalls the loop. */
#define ACCEPTS_AT_ONCE 1024

struct watch {
	uv_poll_t poll;
	int fd, events;
	void (*ready)(void *context);
	void *context;
};

static void on_poll(uv_poll_t *poll, int status, int events UNUSED)
{
	struct watch *watch = CONTAINER_OF(poll, struct watch, poll);

	/* libuv stops a handle on an error, but the peer's last messages may still be unread. */
	if (status < 0)
		uv_poll_start(poll, watch->events, on_poll);
	watch->ready(watch->context);
}

struct watch *watch_new(uv_loop_t *loop, int fd, void (*ready)(void *context), void *context)
{
	struct watch *watch = MEM_NEW(struct watch);

	if (uv_poll_init(loop, &watch->poll, fd) < 0) {
		close(fd);
		free(watch);
		return NULL;
	}
	watch->fd = fd;
	watch->ready = ready;
	watch->context = context;
	watch_for(watch, UV_READABLE);
	return watch;
}

void watch_for(struct watch *watch, int events)
{
	if (events != watch->events)
		uv_poll_start(&watch->poll, watch->events = events, on_poll);
}

int watch_fd(const struct watch *watch)
{
	return watch->fd;
}

static void on_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct watch, poll));
}

void watch_close(struct watch **watch)
{
	if (!*watch)
		return;
	uv_close((uv_handle_t *)&(*watch)->poll, on_closed);
	close((*watch)->fd);
	*watch = NULL;
}

void listener_poll(struct listener *listener)
{
	bool starved = false, full = false;

	for (int i = 0; listener->watch && i < ACCEPTS_AT_ONCE; i++) {
		full = listener->has_room && !listener->has_room(listener);
		if (full)
			break;

		int fd = accept4(listener->watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		struct ucred peer;

		if (fd < 0) {
			starved = errno != EAGAIN && errno != ECONNABORTED && errno != EINTR;
			if (errno == EAGAIN)
				listener->in_a_row = 0;
			break;
		}
		listener->in_a_row++;
		if (socket_peer(fd, &peer) < 0)
			close(fd);
		else
			listener->accepted(listener, fd, &peer);
	}
	if (starved && !listener->paused)
		log_warning(
			"cannot accept a connection: %s (raise the daemon's limit of open files)",
			strerror(errno));
	listener->paused = starved;
	if (listener->watch)
		watch_for(listener->watch, starved || full ? 0 : UV_READABLE);
}

void listener_wake(struct listener *listener)
{
	if (listener->watch)
		watch_for(listener->watch, UV_READABLE);
}

static void on_connection(void *listener)
{
	listener_poll(listener);
}

int listener_start(struct listener *listener, uv_loop_t *loop, int fd)
{
	listener->watch = watch_new(loop, fd, on_connection, listener);
	return listener->watch ? 0 : -EBADF;
}

bool listener_admit(struct quotas *quotas, struct charge *charge, int fd, const struct ucred *peer)
{
	struct quota_account *account = quota_account(quotas, peer->uid);
	const char *why = quota_charge(charge, account, QUOTA_CONNECTIONS, 1);

	if (why) {
		quota_refuse(account, peer->pid, why);
		close(fd);
	}
	return !why;
}
