#include "cli/common/offers.h"

#include <weft_filter.h>

#include "base/map.h"
#include "cli/common/spelling.h"
#include "cli/common/tables.h"
#include "trace/fields.h"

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

bool offer_passes_level(const struct offer *offer, const cJSON *status)
{
	enum level lowest = LEVEL_INFO;

	fields_parse_level(str_from(json_get_text(status, "level", "")), &lowest);
	return offer->level >= lowest;
}

bool offer_is_chosen(const struct offer *offer, const cJSON *status)
{
	return offer_passes_level(offer, status) &&
	       filter_allows(json_get_text(status, "categories", ""), offer->category,
			     strlen(offer->category));
}

void offers_check_filter(const char *filter)
{
	struct offers offers = { .with_exited = true };
	struct spellings patterns = { 0 };

	offers_load(&offers);
	spellings_add_list(&patterns, filter);
	for (size_t i = 0; i < offers.list.len; i++)
		spellings_see(&patterns, str_from(offers.list.items[i].category));
	spellings_warn(&patterns, "no program has offered the category", offers.list.len);
	spellings_free(&patterns);
	offers_free(&offers);
}

static void see_names(void *patterns, const struct tables *tables)
{
	for (size_t i = 0; i < tables->names.list.len; i++)
		if (has_category(&tables->names.list.items[i]))
			spellings_see(patterns, tables->names.list.items[i].site.name);
}

static void see_process(void *patterns, const struct tables *tables)
{
	spellings_see(patterns, STORED_LABEL(tables->process->name));
}

static void check(struct spellings *patterns, void (*see)(void *, const struct tables *),
		  const char *lead)
{
	if (patterns->list.len && !tables_visit(see, patterns))
		spellings_warn(patterns, lead, false);
	spellings_free(patterns);
}

void offers_check_name(const char *pattern)
{
	struct spellings patterns = { 0 };

	spellings_add(&patterns, str_from(pattern));
	check(&patterns, see_names, "no program has offered the name");
}

void offers_check_process_list(const char *list)
{
	struct spellings patterns = { 0 };

	spellings_add_list(&patterns, list);
	check(&patterns, see_process, "no process matches");
}

void offers_check_processes(const struct filter *filter)
{
	for (size_t i = 0; i < filter->names.len; i++)
		offers_check_process_list(filter->names.items[i]);
}
