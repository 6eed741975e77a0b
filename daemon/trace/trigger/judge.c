/* judge.c - which rules an event sets off. */
#include <weft_filter.h>

#include "trace/trigger/ward.h"

/* The copy is extended, and an entry that was unfinished in it is read again. */
static bool find_name(struct ward *ward, uint32_t id, struct name *name)
{
	const struct extent *table = &ward->source->names;
	struct buf *copy = &ward->names;
	size_t at = (size_t)(id - 1) * WIRE_ENTRY_ALIGN, had = copy->len;

	if (names_peek(buf_str(copy), id, name))
		return true;
	if (had < table->head->size) {
		store_read(ward->sentry->store, table, had, table->head->size - had,
			   buf_reserve(copy, table->head->size - had));
		copy->len = table->head->size;
	}
	if (id && at < had && ward->rereads) {
		ward->rereads--;
		store_read(ward->sentry->store, table, at, MIN(had - at, NAMES_PEEK_BYTES),
			   copy->data + at);
	}
	return names_peek(buf_str(copy), id, name);
}

static uint64_t rules_for_kind(const struct ward *ward, unsigned kind)
{
	switch (kind) {
	case WEFT_KIND_SPAN:
	case WEFT_KIND_COMPLETE:
	case WEFT_KIND_ASYNC_BEGIN:
	case WEFT_KIND_ASYNC_END:
	case WIRE_KIND_BEGIN:
	case WIRE_KIND_NESTED_BEGIN:
		return ward->of_spans;
	case WEFT_KIND_COUNTER:
		return ward->of[CONDITION_COUNTER];
	case WEFT_KIND_INSTANT:
	case WIRE_KIND_NESTED_INSTANT:
		return ward->of[CONDITION_INSTANT];
	case WIRE_KIND_TRIGGER:
		return ward->of[CONDITION_REQUEST];
	default:
		return 0;
	}
}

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

	if (!find_name(ward, id, &name))
		return &unknown;

	struct str category = name.site.category;
	*slot = (struct point){ .serial = ward->serial,
				.id = id,
				.kind = name.entry.kind,
				.scope = name.entry.scope,
				.name_hash = str_hash(name.site.name, 0),
				.category_hash = str_hash(category, 0) };
	FOR_EACH_BIT (i, rules_for_kind(ward, slot->kind))
		if (filter_allows(ward->duties.items[i].armed->rule.categories, category.text,
				  category.len))
			slot->in_category |= UINT64_C(1) << i;
	slot->matches = match_name(ward, name.site.name, slot->in_category);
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

static bool tell(struct ward *ward, const struct subject *subject, struct armed *armed)
{
	struct name name = { 0 };

	find_name(ward, subject->id, &name);
	return ward->sentry->fire(
		ward->sentry,
		&(struct incident){ .armed = armed,
				    .source = ward->source,
				    .process = STORED_LABEL(ward->source->process->name),
				    .pid = ward->source->process->pid,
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

void judge_fire(struct ward *ward, const struct subject *subject, uint64_t rules)
{
	FOR_EACH_BIT (i, rules) {
		struct armed *armed = ward->duties.items[i].armed;

		judge_count(armed, subject->written_ns,
			    subject->written_ns >= armed->quiet_until_ns &&
				    tell(ward, subject, armed));
	}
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
		tell(ward, subject, NULL);
}
