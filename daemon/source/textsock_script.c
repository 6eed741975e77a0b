/* textsock_script.c - the directives by which a short-lived process writes for the script that ran
 * it. Spans nest as their processes do; those that run side by side get rows of their own. */
#include <unistd.h>

#include "base/socket.h"
#include "format/scan.h"
#include "source/caller.h"
#include "source/proc.h"
#include "source/textsock_private.h"

#define ANCESTORS_MAX 64
#define END_WITH(args) STR("{\"ph\":\"E\",\"args\":{" args "}}")

static struct text_stream *enclosing_span(const struct text_stream *stream)
{
	const struct map *spans = &stream->text->spans;
	pid_t pid = stream->peer.pid;

	for (int i = 0; spans->len && i < ANCESTORS_MAX && (pid = caller_parent(pid)); i++) {
		struct text_stream *span = map_get(spans, pid, stream->peer.uid);

		if (span)
			return span;
	}
	return NULL;
}

/* A caller that has exited leaves its child another parent, so asking again after the descriptor
 * is open shows that it is the right process. */
static struct author *hold_caller(const struct text_stream *stream)
{
	pid_t pid = caller_of(stream->peer.pid, stream->peer.uid);
	int pidfd = pid ? proc_open(pid) : -1;

	if (pidfd >= 0 && caller_of(stream->peer.pid, stream->peer.uid) == pid)
		return authors_hold(&stream->text->authors, pid, stream->peer.uid, pidfd);
	if (pidfd >= 0)
		close(pidfd);
	return NULL;
}

/* Returns the running span that it is inside, or NULL. */
static struct text_stream *join_caller(struct text_stream *stream)
{
	struct text_stream *span = enclosing_span(stream);
	struct author *own = stream->author;
	struct author *caller = span ? author_hold(span->author) : hold_caller(stream);

	/* What /proc said was about the peer only if the peer has outlived the asking. */
	if (caller && (!own->death || proc_has_died(watch_fd(own->death)))) {
		author_release(caller);
		caller = NULL;
		span = NULL;
	}
	textsock_leave_row(stream);
	stream->author =
		caller ? caller : authors_hold_unknown(&stream->text->authors, stream->peer.uid);
	stream->lines.process = &stream->author->process;
	stream->lines.row = span ? span->lines.row : 0;
	stream->is_delegate = true;
	own->latest = NULL;
	author_release(own);
	return span;
}

static void begin_on(struct text_stream *span, unsigned row)
{
	span->lines.row = row;
	span->holds_row = true;
	author_set_holder(span->author, row, span);
	lines_take(&span->lines, buf_str(&span->begin));
}

static void begin_span(struct text_stream *stream, struct str line, bool is_job)
{
	struct text_stream *outer = join_caller(stream);

	/* A job that was sent to the background may outlive the span that it was started in. */
	stream->is_background = caller_is_background(stream->peer.pid);
	if (outer && !outer->inner && !is_job && (outer->is_background || !stream->is_background)) {
		stream->outer = outer;
		outer->inner = stream;
	}
	buf_add(&stream->begin, line.text, line.len);
	stream->begun_ns = units_now_ns(CLOCK_MONOTONIC);
	map_put(&stream->text->spans, stream->peer.pid, stream->peer.uid, stream);
	begin_on(stream,
		 stream->outer ? outer->lines.row : author_free_row(stream->author, TIME_NEVER));
}

/* Spans that outlive the one around them are cut there, and drawn whole on another row. */
static void move_out(struct text_stream *first)
{
	unsigned row = author_free_row(first->author, first->begun_ns);

	first->outer = NULL;
	for (struct text_stream *span = first; span; span = span->inner)
		lines_take(&span->lines, END_WITH("\"truncated\":true"));
	for (struct text_stream *span = first; span; span = span->inner) {
		span->lines.begun_ns = span->begun_ns;
		begin_on(span, row);
		span->lines.begun_ns = 0;
	}
}

static void end_span(struct text_stream *stream, struct str line)
{
	struct map *spans = &stream->text->spans;

	if (stream->inner)
		move_out(stream->inner);
	lines_take(&stream->lines, line);
	author_set_holder(stream->author, stream->lines.row, stream->outer);
	if (stream->outer)
		stream->outer->inner = NULL;
	if (map_get(spans, stream->peer.pid, stream->peer.uid) == stream)
		map_remove(spans, stream->peer.pid, stream->peer.uid);
	stream->outer = stream->inner = NULL;
	stream->holds_row = false;
	buf_free(&stream->begin);
}

void textsock_leave_row(struct text_stream *stream)
{
	if (stream->begin.len)
		end_span(stream, END_WITH("\"finished\":false"));
	else if (stream->holds_row)
		author_set_holder(stream->author, stream->lines.row, NULL);
	stream->holds_row = false;
}

/* The span was begun under an earlier daemon. The reader pairs its end, which must not be taken for
 * that of a span that this daemon knows. */
static void end_earlier_span(struct text_stream *stream, struct str line)
{
	join_caller(stream);
	if (author_free_row(stream->author, TIME_NEVER) == 0)
		lines_take(&stream->lines, line);
}

static void answer(struct text_stream *stream)
{
	char *reply = mem_printf("%s\n", stream->refused ? stream->refused : "ok");

	emitters_flush(stream->text->authors.emitters);
	socket_send(watch_fd(stream->socket), reply, strlen(reply), -1);
	stream->refused = NULL;
	free(reply);
}

void textsock_obey(struct lines *lines, struct str directive)
{
	struct text_stream *stream = CONTAINER_OF(lines, struct text_stream, lines);
	struct str line = directive, word = scan_field(&line, ' ');

	if (str_equal(word, STR("@sync")))
		answer(stream);
	else if (str_equal(word, STR("@end")) && stream->begin.len)
		end_span(stream, line);
	else if (stream->is_delegate)
		lines->refused(lines, "this connection writes for its caller already", directive);
	else if (str_equal(word, STR("@caller")))
		join_caller(stream);
	else if (str_equal(word, STR("@span")) && line.len)
		begin_span(stream, line, false);
	else if (str_equal(word, STR("@job")) && line.len)
		begin_span(stream, line, true);
	else if (str_equal(word, STR("@end")))
		end_earlier_span(stream, line);
	else
		lines->refused(lines,
			       "it is not @caller, @span EVENT, @job EVENT, @end EVENT or @sync",
			       directive);
}
