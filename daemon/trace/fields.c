#include "trace/fields.h"

#include <ctype.h>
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

static bool parse_hex(struct str text, uint64_t *high, uint64_t *low)
{
	uint64_t upper = 0, lower = 0;

	if (!text.len || text.len > 2 * WORD_DIGITS)
		return false;
	for (size_t i = 0; i < text.len; i++) {
		unsigned char c = text.text[i];

		if (!isxdigit(c))
			return false;
		upper = upper << 4 | lower >> 60;
		/* Only letters have bit 6. A branch on random digits would mostly be mispredicted.
		 */
		lower = lower << 4 | (uint64_t)((c & 0xf) + 9 * (c >> 6));
	}
	*high = upper;
	*low = lower;
	return true;
}

static bool parse_word(struct str text, uint64_t *word)
{
	uint64_t high;

	return text.len <= WORD_DIGITS && parse_hex(text, &high, word);
}

static unsigned flag_of(const struct arg *arg)
{
	if (arg->type != ARG_BOOL)
		return 0;
	if (arg->bits)
		return str_equal(arg->key, STR("truncated")) ? EVENT_TRUNCATED : 0;
	return str_equal(arg->key, STR("finished")) ? EVENT_UNFINISHED : 0;
}

static bool take_chain_field(const struct arg *arg, struct chain *chain)
{
	if (arg->type != ARG_TEXT)
		return false;
	if (str_equal(arg->key, STR("chain_id")))
		return parse_hex(arg->text, &chain->high, &chain->low);
	if (str_equal(arg->key, STR("span_id")))
		return parse_word(arg->text, &chain->span);
	return str_equal(arg->key, STR("parent_span_id")) && parse_word(arg->text, &chain->parent);
}

/* A program's own span_id, or a chain_id of another shape, is an ordinary argument. */
static bool has_chain(struct str args)
{
	struct chain chain = { 0 };
	struct arg arg;

	return args_find(args, STR("chain_id"), &arg) && take_chain_field(&arg, &chain) &&
	       (chain.high || chain.low) && args_find(args, STR("span_id"), &arg) &&
	       take_chain_field(&arg, &chain);
}

unsigned fields_from_args(struct buf *args, struct chain *chain)
{
	struct str rest = buf_str(args);
	bool chained = has_chain(rest);
	unsigned flags = 0;
	struct arg arg;

	*chain = (struct chain){ 0 };
	args->len = 0;
	for (const char *start = rest.text; args_next(&rest, &arg); start = rest.text) {
		unsigned flag = flag_of(&arg);

		flags |= flag;
		if (flag || (chained && take_chain_field(&arg, chain)))
			continue;
		if (start != args->data + args->len)
			memmove(args->data + args->len, start, rest.text - start);
		args->len += rest.text - start;
	}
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
