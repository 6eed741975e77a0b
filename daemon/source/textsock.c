/* textsock.c - the text socket's connections: accepting, reading and closing them. */
#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "source/proc.h"
#include "source/textsock_private.h"

/* A user's connections share a turn of the loop, so that more of them do not get much more of it.
 */
#define TURN_BYTES 131072u
#define READ_BYTES_MIN 2048u
/* How much of one user's waiting text is read ahead of its turn, as for a dump. */
#define CATCH_UP_BYTES (16 * MIB)

static void on_refused(struct lines *lines, const char *why, struct str line)
{
	struct text_stream *stream = CONTAINER_OF(lines, struct text_stream, lines);
	struct textsock_user *user = stream->user;

	stream->refused = user->why = why;
	user->bad_lines++;
	user->refused_ns = units_now_ns(CLOCK_MONOTONIC);
	user->pid = stream->peer.pid;
	snprintf(user->start, sizeof(user->start), "%.*s",
		 (int)MIN(line.len, sizeof(user->start) - 1), line.text);
}

static void stream_free(struct text_stream *stream)
{
	if (stream->author->latest == stream)
		stream->author->latest = NULL;
	stream->user->connections--;
	quota_release(&stream->charge);
	author_release(stream->author);
	list_remove(&stream->link);
	watch_close(&stream->socket);
	buf_free(&stream->lines.partial);
	buf_free(&stream->begin);
	free(stream);
}

/* Returns how much it read. With 0 the stream may be gone. */
static ssize_t take_turn(struct text_stream *stream, size_t most)
{
	static char bytes[TURN_BYTES];
	struct emitters *emitters = stream->text->authors.emitters;
	ssize_t len = read(watch_fd(stream->socket), bytes, most);

	if (len > 0) {
		lines_feed(&stream->lines, (struct str){ bytes, len });
	} else if (len == 0 || (errno != EAGAIN && errno != EINTR)) {
		lines_finish(&stream->lines);
		textsock_leave_row(stream);
		stream_free(stream);
	}
	/* The writer keeps no copy, so a crash must not find its lines only in memory. */
	emitters_flush(emitters);
	return MAX(len, 0);
}

static void on_readable(void *context)
{
	struct text_stream *stream = context;

	take_turn(stream, MAX(TURN_BYTES / stream->user->connections, READ_BYTES_MIN));
}

/* One read past what is waiting finds the end of the stream, if that is next. */
static void catch_up(struct text_stream *stream)
{
	const struct authors *authors = &stream->text->authors;
	struct textsock_user *user = stream->user;
	int waiting = 0;

	if (user->turn != uv_now(authors->loop) || authors->quotas->serves_one_user) {
		user->turn = uv_now(authors->loop);
		user->caught_up = 0;
	}
	ioctl(watch_fd(stream->socket), FIONREAD, &waiting);
	/* A quiet connection is never kept out of a dump by its user's floods. */
	if (user->caught_up >= CATCH_UP_BYTES && waiting > (int)READ_BYTES_MIN) {
		quota_refuse(
			stream->charge.account, stream->peer.pid,
			"its user has over 16 MiB of text waiting, so its latest lines come late (write less)");
		return;
	}
	user->caught_up += waiting;
	for (ssize_t len;
	     waiting >= 0 && (len = take_turn(stream, MIN((size_t)waiting + 1, TURN_BYTES)));)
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
	struct text_stream *stream = MEM_NEW(struct text_stream);

	*stream = (struct text_stream){ .text = text, .peer = *peer };
	if (listener_admit(text->authors.quotas, &stream->charge, fd, peer))
		stream->socket = watch_new(text->authors.loop, fd, on_readable, stream);
	if (!stream->socket) {
		quota_release(&stream->charge);
		free(stream);
		return;
	}
	stream->user = user_of(text, peer->uid);
	stream->user->connections++;
	list_append(&text->streams, &stream->link);
	attach(stream);
}

/* A private daemon's writers wait in the backlog, where another's would be turned away. */
static bool has_room(struct listener *listener)
{
	const struct quotas *quotas =
		CONTAINER_OF(listener, struct textsock, listener)->authors.quotas;

	return !quotas->serves_one_user || quotas_have_descriptors(quotas);
}

int textsock_start(struct textsock *text, uv_loop_t *loop, struct emitters *emitters,
		   struct quotas *quotas, int fd)
{
	text->authors.loop = loop;
	text->authors.emitters = emitters;
	text->authors.quotas = quotas;
	list_init(&text->authors.all);
	list_init(&text->streams);
	text->listener.accepted = on_accepted;
	text->listener.has_room = has_room;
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
