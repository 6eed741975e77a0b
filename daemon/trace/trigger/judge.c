/* judge.c - which rules an event sets off. */
#include <weft_filter.h>

#include "trace/trigger/ward.h"

static uint64_t match_name(const struct ward *ward, struct str name, uint64_t rules)
{
	FOR_EACH_BIT (i, rules) {
		const char *pattern = rule_pattern(&ward->duties.items[i].armed->rule);

		if (!filter_glob(pattern, strlen(pattern), name.text, name.len))
			rules &= ~(UINT64_C(1) << i);
	}
	return rules;
}

const struct point *judge_learn(struct ward *ward, uint32_t id, struct point *slot)
{
	static const struct point unknown;
	struct name name;

	if (!glossary_find(ward->source, id, &name))
		return &unknown;

	struct str category = name.site.category;
	bool is_unnamed = name.entry.kind == WEFT_KIND_SPAN &&
			  !unnamed_apply(ward->sentry, ward->source, &name);
	*slot = (struct point){ .serial = ward->serial,
				.id = id,
				.kind = name.entry.kind,
				.is_unnamed = is_unnamed,
				.scope = name.entry.scope,
				.name_hash = str_hash(name.site.name, 0) };
	for (size_t i = 0; i < ward->duties.len; i++) {
		const struct rule *rule = &ward->duties.items[i].armed->rule;

		if (rule_is_about(rule, slot->kind) &&
		    filter_allows(rule->categories, category.text, category.len))
			slot->in_category |= UINT64_C(1) << i;
	}
	slot->matches = is_unnamed ? slot->in_category
				   : match_name(ward, name.site.name, slot->in_category);
	return slot;
}

uint64_t judge_match(struct ward *ward, const struct subject *subject, uint64_t rules)
{
	if (!rules)
		return 0;

	const struct point *point = judge_point(ward, subject->id);
	return subject->has_name ? match_name(ward, subject->name, rules & point->in_category)
				 : rules & point->matches;
}

static bool tell(struct sentry *sentry, struct source *source, const struct subject *subject,
		 struct armed *armed)
{
	struct name name = { 0 };

	if (glossary_find(source, subject->id, &name))
		unnamed_apply(sentry, source, &name);
	return sentry->fire(
		sentry,
		&(struct incident){ .armed = armed,
				    .source = source,
				    .process = STORED_LABEL(source->process->name),
				    .pid = source->process->pid,
				    .category = name.site.category,
				    .name = subject->has_name ? subject->name : name.site.name,
				    .start_ns = subject->start_ns,
				    .end_ns = subject->end_ns,
				    .written_ns = subject->written_ns,
				    .tid = subject->tid,
				    .is_open = subject->is_open,
				    .is_paired = subject->is_paired,
				    .value = subject->value });
}

void judge_count(struct armed *armed, int64_t written_ns, bool has_fired)
{
	if (!has_fired) {
		armed->suppressed++;
		return;
	}
	armed->fired++;
	/* A forged time must not silence a rule that others rely on. */
	if (armed->rule.cooldown_ns)
		armed->quiet_until_ns =
			MIN(written_ns, units_now_ns(CLOCK_BOOTTIME)) + armed->rule.cooldown_ns;
}

void judge_fire_one(struct sentry *sentry, struct source *source, const struct subject *subject,
		    struct armed *armed)
{
	judge_count(armed, subject->written_ns,
		    subject->written_ns >= armed->quiet_until_ns &&
			    tell(sentry, source, subject, armed));
}

uint64_t judge_fire(struct ward *ward, const struct subject *subject, uint64_t rules)
{
	bool is_unnamed = rules && !subject->has_name && judge_point(ward, subject->id)->is_unnamed;
	/* A death is told of its innermost span, so those around one that waits must wait too. */
	uint64_t waiting = is_unnamed ? rules : rules & ward->waiting_deaths;

	ward->waiting_deaths |= waiting & ward->of[CONDITION_DEATH];
	FOR_EACH_BIT (i, waiting)
		unnamed_defer(ward, subject, ward->duties.items[i].armed);
	FOR_EACH_BIT (i, rules & ~waiting)
		judge_fire_one(ward->sentry, ward->source, subject, ward->duties.items[i].armed);
	return rules & ~waiting;
}

uint64_t judge_age(const struct ward *ward, const struct subject *span, int64_t judged_ns,
		   uint64_t rules)
{
	uint64_t due = rules & ward->of[CONDITION_DEATH];

	if (span->end_ns - span->start_ns < ward->shortest_ns)
		return due;
	FOR_EACH_BIT (i, rules & ward->of[CONDITION_SLOW])
		if (span->end_ns - span->start_ns >
		    ward->duties.items[i].armed->rule.longer_than_ns)
			due |= UINT64_C(1) << i;
	FOR_EACH_BIT (i, rules & ward->of[CONDITION_HANG]) {
		const struct duty *duty = &ward->duties.items[i];
		int64_t due_ns = span->start_ns + duty->armed->rule.open_for_ns;

		if (due_ns <= span->end_ns && due_ns > duty->armed->settled_ns &&
		    MAX(due_ns, duty->since_ns) > judged_ns)
			due |= UINT64_C(1) << i;
	}
	return due;
}

uint64_t judge_sides(const struct ward *ward, double value, uint64_t rules)
{
	FOR_EACH_BIT (i, rules) {
		const struct rule *rule = &ward->duties.items[i].armed->rule;

		if (!rule_is_past(rule, value))
			rules &= ~(UINT64_C(1) << i);
	}
	return rules;
}

void judge_request(struct ward *ward, const struct subject *subject)
{
	uint64_t rules = judge_match(ward, subject, ward->of[CONDITION_REQUEST]);

	if (rules)
		judge_fire(ward, subject, rules);
	else
		tell(ward->sentry, ward->source, subject, NULL);
}
