/* status.c - `weft status`: one report from the daemon, as text or JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "base/control.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"

#define DEAD_SHOWN 20

static bool as_json, show_all;

static const struct option_spec options[] = {
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print one JSON document" },
	{ "all", 'a', OPTION_FLAG, &show_all, NULL,
	  "list every process that has exited, not just the latest" },
	{ 0 },
};

static struct units_text count_of(const cJSON *object, const char *key)
{
	return units_count(json_get_int(json_get(object, "events"), key, 0));
}

static void print_daemon(const cJSON *status)
{
	const cJSON *buffer = json_get(status, "buffer");
	const char *categories = TEXT_OF(status, "categories");

	printf("weftd %s (pid %" PRId64 ") in %s is %s\n", TEXT_OF(status, "version"),
	       json_get_int(status, "pid", 0), TEXT_OF(status, "dir"),
	       json_get_bool(status, "recording") ? "recording" : "not recording");
	printf("categories  %s, from level %s\n", *categories ? categories : "all",
	       TEXT_OF(status, "level"));
	printf("kernel      %s\n", TEXT_OF(status, "kernel"));
	printf("clock       %s\n", TEXT_OF(status, "clock"));
	printf("dumps       %s\n", TEXT_OF(status, "dump_dir"));
	printf("buffer      %s of %s\n", units_size(json_get_int(buffer, "used", 0)).text,
	       units_size(json_get_int(buffer, "size", 0)).text);
	if (json_get_bool(buffer, "full"))
		puts("            it is full, so new events are lost ('weft clear' empties it)");
	else if (json_get_bool(buffer, "stop_when_full"))
		puts("            recording stops when it is full");
	if (json_get(buffer, "cannot_grow"))
		printf("            it cannot grow: %s\n", TEXT_OF(buffer, "cannot_grow"));
	printf("events      %s emitted = %s kept + %s overwritten + %s lost\n",
	       count_of(status, "emitted").text, count_of(status, "kept").text,
	       count_of(status, "overwritten").text, count_of(status, "lost").text);
}

static void print_process(const cJSON *process)
{
	double history_s = cJSON_GetNumberValue(json_get(process, "history_seconds"));

	printf("%8" PRId64 " %12s %9s %13s %13s %9s  %s%s\n", json_get_int(process, "pid", 0),
	       units_count(json_get_int(process, "events_per_second", 0)).text,
	       units_duration((int64_t)(history_s * NS_PER_S)).text, count_of(process, "kept").text,
	       count_of(process, "overwritten").text, count_of(process, "lost").text,
	       TEXT_OF(process, "name"), json_get_bool(process, "alive") ? "" : " (exited)");
	if (json_get(process, "problem"))
		printf("%8s %s\n", "", TEXT_OF(process, "problem"));
}

static void print_processes(const cJSON *processes)
{
	const cJSON *process;
	int dead = 0;

	cJSON_ArrayForEach (process, processes)
		dead += !json_get_bool(process, "alive");

	int hidden = show_all ? 0 : MAX(dead - DEAD_SHOWN, 0), skipped = 0;
	if (cJSON_GetArraySize(processes))
		printf("\n%8s %12s %9s %13s %13s %9s  %s\n", "PID", "EVENTS/S", "HISTORY", "KEPT",
		       "OVERWRITTEN", "LOST", "NAME");
	cJSON_ArrayForEach (process, processes) {
		if (json_get_bool(process, "alive") || skipped++ >= hidden)
			print_process(process);
	}
	if (hidden)
		printf("and %s more that have exited (--all lists them)\n",
		       units_count(hidden).text);
}

static void print_refusals(const cJSON *refusals)
{
	const cJSON *refusal;

	cJSON_ArrayForEach (refusal, refusals)
		printf("refused process %" PRId64 ": %s\n", json_get_int(refusal, "pid", 0),
		       TEXT_OF(refusal, "why"));
}

static void print_bad_lines(const cJSON *text)
{
	const cJSON *latest = json_get(text, "latest_bad");

	if (latest)
		printf("bad lines on text.sock: %s; the latest, '%s' from process %" PRId64
		       ": %s\n",
		       units_count(json_get_int(text, "bad_lines", 0)).text,
		       TEXT_OF(latest, "start"), json_get_int(latest, "pid", 0),
		       TEXT_OF(latest, "why"));
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	cJSON *reply;
	int status = control_ask(control_request("status"), &reply, NULL);

	if (status)
		return status;
	if (as_json) {
		json_print(reply);
	} else {
		print_daemon(reply);
		print_processes(json_get(reply, "processes"));
		print_refusals(json_get(reply, "refused"));
		print_bad_lines(json_get(reply, "text"));
	}
	cJSON_Delete(reply);
	return EXIT_DONE;
}

const struct command command_status = {
	.usage = { .command = "weft status",
		   .summary =
			   "show what is being recorded, how much history there is, and any loss",
		   .examples = "weft status --json",
		   .options = options },
	.run = run,
};
