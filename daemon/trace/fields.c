#include "trace/fields.h"

#include <errno.h>
#include <strings.h>

#define WORD_DIGITS ((size_t)16)
#define TRACEPARENT_LEN 55 /* 00-TRACE(32)-PARENT(16)-01 */

static const char *const level_names[] = { "debug", "info", "critical", "commercial" };

static void add_bool(struct buf *args, struct str key, bool value)
{
	args_add(args, &(struct arg){ .key = key, .type = ARG_BOOL, .bits = value });
}

struct str fields_hex(char room[FIELDS_HEX_MAX], uint64_t high, uint64_t low)
{
	size_t at = FIELDS_HEX_MAX;

	do {
		room[--at] = "0123456789abcdef"[low & 15];
		low = low >> 4 | high << 60;
		high >>= 4;
	} while (high || low);
	return (struct str){ room + at, FIELDS_HEX_MAX - at };
}

static void add_hex(struct buf *args, struct str key, uint64_t high, uint64_t low)
{
	char room[FIELDS_HEX_MAX];

	args_add_text(args, key, fields_hex(room, high, low));
}

void fields_to_args(struct buf *args, unsigned flags, const struct chain *chain)
{
	if (flags & EVENT_UNFINISHED)
		add_bool(args, STR("finished"), false);
	if (flags & EVENT_TRUNCATED)
		add_bool(args, STR("truncated"), true);
	if (!chain)
		return;
	add_hex(args, STR("chain_id"), chain->high, chain->low);
	add_hex(args, STR("span_id"), 0, chain->span);
	add_hex(args, STR("parent_span_id"), 0, chain->parent);
}

/* Each digit's value plus 1. A table, because a branch on random digits is mostly mispredicted. */
static const uint8_t hex_digits[UINT8_MAX + 1] = {
	['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['A'] = 11,
	12,	   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16
};

static inline bool parse_word(struct str text, uint64_t *word)
{
	uint64_t sum = 0;
	unsigned seen = 0;

	if (!text.len || text.len > WORD_DIGITS)
		return false;
	for (size_t i = 0; i < text.len; i++) {
		uint8_t digit = hex_digits[(uint8_t)text.text[i]] - 1;

		seen |= digit;
		sum = sum << 4 | digit;
	}
	if (seen > 0xf)
		return false;
	*word = sum;
	return true;
}

static bool parse_hex(struct str text, uint64_t *high, uint64_t *low)
{
	size_t head = text.len > WORD_DIGITS ? text.len - WORD_DIGITS : 0;
	uint64_t upper = 0;

	if (!text.len || (head && !parse_word((struct str){ text.text, head }, &upper)) ||
	    !parse_word((struct str){ text.text + head, text.len - head }, low))
		return false;
	*high = upper;
	return true;
}

static inline unsigned flag_of(const struct arg *arg)
{
	if (arg->type != ARG_BOOL)
		return 0;
	if (arg->bits)
		return str_equal(arg->key, STR("truncated")) ? EVENT_TRUNCATED : 0;
	return str_equal(arg->key, STR("finished")) ? EVENT_UNFINISHED : 0;
}

enum chain_field {
	FIELD_CHAIN = 1 << 0,
	FIELD_SPAN = 1 << 1,
	FIELD_PARENT = 1 << 2
};

/* Returns the field that `arg` has filled, or 0. */
static inline unsigned take_chain_field(const struct arg *arg, struct chain *chain)
{
	if (arg->type != ARG_TEXT)
		return 0;
	if (str_equal(arg->key, STR("chain_id")))
		return parse_hex(arg->text, &chain->high, &chain->low) ? FIELD_CHAIN : 0;
	if (str_equal(arg->key, STR("span_id")))
		return parse_word(arg->text, &chain->span) ? FIELD_SPAN : 0;
	if (str_equal(arg->key, STR("parent_span_id")))
		return parse_word(arg->text, &chain->parent) ? FIELD_PARENT : 0;
	return 0;
}

static void remove_fields(struct buf *args, bool has_chain)
{
	struct str rest = buf_str(args);
	struct chain ignored;
	struct arg arg;

	args->len = 0;
	for (const char *start = rest.text; args_next(&rest, &arg); start = rest.text) {
		if (flag_of(&arg) || (has_chain && take_chain_field(&arg, &ignored)))
			continue;
		memmove(args->data + args->len, start, rest.text - start);
		args->len += rest.text - start;
	}
}

unsigned fields_from_args(struct buf *args, struct chain *chain)
{
	struct str rest = buf_str(args);
	unsigned flags = 0, fields = 0;
	bool has_others = false;

	*chain = (struct chain){ 0 };
	for (struct arg arg; args_next(&rest, &arg);) {
		unsigned field = take_chain_field(&arg, chain);

		fields |= field;
		flags |= flag_of(&arg);
		has_others |= !field;
	}

	/* A program's own span_id, or a chain_id of another shape, is an ordinary argument. */
	bool has_chain = (chain->high || chain->low) && fields & FIELD_SPAN;

	if (!has_chain)
		*chain = (struct chain){ 0 };
	if (has_chain && !has_others)
		args->len = 0;
	else if (has_chain || flags)
		remove_fields(args, has_chain);
	return flags;
}

int fields_parse_chain(struct str text, struct chain *chain)
{
	struct chain parsed = { 0 };
	const char *at = text.text;

	if (text.len == TRACEPARENT_LEN && at[2] == '-' && at[35] == '-' && at[52] == '-') {
		if (!parse_word((struct str){ at + 36, WORD_DIGITS }, &parsed.span))
			return -EINVAL;
		text = (struct str){ at + 3, 2 * WORD_DIGITS };
	} else if (str_starts(text, STR("0x")) || str_starts(text, STR("0X"))) {
		text = (struct str){ at + 2, text.len - 2 };
	}
	if (!parse_hex(text, &parsed.high, &parsed.low))
		return -EINVAL;
	*chain = parsed;
	return 0;
}

const char *fields_level_name(enum level level)
{
	return level_names[MIN((size_t)level, COUNT_OF(level_names) - 1)];
}

int fields_parse_level(struct str text, enum level *level)
{
	for (size_t i = 0; i < COUNT_OF(level_names); i++) {
		if (text.len == strlen(level_names[i]) &&
		    !strncasecmp(text.text, level_names[i], text.len)) {
			*level = (enum level)i;
			return 0;
		}
	}
	return -EINVAL;
}

const char *fields_level_option(const char *text, void *target)
{
	return fields_parse_level(str_from(text), target) < 0
		       ? "debug, info, critical or commercial"
		       : NULL;
}
