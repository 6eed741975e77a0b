/* tokens.h - JSON as a stream of tokens, from yajl, in memory bounded by the longest string.
 * It also takes what tracers write although JSON forbids it: several values in a row, a comma
 * before a closing bracket or between top-level values, and bare NaN and Infinity. One thread. */
#pragma once
#include "base/str.h"

#define TOKENS_DEPTH_MAX 200

enum token {
	TOKEN_OBJECT,
	TOKEN_ARRAY,
	TOKEN_OBJECT_END,
	TOKEN_ARRAY_END,
	TOKEN_KEY,
	TOKEN_STRING,
	TOKEN_NUMBER, /* as written; may be NaN, Infinity or -Infinity */
	TOKEN_TRUE,
	TOKEN_FALSE,
	TOKEN_NULL,
};

/* Embed it, zeroed, and set `take`. */
struct tokens {
	/* `text` is decoded, and lasts for the call. Returns 0 to go on. */
	int (*take)(struct tokens *tokens, enum token token, struct str text);
	unsigned depth; /* the containers around the token; its own brackets do not count */
	uint64_t count;
	char failure[128];

	struct yajl_handle_t *yajl;
	int result;
	char last_mark;
	char open[TOKENS_DEPTH_MAX];
};

/* Parses `bytes`, which may end anywhere but within NaN or Infinity. Returns 0, or what `take`
 * stopped with, or -EBADMSG with the cause in `failure`; `used` says how far it got. */
int tokens_feed(struct tokens *tokens, struct str bytes, size_t *used);
/* After `take` stopped at a key: goes on before that key's value, or after it. */
void tokens_resume(struct tokens *tokens, bool after_value);
/* Gives back the memory. The next feed starts a new document. */
void tokens_reset(struct tokens *tokens);

static inline bool token_opens(enum token token)
{
	return token <= TOKEN_ARRAY;
}

static inline bool token_closes(enum token token)
{
	return token == TOKEN_OBJECT_END || token == TOKEN_ARRAY_END;
}

/* Is this number one that JSON has no form for? */
static inline bool token_is_nonfinite(struct str number)
{
	return number.text[number.len - 1] > '9';
}
