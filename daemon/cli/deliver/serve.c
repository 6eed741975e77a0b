#include "cli/deliver/serve.h"

#include <ctype.h>
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/deliver/peer.h"

enum {
	VISITORS_MAX = 32,
	REQUEST_MAX = 65536,
	STEP = 4096,
};

/* Browsers open connections that they never use, so none may hold up another. */
struct visitor {
	struct buf request;
	bool sending;
	off_t sent, size;
};

struct server {
	const struct serve *serve;
	struct pollfd polls[VISITORS_MAX + 1]; /* the last is the listener */
	struct visitor visitors[VISITORS_MAX];
	unsigned next_slot;
	bool delivered;
};

static int make_path(struct serve *serve, const char *name)
{
	uint64_t secret[2];

	if (getrandom(secret, sizeof(secret), 0) < 0)
		return -errno;

	int start = snprintf(serve->path, sizeof(serve->path), "/%016jx%016jx/",
			     (uintmax_t)secret[0], (uintmax_t)secret[1]);
	snprintf(serve->path + start, sizeof(serve->path) - start, "%s", name);
	for (char *c = serve->path + start; *c; c++)
		if (!isalnum((unsigned char)*c) && *c != '.' && *c != '-')
			*c = '_';
	return 0;
}

int serve_listen(struct serve *serve, int port, const char *name)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int r = fd < 0 ? -errno : make_path(serve, name);

	if (!r &&
	    (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	     bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, VISITORS_MAX) < 0 ||
	     getsockname(fd, (struct sockaddr *)&address, &size) < 0))
		r = -errno;
	if (r < 0)
		file_close(&fd);
	serve->listener = fd;
	serve->port = ntohs(address.sin_port);
	return r;
}

static void dismiss(struct server *server, unsigned slot)
{
	file_close(&server->polls[slot].fd);
	buf_free(&server->visitors[slot].request);
	server->visitors[slot] = (struct visitor){ 0 };
}

/* Slots are taken in turn, so when all are full the longest silent visitor makes room. */
static void admit(struct server *server)
{
	int fd = accept4(server->serve->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	for (unsigned i = 0; fd >= 0 && i < VISITORS_MAX; i++) {
		unsigned slot = server->next_slot++ % VISITORS_MAX;

		if (!server->visitors[slot].sending) {
			dismiss(server, slot);
			server->polls[slot] = (struct pollfd){ fd, POLLIN };
			return;
		}
	}
	file_close(&fd);
}

static bool asks(const struct serve *serve, const struct visitor *visitor, const char *method)
{
	char line[sizeof(serve->path) + 16];

	snprintf(line, sizeof(line), "%s %s ", method, serve->path);
	return str_starts(buf_str(&visitor->request), str_from(line));
}

/* Returns true if the file is to follow. */
static bool answer(const struct serve *serve, struct visitor *visitor, int fd)
{
	bool get = asks(serve, visitor, "GET");
	bool found = get || asks(serve, visitor, "HEAD");
	bool preflight = asks(serve, visitor, "OPTIONS");
	struct stat info = { 0 };
	uid_t uid;

	if (found && peer_is_stranger(fd, &uid)) {
		log_warning(
			"refused the trace to uid %ju (open it as the user who ran this command)",
			(uintmax_t)uid);
		get = found = false;
	}
	if (found && fstat(serve->file, &info) < 0)
		return false;
	visitor->size = info.st_size;
	return dprintf(fd,
		       "HTTP/1.1 %s\r\n"
		       "Content-Type: application/octet-stream\r\n"
		       "Content-Length: %jd\r\n"
		       "Access-Control-Allow-Origin: %s\r\n"
		       "Access-Control-Allow-Private-Network: true\r\n"
		       "Cache-Control: no-store\r\n"
		       "Connection: close\r\n\r\n",
		       found || preflight ? "200 OK" : "404 Not Found", (intmax_t)visitor->size,
		       serve->origin) > 0 &&
	       get;
}

/* Returns false when the visit is over. */
static bool attend(struct server *server, struct visitor *visitor, struct pollfd *poll)
{
	struct buf *request = &visitor->request;
	ssize_t n = visitor->sending ? sendfile(poll->fd, server->serve->file, &visitor->sent,
						visitor->size - visitor->sent)
				     : read(poll->fd, buf_reserve(request, STEP), STEP);

	if (n <= 0)
		return n < 0 && (errno == EAGAIN || errno == EINTR);
	if (visitor->sending) {
		server->delivered |= visitor->sent == visitor->size;
		return visitor->sent < visitor->size;
	}
	request->len += n;
	if (!memmem(request->data, request->len, "\r\n\r\n", 4))
		return request->len < REQUEST_MAX;
	visitor->sending = answer(server->serve, visitor, poll->fd);
	poll->events = POLLOUT;
	return visitor->sending;
}

int serve_run(struct serve *serve, bool forever)
{
	struct server server = { .serve = serve };
	int r = 0;

	signal(SIGPIPE, SIG_IGN);
	for (unsigned i = 0; i < VISITORS_MAX; i++)
		server.polls[i].fd = -1;
	server.polls[VISITORS_MAX] = (struct pollfd){ serve->listener, POLLIN };
	while (!r && (forever || !server.delivered)) {
		if (poll(server.polls, COUNT_OF(server.polls), -1) < 0) {
			r = errno == EINTR ? 0 : -errno;
			continue;
		}
		for (unsigned i = 0; i < VISITORS_MAX; i++)
			if (server.polls[i].revents &&
			    !attend(&server, &server.visitors[i], &server.polls[i]))
				dismiss(&server, i);
		if (server.polls[VISITORS_MAX].revents)
			admit(&server);
	}
	for (unsigned i = 0; i < VISITORS_MAX; i++)
		dismiss(&server, i);
	return r;
}
