#include "cli/control/prospects.h"

#include <errno.h>
#include <signal.h>
#include <weft_filter.h>

#include "base/control.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/common/offers.h"
#include "cli/common/tables.h"
#include "trace/decode/functions.h"
#include "trace/fields.h"
#include "trace/kernel/record.h"
#include "trace/kernel/sources.h"

#define LIST_BYTES 200

/* What the trace points of the rule's name are like. */
struct survey {
	const struct rule *rule;
	const cJSON *status;
	struct trace *trace;
	struct symbols *symbols;
	bool can_fire;
	char *obstacle; /* the first that was found */
};

static bool fits(const char *pattern, struct str name)
{
	return filter_glob(pattern, strlen(pattern), name.text, name.len);
}

/* The sandbox of the system's service hides these. */
static bool is_hidden(const struct survey *survey, const struct site *site)
{
	static const char *const folders[] = { "/home/", "/root/", "/run/user/", "/tmp/",
					       "/var/tmp/" };

	if (!json_get_bool(survey->status, "service") || !*survey->rule->span ||
	    !str_equal(site->category, STR(WIRE_FUNCTION_CATEGORY)))
		return false;
	for (size_t i = 0; i < COUNT_OF(folders); i++)
		if (str_starts(site->file, str_from(folders[i])))
			return true;
	return false;
}

static char *find_obstacle(const struct survey *survey, const struct name *name, const char *option)
{
	const struct rule *rule = survey->rule;
	const struct site *site = &name->site;
	struct offer offer = { mem_copy(site->category.text, site->category.len), NULL,
			       site->level };
	char *obstacle = NULL;

	if (!rule_is_about(rule, name->entry.kind))
		obstacle = mem_printf("'%.*s' is another kind of event (give it with --%s)",
				      STR_FORMAT(site->name), option);
	else if (!filter_allows(rule->categories, site->category.text, site->category.len))
		obstacle = mem_printf("'%.*s' is in the category '%s' (add that to --categories)",
				      STR_FORMAT(site->name), offer.category);
	else if (!offer_is_chosen(&offer, survey->status))
		obstacle = mem_printf(
			"'%.*s' is in the category '%s' at level %s, which is off (switch "
			"it on with 'weft start --categories LIST --level LEVEL')",
			STR_FORMAT(site->name), offer.category, fields_level_name(site->level));
	else if (is_hidden(survey, site))
		obstacle =
			mem_printf("the service cannot read the names in %.*s (install it outside "
				   "the home and temporary directories)",
				   STR_FORMAT(site->file));
	free(offer.category);
	return obstacle;
}

/* The option by which a rule names such an event, or NULL. */
static const char *option_for(unsigned kind)
{
	if (rule_is_about(&(struct rule){ .condition = CONDITION_SLOW }, kind))
		return "span";
	if (rule_is_about(&(struct rule){ .condition = CONDITION_COUNTER }, kind))
		return "counter";
	return rule_is_about(&(struct rule){ .condition = CONDITION_INSTANT }, kind) ? "instant"
										     : NULL;
}

static void visit(void *context, const struct tables *tables)
{
	struct survey *survey = context;
	const struct rule *rule = survey->rule;
	const char *pattern = rule_pattern(rule);
	struct names names = tables->names;

	if (!rule_covers_process(rule, STORED_LABEL(tables->process->name), tables->process->pid))
		return;
	if (*rule->span)
		functions_name(survey->trace, &names, &survey->symbols, RIGHTS_OWN);
	for (size_t i = 0; i < names.list.len && !survey->can_fire; i++) {
		const struct name *name = &names.list.items[i];
		const char *option = option_for(name->entry.kind);

		/* A pattern is bound to fit events of other kinds too. */
		if (!option || !fits(pattern, name->site.name) ||
		    (strchr(pattern, '*') && !rule_is_about(rule, name->entry.kind)))
			continue;

		char *obstacle = find_obstacle(survey, name, option);
		survey->can_fire = !obstacle;
		if (survey->obstacle)
			free(obstacle);
		else
			survey->obstacle = obstacle;
	}
}

static void visit_kernel(struct survey *survey)
{
	const struct rule *rule = survey->rule;
	const struct str category = STR(KERNEL_CATEGORY);
	bool is_admin = json_get_bool(survey->status, "admin");
	unsigned on = 0;

	kernel_sources_option(json_get_text(survey->status, "kernel", ""), &on);
	for (size_t i = 0; i < KERNEL_COUNTERS && *rule->counter; i++) {
		const char *name = kernel_counters[i].name;
		unsigned needs = i == COUNTER_CPU_TIME ? KERNEL_SOURCE_MEM | KERNEL_SOURCE_IO
				 : fits("io.*", str_from(name)) || i == COUNTER_IO_PRESSURE
					 ? KERNEL_SOURCE_IO
					 : KERNEL_SOURCE_MEM;

		if (!fits(rule->counter, str_from(name)) ||
		    !filter_allows(rule->categories, category.text, category.len))
			continue;
		survey->can_fire |= is_admin && on & needs;
		if (survey->obstacle || *rule->counter == '*')
			continue;
		survey->obstacle =
			is_admin ? mem_printf("'%s' is the kernel's, and is off (switch it on with "
					      "'weft start --kernel %s')",
					      name, kernel_sources_text(needs).text)
				 : mem_printf("'%s' is the kernel's, which only admins' rules see",
					      name);
	}
}

/* Is each item of the list a plain word for which `is_lacking` is true? */
static bool all_lack(const char *list, const cJSON *status,
		     bool (*is_lacking)(const char *word, const cJSON *status))
{
	bool lack = *list;
	const char *start;

	for (size_t len; lack && (len = filter_next(&list, &start));) {
		char *word = mem_copy(start, len);

		lack = *word != '-' && !strchr(word, '*') && is_lacking(word, status);
		free(word);
	}
	return lack;
}

static bool is_off(const char *category, const cJSON *status)
{
	return strcasecmp(category, KERNEL_CATEGORY) != 0 &&
	       strcasecmp(category, WIRE_OWN_CATEGORY) != 0 &&
	       !filter_allows(json_get_text(status, "categories", ""), category, strlen(category));
}

static bool is_out_of_sight(const char *process, const cJSON *status)
{
	int64_t pid;

	return units_parse_count(process, &pid) == 0 && kill((pid_t)MIN(pid, INT32_MAX), 0) < 0 &&
	       (errno == ESRCH || !json_get_bool(status, "admin"));
}

static const char *general_obstacle(const struct rule *rule, const cJSON *status)
{
	if (!json_get_bool(status, "recording"))
		return "recording is stopped (start it with 'weft start')";
	if (json_get_bool(json_get(status, "buffer"), "full"))
		return "the buffer is full, and recording has stopped (run 'weft clear')";
	if (all_lack(rule->categories, status, is_off))
		return "its categories are off (switch them on with 'weft start --categories LIST')";
	if (*rule->reason &&
	    !filter_allows(rule->categories, WIRE_OWN_CATEGORY, strlen(WIRE_OWN_CATEGORY)))
		return "weft_trigger() is in the category 'weft' (leave out --categories)";
	if (all_lack(rule->process, status, is_out_of_sight))
		return "no process that it may see has such a pid (give the process's name)";
	return NULL;
}

/* A trace point that is off tells only its category. */
static void suspect_categories(const struct rule *rule, const cJSON *status)
{
	struct offers offers = { .with_exited = true };
	const struct offer *last = NULL;
	struct buf list = { 0 };

	offers_load(&offers);
	for (size_t i = 0; i < offers.list.len && list.len < LIST_BYTES; i++) {
		const struct offer *offer = &offers.list.items[i];

		if (offer_is_chosen(offer, status) ||
		    !filter_allows(rule->categories, offer->category, strlen(offer->category)) ||
		    !rule_covers_process(rule, str_from(offer->program), offer->pid) ||
		    (last && last->level == offer->level &&
		     !strcmp(last->category, offer->category)))
			continue;
		buf_printf(&list, "%s%s at level %s", last ? ", " : "", offer->category,
			   fields_level_name(offer->level));
		last = offer;
	}
	if (last)
		log_warning(
			"no '%s' has been recorded, and it cannot fire if that is in what is off: %s (see 'weft categories')",
			rule_pattern(rule), buf_text(&list));
	buf_free(&list);
	offers_free(&offers);
}

void prospects_check(const struct rule *rule)
{
	struct survey survey = { .rule = rule };
	cJSON *status;

	if (control_ask(control_request("status"), &status, NULL))
		return;
	survey.status = status;

	const char *obstacle = general_obstacle(rule, status);
	if (!obstacle && !*rule->reason) {
		survey.trace = trace_new();
		tables_visit(visit, &survey);
		visit_kernel(&survey);
		obstacle = survey.can_fire ? NULL : survey.obstacle;
		symbols_free(survey.symbols);
		trace_free(survey.trace);
	}
	if (obstacle)
		log_warning("it cannot fire as things stand: %s", obstacle);
	if (*rule->categories)
		offers_check_filter(rule->categories);
	if (!obstacle && !survey.can_fire && !*rule->reason) {
		offers_check_name(rule_pattern(rule));
		suspect_categories(rule, status);
	}
	offers_check_process_list(rule->process);
	free(survey.obstacle);
	cJSON_Delete(status);
}
