#include "format/marker.h"

#include "base/map.h"
#include "format/scan.h"

enum {
	TAG_COMMERCIAL = 5, /* only repeats the level */
	REAL_DIGITS_MAX = 17,
};

static const char level_letters[] = { 'D', 'I', 'C', 'M' };

#define TAG(bit, name) [bit] = { { name, sizeof(name) - 1 }, { '0' + bit / 10, '0' + bit % 10 } }
/* clang-format off */
static const struct {
	struct str name;
	char digits[2];
} known_tags[] = {
	TAG(6, "drm"), TAG(7, "security"), TAG(9, "animation"), TAG(10, "push"), TAG(11, "virse"),
	TAG(12, "musl"), TAG(13, "ffrt"), TAG(14, "cloud"), TAG(15, "deviceauth"),
	TAG(16, "commonlibrary"), TAG(17, "hdcd"), TAG(18, "hdf"), TAG(19, "usb"),
	TAG(20, "interconn"), TAG(21, "dlpcre"), TAG(22, "accesscontrol"), TAG(23, "net"),
	TAG(24, "nweb"), TAG(25, "huks"), TAG(26, "useriam"), TAG(27, "daudio"), TAG(28, "dslm"),
	TAG(29, "filemanagement"), TAG(30, "ohos"), TAG(31, "ability"), TAG(32, "zcamera"),
	TAG(33, "zmedia"), TAG(34, "zimage"), TAG(35, "zaudio"), TAG(36, "distributeddatamgr"),
	TAG(37, "mdfs"), TAG(38, "graphic"), TAG(39, "ace"), TAG(40, "notification"),
	TAG(41, "misc"), TAG(42, "multimodalinput"), TAG(43, "sensors"), TAG(44, "msdp"),
	TAG(45, "dsoftbus"), TAG(46, "rpc"), TAG(47, "ark"), TAG(48, "window"), TAG(49, "account"),
	TAG(50, "dscreen"), TAG(51, "dcamera"), TAG(52, "dhfwk"), TAG(53, "gresource"),
	TAG(54, "devicemanager"), TAG(55, "samgr"), TAG(56, "power"), TAG(57, "dsched"),
	TAG(58, "deviceprofile"), TAG(59, "dinput"), TAG(60, "bluetooth"), TAG(61, "accessibility"),
	TAG(62, "app"),
};
/* clang-format on */

char marker_level_letter(enum level level)
{
	return level_letters[level];
}

struct str marker_category_tags(struct str category)
{
	for (size_t tag = 0; category.len && tag < COUNT_OF(known_tags); tag++)
		if (str_equal(known_tags[tag].name, category))
			return (struct str){ known_tags[tag].digits, 2 };
	return STR("");
}

uint64_t marker_flow_id(const struct chain *chain)
{
	return map_mix(map_mix(map_mix(chain->high) ^ chain->low) ^ chain->span);
}

static bool parse_real(struct str text, double *real)
{
	char copy[64], *end;

	if (!text.len || text.len >= sizeof(copy))
		return false;
	/* strtod() would take words too, and "nan" or "inf" may well be part of a name. */
	if (!scan_is_digit(text.text[text.len - 1]))
		return false;
	memcpy(copy, text.text, text.len);
	copy[text.len] = '\0';
	*real = strtod(copy, &end);
	return end == copy + text.len;
}

/* A whole field as a counter's value or an async span's id. */
static bool parse_number(struct str field, struct marker *marker)
{
	struct str rest = field;

	marker->is_real = false;
	if (scan_signed(&rest, &marker->integer) && !rest.len)
		return true;
	rest = field;
	if (marker->kind != EVENT_COUNTER)
		return scan_unsigned(&rest, UINT64_MAX, &marker->id) && !rest.len;
	marker->is_real = true;
	return parse_real(field, &marker->real);
}

/* Takes up to 128 bits of hex, and the `end` after them. */
static bool take_hex(struct str *s, char end, uint64_t *high, uint64_t *low)
{
	size_t len = 0;

	*high = *low = 0;
	for (int digit; len < s->len && (digit = scan_hex_digit(s->text[len])) >= 0; len++) {
		*high = *high << 4 | *low >> 60;
		*low = *low << 4 | digit;
	}
	if (!len || len > 32 || len == s->len || s->text[len] != end)
		return false;
	scan_take(s, len + 1);
	return true;
}

/* "[chain,span,parent]#", then "C##", "S##" or "##" on a tracepoint. */
static void take_chain(struct str *s, struct marker *marker)
{
	struct str rest = *s;
	struct chain chain;
	uint64_t span_high, parent_high;

	if (!scan_word(&rest, STR("[")) || !take_hex(&rest, ',', &chain.high, &chain.low) ||
	    !take_hex(&rest, ',', &span_high, &chain.span) ||
	    !take_hex(&rest, ']', &parent_high, &chain.parent) || span_high || parent_high ||
	    !scan_word(&rest, STR("#")))
		return;
	marker->has_chain = true;
	marker->chain = chain;
	if (marker->kind == EVENT_BEGIN) {
		if (scan_word(&rest, STR("C##")))
			marker->role = MARKER_ROLE_CLIENT;
		else if (scan_word(&rest, STR("S##")))
			marker->role = MARKER_ROLE_SERVER;
		else
			scan_word(&rest, STR("##"));
		marker->role_is_pending = marker->role != MARKER_ROLE_NONE;
	}
	*s = rest;
}

/* Takes a field such as "I62", and the bar after it. */
static bool take_level(struct str *s, struct marker *marker)
{
	size_t level = 0, len = 1;

	if (s->len < 3)
		return false;
	while (level < sizeof(level_letters) && level_letters[level] != s->text[0])
		level++;
	while (len < s->len && scan_is_digit(s->text[len]))
		len++;
	if (level == sizeof(level_letters) || len < 3 || len % 2 == 0 ||
	    (len < s->len && s->text[len] != '|'))
		return false;
	marker->level = level;
	marker->tags = (struct str){ s->text + 1, len - 1 };
	scan_take(s, MIN(len + 1, s->len));
	return true;
}

/* "name|LT|args". The old dialect has only the name, which may hold bars. */
static void parse_named(struct str s, struct marker *marker)
{
	marker->name = s;
	for (struct str rest = s; rest.len;) {
		struct str field = scan_field(&rest, '|');

		if (take_level(&rest, marker)) {
			marker->name.len = field.text + field.len - s.text;
			marker->custom_args = rest;
			return;
		}
	}
}

/* "name|number|LT|category|args", atrace's "name|number|group", or the old "name number". */
static bool parse_numbered(struct str s, bool hitrace, struct marker *marker)
{
	struct str rest = s;

	for (scan_field(&rest, '|'); rest.len;) {
		struct str field = scan_field(&rest, '|');

		if (parse_number(field, marker) &&
		    (!hitrace || !rest.len || take_level(&rest, marker))) {
			marker->name = (struct str){ s.text, field.text - 1 - s.text };
			marker->category = scan_field(&rest, '|');
			marker->custom_args = rest;
			return true;
		}
	}

	const char *space = s.len ? memrchr(s.text, ' ', s.len) : NULL;
	if (!space)
		return false;
	marker->name = scan_take(&s, space - s.text);
	scan_take(&s, 1);
	return parse_number(s, marker);
}

/* What HiTrace has no field for may lead the custom arguments: "@cat=db,@track=uploads,k=v". */
static bool take_extensions(struct marker *marker)
{
	bool has_category = scan_word(&marker->custom_args, STR("@cat="));

	if (has_category)
		marker->category = scan_field(&marker->custom_args, ',');
	if (scan_word(&marker->custom_args, STR("@track=")))
		marker->track = scan_field(&marker->custom_args, ',');
	if (marker->kind == EVENT_COUNTER && scan_word(&marker->custom_args, STR("@value="))) {
		double real;

		if (parse_real(scan_field(&marker->custom_args, ','), &real)) {
			marker->is_real = true;
			marker->real = real;
		}
	}
	return has_category;
}

struct str marker_tags_category(struct str tags)
{
	size_t tag = 0;

	for (size_t i = 0; i + 1 < tags.len && (!tag || tag == TAG_COMMERCIAL); i += 2)
		tag = (tags.text[i] - '0') * 10 + tags.text[i + 1] - '0';
	return tag < COUNT_OF(known_tags) ? known_tags[tag].name : STR("");
}

/* Names the category after the tag, and leaves in `tags` only digits that would be lost. */
static void settle_category(struct marker *marker)
{
	bool is_custom = take_extensions(marker) || marker->category.len;

	if (!is_custom)
		marker->category = marker_tags_category(marker->tags);
	if (str_equal(marker->tags, is_custom ? STR(MARKER_TAGS_APP) : STR(MARKER_TAGS_ALWAYS)) ||
	    (!is_custom && marker->tags.len == 2 && marker->category.len))
		marker->tags.len = 0;
}

static bool parse_body(struct str s, char letter, struct marker *marker)
{
	if (letter == 'G' || letter == 'H' || letter == 'N')
		marker->track = scan_field(&s, '|');
	marker->scope = marker->track;
	if (letter == 'H' && parse_number(s, marker))
		return true;

	bool hitrace = scan_word(&s, STR("H:"));
	if (hitrace)
		take_chain(&s, marker);
	if (marker->kind != EVENT_BEGIN && marker->kind != EVENT_INSTANT) {
		if (!parse_numbered(s, hitrace, marker))
			return false;
	} else if (hitrace) {
		parse_named(s, marker);
	} else {
		marker->name = s;
	}
	if (letter == 'S' || letter == 'F')
		marker->scope = marker->name;
	settle_category(marker);
	return true;
}

static bool parse_kind(char letter, enum event_kind *kind)
{
	switch (letter) {
	case 'B':
		*kind = EVENT_BEGIN;
		return true;
	case 'E':
		*kind = EVENT_END;
		return true;
	case 'C':
		*kind = EVENT_COUNTER;
		return true;
	case 'I':
	case 'N':
		*kind = EVENT_INSTANT;
		return true;
	case 'S':
	case 'G':
		*kind = EVENT_ASYNC_BEGIN;
		return true;
	default:
		*kind = EVENT_ASYNC_END;
		return letter == 'F' || letter == 'H';
	}
}

bool marker_parse(struct str payload, struct marker *marker)
{
	/* Copied, because compilers clear a struct of this size with a slow string instruction. */
	static const struct marker blank = { .level = LEVEL_INFO };
	struct str s = scan_trim_end(payload);

	memcpy(marker, &blank, sizeof(blank));
	if (!s.len)
		return false;

	char letter = *scan_take(&s, 1).text;
	if (!parse_kind(letter, &marker->kind))
		return false;
	if (!scan_word(&s, STR("|")))
		return letter == 'E' && !s.len;

	bool has_pid = scan_id(&s, &marker->pid);
	if (letter != 'E')
		return has_pid && scan_word(&s, STR("|")) && parse_body(s, letter, marker);
	if (!scan_word(&s, STR("|")))
		return !s.len;
	take_level(&s, marker);
	marker->tags.len = 0;
	return true;
}

/* Only text that the number would print as again: "007" and "1.10" are better kept as text. */
static bool type_number(struct arg *arg)
{
	struct str s = arg->text;
	bool negative = scan_word(&s, STR("-"));
	bool leading_zero = str_starts(s, STR("0"));
	size_t len = s.len;
	uint64_t whole, fraction;

	if (!scan_unsigned(&s, UINT64_MAX, &whole) || (leading_zero && len - s.len > 1))
		return false;
	if (!s.len) {
		if (negative && (!whole || whole > (uint64_t)INT64_MAX + 1))
			return false;
		arg->type = negative || whole <= INT64_MAX ? ARG_INT : ARG_UINT;
		arg->bits = negative ? -whole : whole;
		return true;
	}
	if (!scan_word(&s, STR(".")) || !scan_unsigned(&s, UINT64_MAX, &fraction) || s.len ||
	    fraction % 10 == 0 || len - 1 - leading_zero > REAL_DIGITS_MAX)
		return false;
	arg->type = ARG_REAL;
	return parse_real(arg->text, &arg->real);
}

static void type_value(struct arg *arg)
{
	if (str_equal(arg->text, STR("true")) || str_equal(arg->text, STR("false"))) {
		arg->type = ARG_BOOL;
		arg->bits = arg->text.text[0] == 't';
	} else if (!type_number(arg)) {
		arg->type = ARG_TEXT;
	}
}

/* Takes all up to the comma before the next key, so a value may hold commas. */
static struct str take_pair(struct str *s)
{
	size_t comma = s->len;

	for (size_t i = 0; i < s->len; i++) {
		if (s->text[i] == ',') {
			comma = i;
		} else if (s->text[i] == '=' && comma < i) {
			struct str pair = scan_take(s, comma);

			scan_take(s, 1);
			return pair;
		}
	}
	return scan_take(s, s->len);
}

static bool give_text(struct arg *arg, struct str key, struct str text)
{
	*arg = (struct arg){ .key = key, .type = ARG_TEXT, .text = text };
	return true;
}

bool marker_next_arg(struct marker *marker, struct arg *arg)
{
	if (marker->custom_args.len) {
		struct str pair = take_pair(&marker->custom_args);
		struct str key = scan_until(&pair, '=');

		if (!scan_word(&pair, STR("=")))
			return give_text(arg, STR("args"), key);
		scan_run(&key, ' ');
		give_text(arg, key, pair);
		type_value(arg);
		return true;
	}
	if (marker->tags.len)
		return give_text(arg, STR(MARKER_ARG_TAGS),
				 scan_take(&marker->tags, marker->tags.len));
	if (!marker->role_is_pending)
		return false;
	marker->role_is_pending = false;
	return give_text(arg, STR(MARKER_ARG_ROLE),
			 marker->role == MARKER_ROLE_CLIENT ? STR("client") : STR("server"));
}
