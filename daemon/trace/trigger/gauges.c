#include "trace/trigger/gauges.h"

#include <weft_filter.h>

#include "trace/kernel/record.h"
#include "trace/trigger/ward.h"

/* A living process's counters are all written once a minute, changed or not. */
#define SILENCE_NS (120 * NS_PER_S)

/* One process's counter is past one rule's limit. */
struct excursion {
	struct list link;
	const struct armed *armed;
	uint64_t key;
	uint64_t born_ns; /* tells apart the processes that had one pid */
	int64_t seen_ns;
};

struct owner {
	int32_t pid; /* 0 for the host */
	uint64_t born_ns;
	struct str name;
};

struct gauges {
	struct sentry *sentry;
	struct store_watcher watcher;
	ARRAY(struct armed *) rules[KERNEL_COUNTERS];
	struct map excursions; /* by key and rule */
	struct list by_age;
	/* Of the chunk being read. */
	const struct source *source;
	ARRAY(struct owner) owners;
	struct map traced; /* stored_process by pid; filled when first needed */
	bool knows_traced;
	char bytes[WIRE_CHUNK_SIZE];
};

/* Excursions. */

static void forget(struct gauges *gauges, struct excursion *excursion)
{
	map_remove(&gauges->excursions, excursion->key, (uintptr_t)excursion->armed);
	list_remove(&excursion->link);
	free(excursion);
}

static void forget_all(struct gauges *gauges)
{
	map_for_each (entry, &gauges->excursions)
		free(entry->value);
	map_free(&gauges->excursions);
	list_init(&gauges->by_age);
}

/* No exit is told in this lane, so the dead stay until their room is needed. */
static void make_room(struct gauges *gauges, int64_t now_ns)
{
	if (gauges->excursions.len < GAUGES_EXCURSIONS_MAX)
		return;

	struct excursion *oldest = CONTAINER_OF(gauges->by_age.next, struct excursion, link);

	gauges->sentry->missed_gauges += now_ns - oldest->seen_ns < SILENCE_NS;
	forget(gauges, oldest);
}

/* Notes on which side of the rule's limit the counter is now. Returns true if it has gone past. */
static bool crosses(struct gauges *gauges, const struct armed *armed, const struct owner *owner,
		    const struct kernel_record *record, bool is_past)
{
	uint64_t key = (uint64_t)owner->pid * KERNEL_COUNTERS + record->counter.which;
	struct excursion *excursion = map_get(&gauges->excursions, key, (uintptr_t)armed);
	bool was_past = excursion && excursion->born_ns == owner->born_ns;

	if (excursion)
		forget(gauges, excursion);
	if (!is_past)
		return false;
	make_room(gauges, record->ts_ns);
	excursion = MEM_NEW(struct excursion);
	*excursion = (struct excursion){
		.armed = armed, .key = key, .born_ns = owner->born_ns, .seen_ns = record->ts_ns
	};
	list_append(&gauges->by_age, &excursion->link);
	map_put(&gauges->excursions, key, (uintptr_t)armed, excursion);
	return !was_past;
}

/* Judging. */

/* As in a dump, the name that a traced process goes by wins over the kernel's. */
static struct str shown_name(struct gauges *gauges, const struct owner *owner)
{
	if (!gauges->knows_traced) {
		list_for_each (struct source, source, &gauges->sentry->store->sources, link)
			if (source->process->pid && !store_is_dead(source))
				map_put(&gauges->traced, source->process->pid, 0, source->process);
		gauges->knows_traced = true;
	}

	const struct stored_process *process = map_get(&gauges->traced, owner->pid, 0);
	return process ? STORED_LABEL(process->name) : owner->name;
}

static bool concerns(struct gauges *gauges, const struct rule *rule, const struct owner *owner)
{
	if (!*rule->process)
		return true;
	return owner->pid && (rule_covers_process(rule, owner->name, owner->pid) ||
			      rule_covers_process(rule, shown_name(gauges, owner), owner->pid));
}

static bool tell(struct gauges *gauges, struct armed *armed, const struct owner *owner,
		 const struct kernel_record *record)
{
	const struct kernel_label *label = &kernel_counters[record->counter.which];

	return gauges->sentry->fire(gauges->sentry,
				    &(struct incident){ .armed = armed,
							.source = gauges->source,
							.process = shown_name(gauges, owner),
							.pid = owner->pid,
							.category = STR(KERNEL_CATEGORY),
							.name = str_from(label->name),
							.unit = str_from(label->unit),
							.start_ns = record->ts_ns,
							.end_ns = record->ts_ns,
							.written_ns = record->ts_ns,
							.value = (double)record->counter.value });
}

static void judge(struct gauges *gauges, const struct kernel_record *record)
{
	uint64_t which = record->counter.which;

	if (which >= KERNEL_COUNTERS || record->counter.thread >= gauges->owners.len)
		return;

	const struct owner *owner = &gauges->owners.items[record->counter.thread];
	for (size_t i = 0; i < gauges->rules[which].len; i++) {
		struct armed *armed = gauges->rules[which].items[i];
		bool is_past = rule_is_past(&armed->rule, (double)record->counter.value) &&
			       concerns(gauges, &armed->rule, owner);

		if (crosses(gauges, armed, owner, record, is_past))
			judge_count(armed, record->ts_ns,
				    record->ts_ns >= armed->quiet_until_ns &&
					    tell(gauges, armed, owner, record));
	}
}

/* Times and threads count from the chunk's start, so it is read from there. It grows only once
 * for each reading of the counters. */
static void scan(struct gauges *gauges, size_t judged, size_t size)
{
	struct kernel_reader reader = { .rest = { gauges->bytes, size } };
	struct kernel_record record;

	gauges->owners.len = 0;
	ARRAY_PUSH(gauges->owners, (struct owner){ .name = STR("host") });
	while (kernel_read(&reader, &record)) {
		if (record.kind == KERNEL_THREAD)
			ARRAY_PUSH(gauges->owners,
				   (struct owner){ (int32_t)record.thread.pid,
						   record.thread.born_ns, record.texts[1] });
		else if (record.kind == KERNEL_COUNTER && size - reader.rest.len > judged)
			judge(gauges, &record);
	}
	map_free(&gauges->traced);
	gauges->knows_traced = false;
}

static void on_stored(struct store_watcher *watcher, struct item *item, uint64_t before)
{
	struct gauges *gauges = CONTAINER_OF(watcher, struct gauges, watcher);
	const struct wire_chunk *wire = &item->extent.head->chunk.wire;
	size_t size = MIN((uint32_t)wire->commit, sizeof(gauges->bytes));

	if (item->source->user->uid != KERNEL_UID || wire->thread != KERNEL_LANE_COUNTERS ||
	    size <= (uint32_t)before)
		return;
	gauges->source = item->source;
	store_read(gauges->sentry->store, &item->extent, 0, size, gauges->bytes);
	scan(gauges, (uint32_t)before, size);
}

/* Rules. */

static bool follows(const struct armed *armed, size_t which)
{
	const struct rule *rule = &armed->rule;
	struct str name = str_from(kernel_counters[which].name), category = STR(KERNEL_CATEGORY);

	return armed->sees == SNAPSHOT_EVERYONE && rule->condition == CONDITION_COUNTER &&
	       filter_allows(rule->categories, category.text, category.len) &&
	       filter_glob(rule->counter, strlen(rule->counter), name.text, name.len);
}

static struct gauges *gauges_of(struct sentry *sentry)
{
	if (!sentry->gauges) {
		struct gauges *gauges = sentry->gauges = MEM_NEW(struct gauges);

		gauges->sentry = sentry;
		gauges->watcher.stored = on_stored;
		list_init(&gauges->by_age);
		list_append(&sentry->store->watchers, &gauges->watcher.link);
	}
	return sentry->gauges;
}

static bool is_followed(const struct gauges *gauges, const struct excursion *excursion)
{
	size_t which = excursion->key % KERNEL_COUNTERS;

	for (size_t i = 0; i < gauges->rules[which].len; i++)
		if (gauges->rules[which].items[i] == excursion->armed)
			return true;
	return false;
}

void gauges_rearm(struct sentry *sentry)
{
	bool is_needed = false;

	for (size_t which = 0; which < KERNEL_COUNTERS; which++) {
		if (sentry->gauges)
			sentry->gauges->rules[which].len = 0;
		for (size_t i = 0; i < sentry->rules.len; i++) {
			if (!follows(sentry->rules.items[i], which))
				continue;

			struct gauges *gauges = gauges_of(sentry);
			ARRAY_PUSH(gauges->rules[which], sentry->rules.items[i]);
			is_needed = true;
		}
	}
	if (!is_needed) {
		gauges_free(sentry);
		return;
	}
	list_for_each (struct excursion, excursion, &sentry->gauges->by_age, link)
		if (!is_followed(sentry->gauges, excursion))
			forget(sentry->gauges, excursion);
}

void gauges_free(struct sentry *sentry)
{
	struct gauges *gauges = sentry->gauges;

	if (!gauges)
		return;
	list_remove(&gauges->watcher.link);
	forget_all(gauges);
	for (size_t which = 0; which < KERNEL_COUNTERS; which++)
		free(gauges->rules[which].items);
	free(gauges->owners.items);
	free(gauges);
	sentry->gauges = NULL;
}
