#include "trace/trigger/rule.h"

#include <math.h>
#include <stdio.h>
#include <weft_filter.h>
#include <weft_wire.h>

#include "base/text.h"
#include "base/units.h"

#define DAY_NS (86400 * NS_PER_S)
#define AFTER_MAX_NS (600 * NS_PER_S)
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

#define DEFAULTS                                                                       \
	{                                                                              \
		.longer_than_ns = RULE_UNSET, .open_for_ns = RULE_UNSET, .above = NAN, \
		.below = NAN, .before_ns = 5 * NS_PER_S, .after_ns = NS_PER_S,         \
		.cooldown_ns = 60 * NS_PER_S, .keep = 20                               \
	}

const struct rule rule_defaults = DEFAULTS;
struct rule rule_draft = DEFAULTS;

static const char *parse_pattern(const char *text, void *target)
{
	struct buf clean = { 0 };

	text_add_utf8(&clean, str_from(text));

	bool is_utf8 = str_equal(buf_str(&clean), str_from(text));
	buf_free(&clean);
	if (!*text || strlen(text) > RULE_PATTERN_MAX || !is_utf8)
		return "1 to 255 bytes of UTF-8, in which '*' stands for any text";
	strncpy(target, text, RULE_PATTERN_MAX + 1);
	return NULL;
}

static const char *parse_limit(const char *text, void *target)
{
	int64_t bytes;
	char *end;
	double value = strtod(text, &end);

	if (*end && units_parse_size(text, &bytes) == 0)
		value = (double)bytes;
	else if (*end || end == text || !isfinite(value))
		return "a number, such as 1000, -0.5 or 2G";
	*(double *)target = value;
	return NULL;
}

const struct option_spec rule_options[] = {
	{ "span", 's', OPTION_CUSTOM, rule_draft.span, "NAME",
	  "the spans that the next three are about (all)", parse_pattern },
	{ "longer-than", 0, OPTION_DURATION, &rule_draft.longer_than_ns, "DURATION",
	  "fire when one ends after more than this" },
	{ "open-for", 0, OPTION_DURATION, &rule_draft.open_for_ns, "DURATION",
	  "fire when one is still open after this" },
	{ "dies", 0, OPTION_FLAG, &rule_draft.dies, NULL, "fire when a process dies inside one" },
	{ "counter", 0, OPTION_CUSTOM, rule_draft.counter, "NAME",
	  "the counters that the next two are about", parse_pattern },
	{ "above", 0, OPTION_CUSTOM, &rule_draft.above, "VALUE", "fire when one rises above this",
	  parse_limit },
	{ "below", 0, OPTION_CUSTOM, &rule_draft.below, "VALUE", "fire when one falls below this",
	  parse_limit },
	{ "instant", 0, OPTION_CUSTOM, rule_draft.instant, "NAME", "fire at such an instant",
	  parse_pattern },
	{ "reason", 0, OPTION_CUSTOM, rule_draft.reason, "TEXT",
	  "fire when a program calls weft_trigger() with this", parse_pattern },
	{ "categories", 0, OPTION_CUSTOM, rule_draft.categories, "LIST",
	  "only in these categories: 'db,net*,-net.verbose'", parse_pattern },
	{ "process", 0, OPTION_CUSTOM, rule_draft.process, "LIST",
	  "only in processes of these names or pids: 'nginx,worker*,4711'", parse_pattern },
	{ "before", 0, OPTION_DURATION, &rule_draft.before_ns, "DURATION",
	  "the dump starts this long before the incident (5s)" },
	{ "after", 0, OPTION_DURATION, &rule_draft.after_ns, "DURATION",
	  "and ends this long after it (1s)" },
	{ "cooldown", 0, OPTION_DURATION, &rule_draft.cooldown_ns, "DURATION",
	  "do not fire again for this long (60s)" },
	{ "keep", 0, OPTION_COUNT, &rule_draft.keep, "N",
	  "keep this many of the rule's dumps, the newest (20)" },
	{ 0 },
};

static bool is_within(int64_t value, int64_t least, int64_t most)
{
	return value >= least && value <= most;
}

static const char *check_condition(struct rule *rule)
{
	bool has_limit = !isnan(rule->above) || !isnan(rule->below);
	const bool given[] = {
		[CONDITION_SLOW] = rule->longer_than_ns != RULE_UNSET,
		[CONDITION_HANG] = rule->open_for_ns != RULE_UNSET,
		[CONDITION_DEATH] = rule->dies,
		[CONDITION_COUNTER] = *rule->counter || has_limit,
		[CONDITION_INSTANT] = *rule->instant,
		[CONDITION_REQUEST] = *rule->reason,
	};
	int count = 0;

	for (size_t i = 0; i < COUNT_OF(given); i++) {
		count += given[i];
		rule->condition = given[i] ? i : rule->condition;
	}
	if (!count)
		return *rule->span ? "a span needs a condition (add longer-than, open-for or dies)"
				   : "the rule has no condition (give longer-than, open-for, dies, "
				     "counter, instant or reason)";
	if (count > 1 || (*rule->span && rule->condition > CONDITION_DEATH))
		return "the rule has several conditions (make a rule for each)";
	if (given[CONDITION_COUNTER] && !(*rule->counter && has_limit))
		return "a counter needs its name and a value (give counter, and above or below)";
	if (rule->below > rule->above)
		return "every value is above the one limit or below the other (swap them)";
	return NULL;
}

const char *rule_complete(struct rule *rule, const char *name)
{
	size_t len = strlen(name);

	if (!len || len > RULE_NAME_MAX || name[strspn(name, NAME_LETTERS)])
		return "that name cannot be part of a file's (give 1 to 40 letters, digits, '-', "
		       "'_' or '.')";
	memcpy(memset(rule->name, 0, sizeof(rule->name)), name, len);
	if (!is_within(rule->longer_than_ns, RULE_UNSET, 30 * DAY_NS) ||
	    !is_within(rule->open_for_ns, RULE_UNSET, 30 * DAY_NS) ||
	    !is_within(rule->before_ns, 0, 30 * DAY_NS) ||
	    !is_within(rule->cooldown_ns, 0, 30 * DAY_NS))
		return "a duration is out of range (give at most 720h)";
	if (!is_within(rule->after_ns, 0, AFTER_MAX_NS))
		return "after is out of range (give at most 10m, or use 'weft record')";
	if (!is_within(rule->keep, 1, 1000000))
		return "keep is out of range (give 1 to 1000000)";
	return check_condition(rule);
}

const char *rule_pattern(const struct rule *rule)
{
	const char *patterns[] = { rule->span, rule->counter, rule->instant, rule->reason };

	for (size_t i = 0; i < COUNT_OF(patterns); i++)
		if (*patterns[i])
			return patterns[i];
	return "*";
}

const char *rule_condition_name(enum condition condition)
{
	static const char *const names[] = { "longer-than", "open-for", "dies",
					     "counter",	    "instant",	"weft_trigger" };

	return names[condition];
}

void rule_describe(const struct rule *rule, struct buf *out)
{
	static const char *const subjects[] = { "span",	   "span",    "a death in span",
						"counter", "instant", "weft_trigger" };

	buf_printf(out, "%s '%s'", subjects[rule->condition], rule_pattern(rule));
	if (rule->condition == CONDITION_SLOW)
		buf_printf(out, " longer than %s", units_duration(rule->longer_than_ns).text);
	if (rule->condition == CONDITION_HANG)
		buf_printf(out, " open for %s", units_duration(rule->open_for_ns).text);
	if (!isnan(rule->above))
		buf_printf(out, " above %.15g%s", rule->above, isnan(rule->below) ? "" : " or");
	if (!isnan(rule->below))
		buf_printf(out, " below %.15g", rule->below);
	if (*rule->categories)
		buf_printf(out, " in category '%s'", rule->categories);
	if (*rule->process)
		buf_printf(out, " in process '%s'", rule->process);
}

enum field_type {
	FIELD_PATTERN,
	FIELD_INTEGER,
	FIELD_REAL,
	FIELD_FLAG,
};

#define FIELD(key, type)                               \
	{                                              \
#key, type, offsetof(struct rule, key) \
	}
static const struct field {
	const char *key;
	enum field_type type;
	size_t offset;
} fields[] = {
	FIELD(span, FIELD_PATTERN),	   FIELD(longer_than_ns, FIELD_INTEGER),
	FIELD(open_for_ns, FIELD_INTEGER), FIELD(dies, FIELD_FLAG),
	FIELD(counter, FIELD_PATTERN),	   FIELD(above, FIELD_REAL),
	FIELD(below, FIELD_REAL),	   FIELD(instant, FIELD_PATTERN),
	FIELD(reason, FIELD_PATTERN),	   FIELD(categories, FIELD_PATTERN),
	FIELD(process, FIELD_PATTERN),	   FIELD(before_ns, FIELD_INTEGER),
	FIELD(after_ns, FIELD_INTEGER),	   FIELD(cooldown_ns, FIELD_INTEGER),
	FIELD(keep, FIELD_INTEGER),
};

cJSON *rule_to_json(const struct rule *rule)
{
	cJSON *object = cJSON_CreateObject();

	cJSON_AddStringToObject(object, "name", rule->name);
	for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
		const void *value = (const char *)rule + field->offset;

		if (field->type == FIELD_PATTERN && *(const char *)value)
			json_add_str(object, field->key, str_from(value));
		else if (field->type == FIELD_INTEGER && *(const int64_t *)value != RULE_UNSET)
			json_add_int(object, field->key, *(const int64_t *)value);
		else if (field->type == FIELD_REAL && !isnan(*(const double *)value))
			cJSON_AddNumberToObject(object, field->key, *(const double *)value);
		else if (field->type == FIELD_FLAG && *(const bool *)value)
			cJSON_AddTrueToObject(object, field->key);
	}
	return object;
}

static bool read_field(const struct field *field, const cJSON *object, void *value)
{
	const cJSON *item = json_get(object, field->key);

	if (!item)
		return true;
	switch (field->type) {
	case FIELD_PATTERN:
		return !parse_pattern(json_get_text(object, field->key, ""), value);
	case FIELD_INTEGER:
		return (*(int64_t *)value = json_get_int(object, field->key, -1)) >= 0;
	case FIELD_REAL:
		return isfinite(*(double *)value = cJSON_GetNumberValue(item));
	default:
		*(bool *)value = cJSON_IsTrue(item);
		return cJSON_IsBool(item);
	}
}

const char *rule_from_json(struct rule *rule, const cJSON *object)
{
	memcpy(rule, &rule_defaults, sizeof(*rule));
	for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
		if (!read_field(field, object, (char *)rule + field->offset))
			return "one of its values is impossible (see 'weft trigger --help')";
	return rule_complete(rule, json_get_text(object, "name", ""));
}

bool rule_is_about(const struct rule *rule, unsigned kind)
{
	switch (kind) {
	case WEFT_KIND_SPAN:
	case WEFT_KIND_COMPLETE:
	case WEFT_KIND_ASYNC_BEGIN:
	case WEFT_KIND_ASYNC_END:
	case WIRE_KIND_BEGIN:
	case WIRE_KIND_NESTED_BEGIN:
		return rule->condition <= CONDITION_DEATH;
	case WEFT_KIND_COUNTER:
		return rule->condition == CONDITION_COUNTER;
	case WEFT_KIND_INSTANT:
	case WIRE_KIND_NESTED_INSTANT:
		return rule->condition == CONDITION_INSTANT;
	default:
		return kind == WIRE_KIND_TRIGGER && rule->condition == CONDITION_REQUEST;
	}
}

bool rule_covers_process(const struct rule *rule, struct str name, int32_t pid)
{
	const char *list = rule->process, *pattern;
	char number[16];

	snprintf(number, sizeof(number), "%d", pid);
	for (size_t len; (len = filter_next(&list, &pattern));)
		if (str_equal((struct str){ pattern, len }, str_from(number)) ||
		    filter_glob(pattern, len, name.text, name.len))
			return true;
	return !*rule->process;
}
