/* sentry.c - which rules apply to which process, and what the store tells of them. */
#include "trace/trigger/gauges.h"
#include "trace/trigger/ward.h"

#define PAST_BYTES (8 * MIB)	      /* of one process's sealed chunks, for a new rule */
#define REQUEST_AGE_NS (2 * NS_PER_S) /* an older weft_trigger() has been dealt with */

static bool applies(const struct armed *armed, const struct stored_process *process)
{
	return (armed->sees == SNAPSHOT_EVERYONE || armed->sees == process->uid) &&
	       rule_covers_process(&armed->rule, STORED_LABEL(process->name), process->pid);
}

static void add_duty(struct ward *ward, struct duty duty)
{
	const struct rule *rule = &duty.armed->rule;
	uint64_t bit = UINT64_C(1) << ward->duties.len;

	ARRAY_PUSH(ward->duties, duty);
	ward->of[rule->condition] |= bit;
	ward->of_spans |= rule->condition <= CONDITION_DEATH ? bit : 0;
	if (rule->condition <= CONDITION_HANG)
		ward->shortest_ns =
			MIN(ward->shortest_ns, MAX(rule->longer_than_ns, rule->open_for_ns));
}

/* Returns the rules that did not apply before. */
static uint64_t assign_duties(struct ward *ward)
{
	struct sentry *sentry = ward->sentry;
	struct duty *old = ward->duties.items;
	size_t old_len = ward->duties.len;
	uint64_t fresh = 0;

	marks_settle(ward, TIME_NEVER);
	memcpy(ward->name, ward->source->process->name, sizeof(ward->name));
	memset(&ward->duties, 0, sizeof(ward->duties));
	memset(ward->of, 0, sizeof(ward->of));
	ward->of_spans = 0;
	ward->shortest_ns = TIME_NEVER;
	ward->serial = ++sentry->last_serial;
	for (size_t i = 0; i < sentry->rules.len && ward->duties.len < SENTRY_RULES_MAX; i++) {
		struct duty duty = { sentry->rules.items[i], units_now_ns(CLOCK_BOOTTIME) };
		size_t j = 0;

		/* A check that is under way has read its time already, and must count as later. */
		if (duty.armed->rule.condition == CONDITION_HANG)
			duty.since_ns = sentry->checked_ns + 1;
		if (!applies(duty.armed, ward->source->process))
			continue;
		while (j < old_len && old[j].armed != duty.armed)
			j++;
		fresh |= (uint64_t)(j == old_len) << ward->duties.len;
		add_duty(ward, j < old_len ? old[j] : duty);
	}
	free(old);
	marks_prune(ward);
	return fresh;
}

static struct ward *find_ward(const struct sentry *sentry, const struct source *source)
{
	return map_get(&sentry->wards, source->names.head->source, 0);
}

static struct ward *ward_new(struct sentry *sentry, struct source *source)
{
	struct ward *ward = MEM_NEW(struct ward);

	*ward = (struct ward){ .sentry = sentry,
			       .source = source,
			       .budget = map_get(&sentry->budgets, source->user->uid, 0) };
	if (!ward->budget)
		map_put(&sentry->budgets, source->user->uid, 0,
			ward->budget = MEM_NEW(struct budget));
	if (!sentry->points) {
		sentry->points = mem_zero(POINTS_CACHED * sizeof(*sentry->points));
		sentry->halves = MEM_NEW(struct halves);
	}
	list_init(&ward->notes_by_age);
	map_put(&sentry->wards, source->names.head->source, 0, ward);
	return ward;
}

static void ward_free(struct ward *ward)
{
	if (!ward)
		return;
	strands_free(ward);
	marks_free(ward);
	free(ward->duties.items);
	free(ward);
}

static void dismiss(struct sentry *sentry, const struct source *source)
{
	ward_free(map_remove(&sentry->wards, source->names.head->source, 0));
}

/* A begin from before the horizon is ignored, since its end may be gone. */
static void scan_past(struct scan scan)
{
	struct source *source = scan.ward->source;
	int64_t bytes = 0;

	scan.horizon_ns = source->process->evicted_ns;
	list_for_each (struct item, item, &source->sealed, link)
		bytes += (int64_t)stored_size(item->extent.head);
	list_for_each (struct item, item, &source->sealed, link) {
		if (bytes > PAST_BYTES)
			scan.horizon_ns = MAX(scan.horizon_ns, item->extent.head->chunk.stored_ns);
		else
			strands_scan_past(scan, item);
		bytes -= (int64_t)stored_size(item->extent.head);
	}
	list_for_each (struct item, item, &source->open, link)
		strands_scan_past(scan, item);
}

static void on_stored(struct store_watcher *watcher, struct item *item, uint64_t before)
{
	struct sentry *sentry = CONTAINER_OF(watcher, struct sentry, watcher);
	struct ward *ward = find_ward(sentry, item->source);

	if (!ward && !sentry->rules.len)
		return;
	if (!ward)
		assign_duties(ward = ward_new(sentry, item->source));
	else if (memcmp(ward->name, item->source->process->name, sizeof(ward->name)) != 0)
		assign_duties(ward);
	if (!ward->duties.len && !ward->is_listening)
		return;
	strands_scan(ward, item, (uint32_t)before);

	/* What waits must be judged before the buffer wraps, or the queue is full. */
	if (ward->marks.len)
		sentry->unchecked_bytes +=
			(int64_t)stored_size(item->extent.head) - (uint32_t)before;
	if (sentry->unchecked_bytes > MIN(sentry->store->size / 8, SENTRY_QUEUED_BYTES / 16))
		sentry->hurry(sentry);
	/* One drain may wrap a small buffer. Better a crossing out of order than one overwritten.
	 */
	if (sentry->unchecked_bytes > sentry->store->size / 8 && ward->has_excursion &&
	    !ward->was_rushed) {
		ward->was_rushed = true;
		marks_settle(ward, MARKS_VALUES_ONLY);
	}
}

static void on_ended(struct store_watcher *watcher, struct source *source)
{
	struct sentry *sentry = CONTAINER_OF(watcher, struct sentry, watcher);
	struct ward *ward = find_ward(sentry, source);
	int64_t ended_ns = source->process->ended_ns;

	if (!ward)
		return;
	marks_settle(ward, TIME_NEVER);
	marks_check(ward, ended_ns, strands_check(ward, ended_ns, ward->of_spans));
	dismiss(sentry, source);
}

static bool needs_all(struct store_watcher *watcher, const struct source *source)
{
	const struct sentry *sentry = CONTAINER_OF(watcher, struct sentry, watcher);
	const struct ward *ward = find_ward(sentry, source);

	return ward ? ward->duties.len || ward->is_listening : sentry->rules.len;
}

void sentry_init(struct sentry *sentry)
{
	sentry->began_ns = units_now_ns(CLOCK_BOOTTIME);
	sentry->watcher = (struct store_watcher){ .stored = on_stored,
						  .ended = on_ended,
						  .needs_all = needs_all };
	list_append(&sentry->store->watchers, &sentry->watcher.link);
}

void sentry_free(struct sentry *sentry)
{
	list_remove(&sentry->watcher.link);
	gauges_free(sentry);
	unnamed_release(&sentry->functions);
	map_for_each (entry, &sentry->wards)
		ward_free(entry->value);
	map_for_each (entry, &sentry->budgets)
		free(entry->value);
	map_free(&sentry->wards);
	map_free(&sentry->budgets);
	free(sentry->rules.items);
	free(sentry->points);
	free(sentry->halves);
}

static void rearm_source(struct sentry *sentry, struct source *source)
{
	struct ward *ward = find_ward(sentry, source);

	if (!ward && !sentry->rules.len)
		return;
	ward = ward ? ward : ward_new(sentry, source);

	uint64_t fresh = assign_duties(ward) & ward->of_spans;
	if (!ward->duties.len && !ward->is_listening)
		dismiss(sentry, source);
	if (!fresh)
		return;
	scan_past((struct scan){ .ward = ward, .fresh = fresh });
	list_for_each (struct item, item, &source->open, link)
		strands_scan(ward, item, UINT32_MAX);
	marks_settle(ward, TIME_NEVER);
}

void sentry_rearm(struct sentry *sentry)
{
	gauges_rearm(sentry);
	unnamed_rearm(sentry);
	list_for_each (struct source, source, &sentry->store->sources, link)
		if (!store_is_dead(source))
			rearm_source(sentry, source);
}

void sentry_listen(struct sentry *sentry, struct source *source)
{
	struct ward *ward = find_ward(sentry, source);

	if (!ward)
		assign_duties(ward = ward_new(sentry, source));
	/* A drain may have taken the event just before the process said that there was one. */
	if (!ward->is_listening && !ward->duties.len)
		scan_past((struct scan){
			.ward = ward,
			.requests_since_ns = MAX(sentry->began_ns,
						 units_now_ns(CLOCK_BOOTTIME) - REQUEST_AGE_NS) });
	ward->is_listening = true;
}

void sentry_check(struct sentry *sentry, int64_t now_ns)
{
	sentry->unchecked_bytes = 0;
	sentry->checked_ns = now_ns;
	map_for_each (entry, &sentry->wards) {
		struct ward *ward = entry->value;

		ward->was_rushed = false;
		if (sentry->is_behind(sentry, ward->source))
			continue;
		marks_settle(ward, now_ns);
		strands_check(ward, now_ns, ward->of[CONDITION_HANG]);
		marks_check(ward, now_ns, ward->of[CONDITION_HANG]);
	}
}

uint64_t sentry_missed(const struct sentry *sentry, int64_t uid)
{
	uint64_t missed = uid == SNAPSHOT_EVERYONE ? sentry->missed_gauges : 0;

	map_for_each (entry, &sentry->budgets)
		if (uid == SNAPSHOT_EVERYONE || (uint64_t)uid == entry->a)
			missed += ((const struct budget *)entry->value)->missed;
	return missed;
}
