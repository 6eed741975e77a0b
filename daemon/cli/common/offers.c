#include "cli/common/offers.h"

#include <weft_filter.h>

#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "cli/common/tables.h"

struct collector {
	struct offers *offers;
	struct map seen;
};

/* The other kinds have no category, or use that string for something else. */
static bool has_category(const struct name *name)
{
	return name->site.category.len && name->entry.kind != WIRE_KIND_TRACK &&
	       !str_equal(name->site.category, STR(WIRE_OWN_CATEGORY));
}

static void collect(void *context, const struct tables *tables)
{
	struct collector *collector = context;
	const struct stored_process *process = tables->process;

	if (process->ended_ns != TIME_NEVER && !collector->offers->with_exited)
		return;
	for (size_t i = 0; i < tables->names.list.len; i++) {
		const struct name *name = &tables->names.list.items[i];
		uint64_t key = str_hash(name->site.category, name->site.level);

		if (!has_category(name) || map_get(&collector->seen, key, process->pid))
			continue;
		map_put(&collector->seen, key, process->pid, collector);
		ARRAY_PUSH(
			collector->offers->list,
			(struct offer){ mem_printf("%.*s", STR_FORMAT(name->site.category)),
					mem_printf("%.*s", STR_FORMAT(STORED_LABEL(process->name))),
					name->site.level, process->pid });
	}
}

static int compare(const void *left, const void *right)
{
	const struct offer *a = left, *b = right;
	int order = strcmp(a->category, b->category);

	if (!order)
		order = (int)a->level - (int)b->level;
	return order ? order : (a->pid > b->pid) - (a->pid < b->pid);
}

int offers_load(struct offers *offers)
{
	struct collector collector = { offers };
	int status = tables_visit(collect, &collector);

	map_free(&collector.seen);
	if (offers->list.len)
		qsort(offers->list.items, offers->list.len, sizeof(*offers->list.items), compare);
	return status;
}

void offers_free(struct offers *offers)
{
	for (size_t i = 0; i < offers->list.len; i++) {
		free(offers->list.items[i].category);
		free(offers->list.items[i].program);
	}
	free(offers->list.items);
}

static void check_pattern(const struct offers *offers, const char *pattern)
{
	char *stem = mem_printf("%.*s", (int)strcspn(pattern, "*"), pattern);
	struct suggestion suggestion = { .typed = stem };
	bool matches = false;

	for (size_t i = 0; i < offers->list.len && !matches; i++) {
		const char *category = offers->list.items[i].category;

		matches = filter_glob(pattern, strlen(pattern), category, strlen(category));
		text_suggest(&suggestion, category);
	}
	if (!matches && suggestion.best)
		log_warning("no program has offered the category '%s' (did you mean '%s'?)",
			    pattern, suggestion.best);
	else if (!matches)
		log_warning("no program has offered the category '%s'", pattern);
	free(stem);
}

void offers_check_filter(const char *filter)
{
	struct offers offers = { .with_exited = true };
	const char *start;

	offers_load(&offers);
	for (size_t len; offers.list.len && (len = filter_next(&filter, &start));) {
		bool excludes = *start == '-';
		char *pattern = mem_copy(start + excludes, len - excludes);

		check_pattern(&offers, pattern);
		free(pattern);
	}
	offers_free(&offers);
}
