/* trigger.c - `weft trigger`: adds, lists and removes the daemon's rules. */
#include <inttypes.h>
#include <stdio.h>

#include "base/control.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/control/prospects.h"
#include "trace/decode/functions.h"
#include "trace/trigger/rule.h"

static bool as_json, names_functions;
static int64_t owner = -1;

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)rule_options },
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "with list: print one JSON document" },
	{ "user", 0, OPTION_COUNT, &owner, "UID", "with remove, for admins: that user's rule" },
	{ "name-functions", 0, OPTION_FLAG, &names_functions, NULL,
	  "name the functions on standard input, as weftd passes them" },
	{ 0 },
};

static int add(const char *name)
{
	const char *wrong = rule_complete(&rule_draft, name);
	struct buf words = { 0 };

	if (wrong) {
		log_error("%s", wrong);
		return EXIT_USAGE;
	}

	cJSON *request = control_request("trigger_add"), *reply;
	cJSON_AddItemToObject(request, "rule", rule_to_json(&rule_draft));

	int status = control_ask(request, &reply, NULL);
	if (status)
		return status;
	rule_describe(&rule_draft, &words);
	log_info("%s trigger %s: %s ('weft dumps' lists what it catches)",
		 json_get_bool(reply, "replaced") ? "replaced" : "added", name, buf_text(&words));
	prospects_check(&rule_draft);
	buf_free(&words);
	cJSON_Delete(reply);
	return EXIT_DONE;
}

static int remove_rule(const char *name)
{
	cJSON *request = control_request("trigger_remove");

	json_add_str(request, "name", str_from(name));
	if (owner >= 0)
		json_add_int(request, "uid", owner);
	return control_ask(request, NULL, NULL);
}

static struct units_text duration_of(const cJSON *rule, const char *key)
{
	return units_duration(json_get_int(rule, key, 0));
}

static void print_rule(const cJSON *rule, int width)
{
	printf("%-*s %6s %10s %8s %8s %8s %5" PRId64 "  %s", width, TEXT_OF(rule, "name"),
	       units_count(json_get_int(rule, "fired", 0)).text,
	       units_count(json_get_int(rule, "suppressed", 0)).text,
	       duration_of(rule, "before_ns").text, duration_of(rule, "after_ns").text,
	       duration_of(rule, "cooldown_ns").text, json_get_int(rule, "keep", 0),
	       TEXT_OF(rule, "description"));
	if (json_get(rule, "uid"))
		printf(" (user %" PRId64 ")", json_get_int(rule, "uid", 0));
	printf("%s%s\n", json_get_bool(rule, "configured") ? " (config file)" : "",
	       json_get_bool(rule, "armed") ? "" : " (not armed)");
}

static void print_rules(const cJSON *reply)
{
	const cJSON *rules = json_get(reply, "triggers"), *rule;
	int64_t missed = json_get_int(reply, "missed", 0);
	int width = 4;

	cJSON_ArrayForEach (rule, rules)
		width = MAX(width, (int)strlen(json_get_text(rule, "name", "")));
	if (cJSON_GetArraySize(rules))
		printf("%-*s %6s %10s %8s %8s %8s %5s  %s\n", width, "NAME", "FIRED", "SUPPRESSED",
		       "BEFORE", "AFTER", "COOLDOWN", "KEEP", "CONDITION");
	else
		log_info("there is no trigger (add one with 'weft trigger add')");
	cJSON_ArrayForEach (rule, rules)
		print_rule(rule, width);
	if (missed)
		log_warning("%s spans and counter values were too many to follow (narrow the rules "
			    "with --categories or --process)",
			    units_count(missed).text);
}

static int list(void)
{
	cJSON *reply;
	int status = control_ask(control_request("trigger_list"), &reply, NULL);

	if (status)
		return status;
	if (as_json)
		json_print(reply);
	else
		print_rules(reply);
	cJSON_Delete(reply);
	return EXIT_DONE;
}

/* Prints a name and a NUL for each entry of a names table, whose `index` is its user. */
static int name_functions(void)
{
	struct trace *trace = trace_new();
	struct symbols *symbols = NULL;
	struct buf table = { 0 };
	struct names names;
	int r = file_load("/dev/stdin", GIB, &table);

	names_parse(&names, table.data, table.len);
	for (size_t i = 0; i < names.list.len; i++) {
		struct name *name = &names.list.items[i];

		functions_name_one(trace, &name->site, &symbols, name->entry.index);
		printf("%.*s%c", STR_FORMAT(name->site.name), '\0');
	}
	for (size_t i = 0; i < trace->notes.len; i++)
		log_warning("for the trigger rules, %s", trace->notes.items[i]);
	if (r < 0)
		log_error("cannot read standard input: %s (only weftd passes --name-functions)",
			  strerror(-r));
	names_free(&names);
	symbols_free(symbols);
	trace_free(trace);
	return r < 0 ? EXIT_FAILED : EXIT_DONE;
}

static int run(int argc, char **argv)
{
	const char *verb = argc ? argv[0] : "list";

	if (names_functions)
		return name_functions();
	if (argc <= 1 && !strcasecmp(verb, "list"))
		return list();
	if (argc == 2 && !strcasecmp(verb, "add") && owner < 0)
		return add(argv[1]);
	if (argc == 2 && !strcasecmp(verb, "remove"))
		return remove_rule(argv[1]);

	struct suggestion suggestion = { .typed = verb };
	text_suggest(&suggestion, "add");
	text_suggest(&suggestion, "list");
	text_suggest(&suggestion, "remove");
	if (suggestion.best && suggestion.distance)
		log_error("unknown command 'trigger %s' (did you mean '%s'?)", verb,
			  suggestion.best);
	else
		log_error(
			"give 'add NAME CONDITION', 'list' or 'remove NAME [--user UID]' (see 'weft "
			"trigger --help')");
	return EXIT_USAGE;
}

const struct command command_trigger = {
	.usage = { .command = "weft trigger",
		   .operands = "add NAME | list | remove NAME",
		   .summary = "have the daemon write a dump when something happens",
		   .details =
			   "A rule has one condition, and survives a restart. Adding a name again replaces its rule.\n"
			   "In a NAME, '*' stands for any text, and letter case does not matter.",
		   .examples =
			   "weft trigger add slow --span request --longer-than 100ms\n"
			   "weft trigger add stuck --span 'db.*' --open-for 10s --process api\n"
			   "weft trigger add crash --dies --before 30s\n"
			   "weft trigger add backlog --counter queue --above 1000 --cooldown 10m\n"
			   "weft trigger list --json",
		   .options = options },
	.run = run,
};
