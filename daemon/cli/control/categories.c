/* categories.c - `weft categories`: what running programs offer, and which of it is on. */
#include <stdio.h>

#include "base/control.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/common/offers.h"
#include "trace/fields.h"

#define PROGRAMS_SHOWN 5
#define COLUMN_MAX 40

static bool as_json;

static const struct option_spec options[] = {
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print one JSON document" },
	{ 0 },
};

static cJSON *describe(const cJSON *status, const struct offers *offers)
{
	cJSON *report = cJSON_CreateObject(), *processes = NULL;
	bool is_recording = json_get_bool(status, "recording");

	cJSON_AddBoolToObject(report, "recording", is_recording);

	cJSON *rows = cJSON_AddArrayToObject(report, "categories");
	for (size_t i = 0; i < offers->list.len; i++) {
		const struct offer *offer = &offers->list.items[i];

		if (!i || offer[-1].level != offer->level ||
		    strcmp(offer[-1].category, offer->category) != 0) {
			cJSON *row = json_add_row(rows);

			json_add_str(row, "name", str_from(offer->category));
			cJSON_AddStringToObject(row, "level", fields_level_name(offer->level));
			cJSON_AddBoolToObject(row, "on",
					      is_recording && offer_is_chosen(offer, status));
			processes = cJSON_AddArrayToObject(row, "processes");
		}

		cJSON *process = json_add_row(processes);
		json_add_int(process, "pid", offer->pid);
		json_add_str(process, "name", str_from(offer->program));
	}
	return report;
}

static void print_programs(const cJSON *processes)
{
	const cJSON *process;
	int count = 0;

	cJSON_ArrayForEach (process, processes) {
		if (count++ < PROGRAMS_SHOWN)
			printf("%s%s", count > 1 ? ", " : "", TEXT_OF(process, "name"));
	}
	if (count > PROGRAMS_SHOWN)
		printf(" and %d more", count - PROGRAMS_SHOWN);
	putchar('\n');
}

static void print_table(const cJSON *rows)
{
	int width = strlen("CATEGORY");
	const cJSON *row;

	if (!cJSON_GetArraySize(rows)) {
		log_info("no running program has reached a trace point while recording was on");
		return;
	}
	cJSON_ArrayForEach (row, rows) {
		int len = (int)strnlen(TEXT_OF(row, "name"), COLUMN_MAX);

		width = MAX(width, len);
	}
	printf("%-*s  %-10s  %-5s  %s\n", width, "CATEGORY", "LEVEL", "STATE", "PROGRAMS");
	cJSON_ArrayForEach (row, rows) {
		printf("%-*s  %-10s  %-5s  ", width, TEXT_OF(row, "name"), TEXT_OF(row, "level"),
		       json_get_bool(row, "on") ? "on" : "off");
		print_programs(json_get(row, "processes"));
	}
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	struct offers offers = { 0 };
	cJSON *reply;
	int status = control_ask(control_request("status"), &reply, NULL);

	if (status)
		return status;
	status = offers_load(&offers);

	cJSON *report = describe(reply, &offers);
	if (!status && as_json)
		json_print(report);
	else if (!status)
		print_table(json_get(report, "categories"));
	cJSON_Delete(report);
	cJSON_Delete(reply);
	offers_free(&offers);
	return status;
}

const struct command command_categories = {
	.usage = { .command = "weft categories",
		   .summary = "list the categories that running programs offer, and which are on",
		   .details =
			   "A program offers one once it has reached a trace point of it while recording\n"
			   "was on. 'weft start --categories LIST' chooses among them.",
		   .examples = "weft categories --json",
		   .options = options },
	.run = run,
};
