/* textsock.c - the text socket's connections: accepting, reading and closing them. */
#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "source/proc.h"
#include "source/textsock_private.h"

#define READ_BYTES 65536 /* one connection's turn */

static void refuse(struct textsock_user *user, pid_t pid, const char *why, struct str line)
{
	user->bad_lines++;
	user->refused_ns = units_now_ns(CLOCK_MONOTONIC);
	user->pid = pid;
	user->why = why;
	snprintf(user->start, sizeof(user->start), "%.*s", STR_FORMAT(line));
}

static void on_refused(struct lines *lines, const char *why, struct str line)
{
	struct text_stream *stream = CONTAINER_OF(lines, struct text_stream, lines);

	stream->refused = why;
	line.len = MIN(line.len, sizeof(stream->user->start));
	refuse(stream->user, stream->peer.pid, why, line);
}

static void stream_free(struct text_stream *stream)
{
	if (stream->author->latest == stream)
		stream->author->latest = NULL;
	stream->user->connections--;
	author_release(stream->author);
	list_remove(&stream->link);
	watch_close(&stream->socket);
	buf_free(&stream->lines.partial);
	buf_free(&stream->begin);
	free(stream);
}

/* Returns how much it read. With 0 the stream may be gone. */
static ssize_t take_turn(struct text_stream *stream)
{
	static char bytes[READ_BYTES];
	ssize_t len = read(watch_fd(stream->socket), bytes, sizeof(bytes));

	if (len > 0) {
		lines_feed(&stream->lines, (struct str){ bytes, len });
	} else if (len == 0 || (errno != EAGAIN && errno != EINTR)) {
		lines_finish(&stream->lines);
		textsock_leave_row(stream);
		stream_free(stream);
	}
	return MAX(len, 0);
}

static void on_readable(void *stream)
{
	take_turn(stream);
}

/* One read past what is waiting finds the end of the stream, if that is next. */
static void catch_up(struct text_stream *stream)
{
	int waiting = 0;

	ioctl(watch_fd(stream->socket), FIONREAD, &waiting);
	for (ssize_t len; waiting >= 0 && (len = take_turn(stream));)
		waiting -= (int)len;
}

static struct textsock_user *user_of(struct textsock *text, uid_t uid)
{
	struct textsock_user *user = map_get(&text->users, uid, 0);

	if (!user)
		map_put(&text->users, uid, 0, user = MEM_NEW(struct textsock_user));
	return user;
}

static void attach(struct text_stream *stream)
{
	struct authors *authors = &stream->text->authors;
	const struct ucred *peer = &stream->peer;
	struct author *author = map_get(&authors->living, peer->pid, peer->uid);

	/* A process that connects for each line must find its last connection read and closed. */
	if (author && author->latest)
		catch_up(author->latest);
	author = authors_hold(authors, peer->pid, peer->uid,
			      proc_open_peer(watch_fd(stream->socket), peer->pid));
	author->latest = stream;
	stream->author = author;
	stream->lines = (struct lines){ .scratch = &stream->text->scratch,
					.process = &author->process,
					.row = author_free_row(author, TIME_NEVER),
					.refused = on_refused,
					.directive = textsock_obey };
	stream->holds_row = true;
	author_set_holder(author, stream->lines.row, stream);
}

static void on_accepted(struct listener *listener, int fd, const struct ucred *peer)
{
	struct textsock *text = CONTAINER_OF(listener, struct textsock, listener);
	struct textsock_user *user = user_of(text, peer->uid);

	if (user->connections == TEXTSOCK_CONNECTIONS_MAX) {
		refuse(user, peer->pid, "its user has too many connections (close some)", STR(""));
		close(fd);
		return;
	}

	struct text_stream *stream = MEM_NEW(struct text_stream);
	*stream = (struct text_stream){ .text = text, .peer = *peer, .user = user };
	stream->socket = watch_new(text->authors.loop, fd, on_readable, stream);
	if (!stream->socket) {
		free(stream);
		return;
	}
	user->connections++;
	list_append(&text->streams, &stream->link);
	attach(stream);
}

int textsock_start(struct textsock *text, uv_loop_t *loop, struct emitters *emitters, int fd)
{
	text->authors.loop = loop;
	text->authors.emitters = emitters;
	list_init(&text->authors.all);
	list_init(&text->streams);
	text->listener.accepted = on_accepted;
	return listener_start(&text->listener, loop, fd);
}

void textsock_sweep(struct textsock *text)
{
	if (!text->listener.watch)
		return;
	listener_poll(&text->listener);
	list_for_each (struct text_stream, stream, &text->streams, link)
		catch_up(stream);
}

/* Running spans are left open, for the next daemon. */
void textsock_stop(struct textsock *text)
{
	if (!text->listener.watch)
		return;
	textsock_sweep(text);
	watch_close(&text->listener.watch);
	list_for_each (struct text_stream, stream, &text->streams, link)
		stream_free(stream);
	authors_stop(&text->authors);
	lines_scratch_free(&text->scratch);
	map_for_each (entry, &text->users)
		free(entry->value);
	map_free(&text->users);
	map_free(&text->spans);
}
