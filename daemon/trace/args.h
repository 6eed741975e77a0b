/* args.h - an event's arguments, packed into one byte string so that copying them is a memcpy.
 * Only args_add() makes such strings, so args_next() trusts them. Concatenation merges two. */
#pragma once
#include "base/str.h"

enum arg_type {
	ARG_INT,
	ARG_UINT,
	ARG_REAL,
	ARG_BOOL,
	ARG_POINTER,
	ARG_TEXT,
	ARG_JSON, /* an imported object, array or null, as valid JSON text */
};

struct arg {
	struct str key; /* any bytes; cut at 65,535 */
	enum arg_type type;
	union {
		int64_t integer;
		uint64_t bits; /* ARG_UINT, ARG_POINTER, and ARG_BOOL as 0 or 1 */
		double real;
	};
	struct str text; /* ARG_TEXT and ARG_JSON; any bytes */
};

struct __attribute__((packed)) arg_head {
	uint8_t type;
	uint16_t key_len;
	uint64_t bits; /* or the length of the text that follows the key */
};

static inline void args_add(struct buf *args, const struct arg *arg)
{
	bool textual = arg->type >= ARG_TEXT;
	struct arg_head head = { arg->type, MIN(arg->key.len, UINT16_MAX),
				 textual ? arg->text.len : arg->bits };

	buf_add(args, &head, sizeof(head));
	buf_add(args, arg->key.text, head.key_len);
	if (textual)
		buf_add(args, arg->text.text, arg->text.len);
}

static inline void args_add_int(struct buf *args, struct str key, int64_t value)
{
	args_add(args, &(struct arg){ .key = key, .type = ARG_INT, .integer = value });
}

static inline void args_add_text(struct buf *args, struct str key, struct str text)
{
	args_add(args, &(struct arg){ .key = key, .type = ARG_TEXT, .text = text });
}

/* Takes the first argument off `args`. Returns false when none is left. */
static inline bool args_next(struct str *args, struct arg *arg)
{
	struct arg_head head;

	if (!args->len)
		return false;
	memcpy(&head, args->text, sizeof(head));
	arg->type = head.type;
	arg->bits = head.bits;
	arg->key = (struct str){ args->text + sizeof(head), head.key_len };
	arg->text =
		(struct str){ arg->key.text + head.key_len, head.type >= ARG_TEXT ? head.bits : 0 };

	size_t size = sizeof(head) + head.key_len + arg->text.len;
	*args = (struct str){ args->text + size, args->len - size };
	return true;
}

/* Finds the last argument with this key. */
bool args_find(struct str args, struct str key, struct arg *arg);
/* Appends a value as people read it, unescaped. */
void args_format_value(struct buf *out, const struct arg *arg);
/* Appends "key=value, key=value", unescaped. */
void args_format(struct buf *out, struct str args);
