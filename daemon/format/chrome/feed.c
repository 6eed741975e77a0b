#include "format/chrome/feed.h"

#include <ctype.h>
#include <errno.h>

enum {
	PIECE_BYTES = 64 * 1024,
	STRING_BYTES_MAX = 32 << 20,
};

#define TOO_LONG "a value is longer than 32 MiB"

static void advance(struct feed *feed, size_t size)
{
	const char *at = feed->reader->data.text, *end = at + size;

	for (; at < end && (at = memchr(at, '\n', end - at)); at++)
		feed->lines++;
	reader_skip(feed->reader, size);
}

int feed_fail(struct feed *feed, const char *cause)
{
	return reader_fail(feed->reader,
			   "line %llu, offset %llu: %s (mend it, or cut the file there)",
			   (unsigned long long)feed->lines + 1,
			   (unsigned long long)feed->reader->offset, cause);
}

/* A crash can leave zeros where the file's end should have been. Returns 1 if only those are left.
 */
static int only_zeros_left(struct feed *feed)
{
	struct reader *reader = feed->reader;
	int r;

	while ((r = reader_fill(reader, 1)) > 0 && !*reader->data.text)
		reader_skip(reader, 1);
	return r < 0 ? r : !r;
}

static int explain(struct feed *feed, size_t used)
{
	struct str data = feed->reader->data;
	size_t stop = used;

	/* yajl may stop up to a word before the byte that it could not take. */
	while (stop < data.len && isalnum((uint8_t)data.text[stop]))
		stop++;

	bool may_be_cut = (stop < data.len ? !data.text[stop] : feed->tokens->depth > 0) ||
			  (used && !data.text[used - 1]);
	advance(feed, may_be_cut ? stop : used);

	int r = may_be_cut ? only_zeros_left(feed) : 0;
	return r ? MIN(r, 0) : feed_fail(feed, feed->tokens->failure);
}

int feed_run(struct feed *feed)
{
	struct reader *reader = feed->reader;

	/* yajl reads an unfinished string again with each piece, so the pieces grow with it. */
	for (size_t pending = 0, wanted = PIECE_BYTES;;) {
		int more = reader_fill(reader, wanted);
		if (more < 0 || !reader->data.len)
			return more;

		/* No word such as NaN holds a comma. */
		const char *comma = more ? memrchr(reader->data.text, ',', reader->data.len) : NULL;
		struct str piece = { reader->data.text,
				     comma ? (size_t)(comma + 1 - reader->data.text)
					   : reader->data.len };
		uint64_t count = feed->tokens->count;
		size_t used;

		int r = tokens_feed(feed->tokens, piece, &used);
		if (r == -EBADMSG && !reader_failure(reader))
			return explain(feed, used);
		advance(feed, used);
		if (r)
			return r;

		pending = feed->tokens->count == count ? pending + used : 0;
		if (pending > STRING_BYTES_MAX)
			return feed_fail(feed, TOO_LONG);
		wanted = PIECE_BYTES + pending / 2;
	}
}

/* Skips blanks. Returns the next byte, 0 at the end, or -errno. */
static int peek(struct feed *feed)
{
	int r;

	while ((r = reader_fill(feed->reader, 1)) > 0 && isspace((uint8_t)*feed->reader->data.text))
		advance(feed, 1);
	return r > 0 ? (uint8_t)*feed->reader->data.text : r;
}

/* The length of the undecoded text up to the closing quote, or else to the last line end. */
static size_t whole_lines(struct str text, bool *closes)
{
	size_t len = 0;

	for (size_t at = 0; at < text.len; at++) {
		if (text.text[at] == '"') {
			*closes = true;
			return at;
		}
		if (text.text[at] == '\\' && ++at < text.len && text.text[at] == 'n')
			len = at + 1;
	}
	return len;
}

struct decoder {
	struct tokens tokens;
	int (*take_lines)(void *context, struct str lines);
	void *context;
	struct buf quoted;
};

static int take_piece(struct tokens *tokens, UNUSED enum token token, struct str text)
{
	struct decoder *decoder = CONTAINER_OF(tokens, struct decoder, tokens);

	return decoder->take_lines(decoder->context, text);
}

/* Makes the next `len` bytes a string of their own, for yajl to decode. */
static int decode(struct feed *feed, struct decoder *decoder, size_t len)
{
	size_t used;

	decoder->quoted.len = 0;
	buf_add(&decoder->quoted, "\"", 1);
	buf_add(&decoder->quoted, feed->reader->data.text, len);
	buf_add(&decoder->quoted, "\"", 1);

	int r = tokens_feed(&decoder->tokens, buf_str(&decoder->quoted), &used);
	advance(feed, MIN(used, len));
	return r == -EBADMSG ? feed_fail(feed, decoder->tokens.failure) : r;
}

static int decode_string(struct feed *feed, struct decoder *decoder)
{
	struct reader *reader = feed->reader;

	for (size_t wanted = PIECE_BYTES; wanted <= STRING_BYTES_MAX;) {
		bool closes = false;
		int more = reader_fill(reader, wanted);
		size_t len = whole_lines(reader->data, &closes);

		int r = more < 0 ? more : decode(feed, decoder, len);
		if (r < 0)
			return r;
		if (closes || !more) {
			reader_skip(reader, closes ? 1 : reader->data.len);
			return 1;
		}
		wanted = len ? PIECE_BYTES : 2 * wanted;
	}
	return feed_fail(feed, TOO_LONG);
}

int feed_long_string(struct feed *feed, int (*take_lines)(void *context, struct str lines),
		     void *context)
{
	int next = peek(feed);

	if (next > 0 && next != ':')
		return feed_fail(feed, "a key is not followed by ':'");
	if (next > 0) {
		advance(feed, 1);
		next = peek(feed);
	}
	tokens_resume(feed->tokens, next == '"');
	if (next != '"')
		return MIN(next, 0);
	advance(feed, 1);

	struct decoder decoder = { { .take = take_piece }, take_lines, context };
	int r = decode_string(feed, &decoder);
	tokens_reset(&decoder.tokens);
	buf_free(&decoder.quoted);
	return r;
}
