#include "format/chrome/tokens.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <yajl/yajl_parse.h>

#define ESCAPE_LEN ((size_t)6) /* \uXXXX */

enum half {
	NO_HALF,
	HIGH,
	LOW,
};

static inline int deliver(struct tokens *tokens, enum token token, const void *text, size_t len)
{
	tokens->count++;
	tokens->result = tokens->take(tokens, token, (struct str){ text, len });
	return !tokens->result;
}

static int enter(struct tokens *tokens, enum token token, char bracket)
{
	if (tokens->depth == TOKENS_DEPTH_MAX) {
		snprintf(tokens->failure, sizeof(tokens->failure), "more than %d levels of nesting",
			 TOKENS_DEPTH_MAX);
		tokens->result = -EBADMSG;
		return false;
	}

	int going = deliver(tokens, token, &bracket, 1);
	tokens->open[tokens->depth++] = bracket;
	return going;
}

static int on_object(void *tokens)
{
	return enter(tokens, TOKEN_OBJECT, '{');
}

static int on_array(void *tokens)
{
	return enter(tokens, TOKEN_ARRAY, '[');
}

static int on_object_end(void *tokens)
{
	((struct tokens *)tokens)->depth--;
	return deliver(tokens, TOKEN_OBJECT_END, "}", 1);
}

static int on_array_end(void *tokens)
{
	((struct tokens *)tokens)->depth--;
	return deliver(tokens, TOKEN_ARRAY_END, "]", 1);
}

static int on_key(void *tokens, const unsigned char *text, size_t len)
{
	return deliver(tokens, TOKEN_KEY, text, len);
}

static int on_string(void *tokens, const unsigned char *text, size_t len)
{
	return deliver(tokens, TOKEN_STRING, text, len);
}

static int on_number(void *tokens, const char *text, size_t len)
{
	return deliver(tokens, TOKEN_NUMBER, text, len);
}

static int on_boolean(void *tokens, int value)
{
	return value ? deliver(tokens, TOKEN_TRUE, "true", 4)
		     : deliver(tokens, TOKEN_FALSE, "false", 5);
}

static int on_null(void *tokens)
{
	return deliver(tokens, TOKEN_NULL, "null", 4);
}

static const yajl_callbacks callbacks = {
	.yajl_null = on_null,
	.yajl_boolean = on_boolean,
	.yajl_number = on_number,
	.yajl_string = on_string,
	.yajl_start_map = on_object,
	.yajl_map_key = on_key,
	.yajl_end_map = on_object_end,
	.yajl_start_array = on_array,
	.yajl_end_array = on_array_end,
};

void tokens_reset(struct tokens *tokens)
{
	if (tokens->yajl)
		yajl_free(tokens->yajl);
	tokens->yajl = NULL;
	tokens->depth = 0;
}

static int ignore(UNUSED struct tokens *tokens, UNUSED enum token token, UNUSED struct str text)
{
	return 0;
}

/* yajl cannot go on once it has stopped, so a new parser is led to the same place: inside the
 * innermost open container, and past `then`. */
static void restart(struct tokens *tokens, const char *then)
{
	int (*take)(struct tokens *, enum token, struct str) = tokens->take;
	struct buf lead = { 0 };

	for (unsigned i = 0; i < tokens->depth; i++) {
		bool needs_key = tokens->open[i] == '{' && (i + 1 < tokens->depth || then);

		buf_printf(&lead, "%c%s", tokens->open[i], needs_key ? "\"\":" : "");
	}
	buf_printf(&lead, "%s", then ? then : "");

	tokens_reset(tokens);
	tokens->yajl = yajl_alloc(&callbacks, NULL, tokens);
	yajl_config(tokens->yajl, yajl_dont_validate_strings, 1);
	yajl_config(tokens->yajl, yajl_allow_multiple_values, 1);
	tokens->take = ignore;
	yajl_parse(tokens->yajl, (const unsigned char *)lead.data, lead.len);
	tokens->take = take;
	buf_free(&lead);
}

void tokens_resume(struct tokens *tokens, bool after_value)
{
	restart(tokens, after_value ? "0 " : "");
}

static void keep_failure(struct tokens *tokens)
{
	unsigned char *message = yajl_get_error(tokens->yajl, 0, NULL, 0);
	const char *text = (const char *)message, *colon = strstr(text, ": ");

	text = colon ? colon + 2 : text;
	size_t len = strlen(text);
	while (len && strchr(".\n", text[len - 1]))
		len--;
	snprintf(tokens->failure, sizeof(tokens->failure), "%.*s", (int)len, text);
	yajl_free_error(tokens->yajl, message);
}

/* The bare NaN, Infinity or -Infinity that yajl stopped in, or nothing. */
static struct str nonfinite_at(struct str bytes, size_t stop)
{
	const struct str words[] = { STR("NaN"), STR("Infinity"), STR("-Infinity") };
	size_t start = stop;

	while (start && stop - start < 2 && strchr("-NI", bytes.text[start - 1]))
		start--;

	struct str rest = { bytes.text + start, bytes.len - start };
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (str_starts(rest, words[i]))
			return (struct str){ rest.text, words[i].len };
	}
	return (struct str){ 0 };
}

/* The last byte before `at` that is not white space, be it in an earlier feed. */
static char mark_before(const struct tokens *tokens, struct str bytes, size_t at)
{
	while (at && isspace((uint8_t)bytes.text[at - 1]))
		at--;
	return (char)(at ? bytes.text[at - 1] : tokens->last_mark);
}

static bool expects_value(int inner, char mark)
{
	return inner == '{' ? mark == ':' : inner && (mark == ',' || mark == '[');
}

/* Gets past the error at *stop if it is one of those that are allowed. */
static int forgive(struct tokens *tokens, struct str bytes, size_t *stop)
{
	struct str word = nonfinite_at(bytes, *stop);
	int inner = tokens->depth ? tokens->open[tokens->depth - 1] : 0;
	int last = *stop ? bytes.text[*stop - 1] : 0;
	int closer = inner == '{' ? '}' : ']';

	keep_failure(tokens);
	if (word.len && expects_value(inner, mark_before(tokens, bytes, word.text - bytes.text))) {
		*stop = word.text + word.len - bytes.text;
		restart(tokens, "0 ");
		deliver(tokens, TOKEN_NUMBER, word.text, word.len);
		return tokens->result;
	}
	if (inner ? last != closer || mark_before(tokens, bytes, *stop - 1) != ',' : last != ',')
		return -EBADMSG;
	*stop -= !!inner;
	restart(tokens, NULL);
	return 0;
}

/* Which half of a surrogate pair the escape at `at` is. */
static enum half half_at(struct str bytes, size_t at)
{
	const char *c = bytes.text + at;

	if (at + ESCAPE_LEN > bytes.len || c[0] != '\\' || c[1] != 'u' ||
	    tolower((uint8_t)c[2]) != 'd' || !isxdigit((uint8_t)c[3]) || !isxdigit((uint8_t)c[4]) ||
	    !isxdigit((uint8_t)c[5]) || c[3] < '8')
		return NO_HALF;
	return tolower((uint8_t)c[3]) < 'c' ? HIGH : LOW;
}

/* Might the bytes from `at` on be the start of an escape that the next feed ends? */
static bool is_cut(struct str bytes, size_t at)
{
	return at == bytes.len || (at + ESCAPE_LEN > bytes.len && bytes.text[at] == '\\' &&
				   (at + 1 == bytes.len || bytes.text[at + 1] == 'u'));
}

static bool may_be_escape(char c)
{
	return c == '\\' || c == 'u' || isxdigit((uint8_t)c);
}

/* yajl joins half a surrogate pair with whatever follows. Returns `bytes`, or a copy in `mended`
 * with U+FFFD for each such half. A feed that starts inside an escape is left alone there. */
static struct str mend_halves(const struct tokens *tokens, struct str bytes, struct buf *mended)
{
	size_t at = 0;

	if (may_be_escape(tokens->last_mark))
		while (at < bytes.len && may_be_escape(bytes.text[at]))
			at++;
	for (const char *slash;
	     at < bytes.len && (slash = memchr(bytes.text + at, '\\', bytes.len - at));) {
		at = slash - bytes.text;

		enum half half = half_at(bytes, at);
		if (half == HIGH &&
		    (half_at(bytes, at + ESCAPE_LEN) == LOW || is_cut(bytes, at + ESCAPE_LEN))) {
			at += ESCAPE_LEN;
		} else if (half != NO_HALF) {
			if (!mended->len)
				buf_add(mended, bytes.text, bytes.len);
			memcpy(mended->data + at, "\\uFFFD", ESCAPE_LEN);
		}
		at += 2;
	}
	return mended->len ? buf_str(mended) : bytes;
}

int tokens_feed(struct tokens *tokens, struct str bytes, size_t *used)
{
	struct buf mended = { 0 };
	int r = 0;

	bytes = mend_halves(tokens, bytes, &mended);
	if (!tokens->yajl)
		restart(tokens, NULL);
	for (*used = 0; !r && *used < bytes.len;) {
		struct str rest = { bytes.text + *used, bytes.len - *used };
		yajl_status status =
			yajl_parse(tokens->yajl, (const unsigned char *)rest.text, rest.len);
		size_t stop =
			status == yajl_status_ok ? rest.len : yajl_get_bytes_consumed(tokens->yajl);

		if (status == yajl_status_error)
			r = forgive(tokens, rest, &stop);
		else if (status == yajl_status_client_canceled)
			r = tokens->result;
		tokens->last_mark = mark_before(tokens, rest, stop);
		*used += stop;
	}
	buf_free(&mended);
	return r;
}
