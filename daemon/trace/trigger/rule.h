/* rule.h - a trigger rule, as the command line, the config file and the rules file all give it.
 * One thread. A rule points at nothing, so it is copied and compared as plain bytes. */
#pragma once
#include "base/json.h"
#include "base/options.h"

#define RULE_NAME_MAX 40
#define RULE_PATTERN_MAX 255
#define RULE_UNSET (-1)

enum condition {
	CONDITION_SLOW,
	CONDITION_HANG,
	CONDITION_DEATH,
	CONDITION_COUNTER,
	CONDITION_INSTANT,
	CONDITION_REQUEST, /* weft_trigger() */
};

struct rule {
	char name[RULE_NAME_MAX + 1];
	/* Each is empty if it was not given. */
	char span[RULE_PATTERN_MAX + 1], counter[RULE_PATTERN_MAX + 1];
	char instant[RULE_PATTERN_MAX + 1], reason[RULE_PATTERN_MAX + 1];
	char categories[RULE_PATTERN_MAX + 1], process[RULE_PATTERN_MAX + 1];
	bool dies;
	int64_t longer_than_ns, open_for_ns; /* or RULE_UNSET */
	double above, below;		     /* or NaN */
	int64_t before_ns, after_ns, cooldown_ns, keep;
	enum condition condition; /* set by rule_complete() */
};

extern const struct rule rule_defaults;
/* The options fill the draft, which starts as the defaults. */
extern const struct option_spec rule_options[];
extern struct rule rule_draft;

/* Names a rule and works out its condition. Returns NULL, or what is wrong and how to mend it. */
const char *rule_complete(struct rule *rule, const char *name);

/* Of the name that its condition is about. */
const char *rule_pattern(const struct rule *rule);
const char *rule_condition_name(enum condition condition);
/* Appends the condition in words, unescaped: "span request is longer than 100 ms". */
void rule_describe(const struct rule *rule, struct buf *out);

/* Does its condition concern events of this enum weft_kind or enum wire_kind? */
bool rule_is_about(const struct rule *rule, unsigned kind);
/* Whether --process lets it see this one. */
bool rule_covers_process(const struct rule *rule, struct str name, int32_t pid);

static inline bool rule_is_past(const struct rule *rule, double value)
{
	return value > rule->above || value < rule->below;
}

/* The keys are those of the rules file, so they are only ever added to. */
cJSON *rule_to_json(const struct rule *rule);
/* `object` is untrusted. Returns as rule_complete() does. */
const char *rule_from_json(struct rule *rule, const cJSON *object);
