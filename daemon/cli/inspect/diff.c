/* diff.c - `weft diff`: which spans got slower between two traces. */
#include <math.h>

#include "analysis/compare.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/answer.h"
#include "cli/common/load.h"

enum {
	OTHER_ROWS = 10 /* of each verdict but "slower", without --all */
};

static const char *const verdict_names[VERDICT_COUNT] = {
	[VERDICT_SLOWER] = "slower",   [VERDICT_FASTER] = "faster", [VERDICT_ADDED] = "added",
	[VERDICT_REMOVED] = "removed", [VERDICT_SAME] = "same",
};

static struct tolerance tolerance = { .percent = 10, .ns = 100 };
static bool as_json, show_all;

static const char *parse_percent(const char *text, void *target)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || (*end && strcmp(end, "%") != 0) || !isfinite(percent) || percent < 0)
		return "a percentage, such as 10%";
	*(double *)target = percent;
	return NULL;
}

static void print_row(const struct change *change)
{
	struct name_stats *sides[] = { change->before, change->after };
	int64_t ns[2] = { 0 };
	bool cut_short = (sides[0] && sides[0]->cut_short) || (sides[1] && sides[1]->cut_short);

	printf("%-8s p%u", verdict_names[change->verdict], change->percentile);
	for (size_t i = 0; i < 2; i++) {
		if (sides[i])
			ns[i] = durations_percentile(&sides[i]->durations, change->percentile);
		printf(" %9s", sides[i] ? units_duration(ns[i]).text : "-");
	}
	if (ns[0] && change->after)
		printf(" %+8.0f%%",
		       MAX(100 * (double)(ns[1] - ns[0]) / (double)ns[0], ns[1] ? -99 : -100));
	else
		printf(" %9s", "-");
	for (size_t i = 0; i < 2; i++)
		printf(" %11s", units_count(sides[i] ? sides[i]->durations.count : 0).text);
	printf("  %s%s\n", TEXT_SAFE(change->name), cut_short ? " (some unfinished)" : "");
}

static void print_text(const struct comparison *comparison)
{
	size_t rows[VERDICT_COUNT] = { 0 }, printed = 0;

	for (size_t i = 0; i < comparison->changes.len; i++) {
		const struct change *change = &comparison->changes.items[i];

		if (!show_all && change->verdict != VERDICT_SLOWER &&
		    rows[change->verdict]++ >= OTHER_ROWS)
			continue;
		if (!printed++)
			printf("%22s %9s %9s %11s %11s  %s\n", "before", "after", "change",
			       "count was", "count is", "span");
		print_row(change);
	}
	for (size_t i = 0; i < VERDICT_COUNT; i++)
		printf("%s%zu %s", i ? ", " : "", comparison->counts[i], verdict_names[i]);

	bool is_whole = printed == comparison->changes.len && !comparison->counts[VERDICT_SAME];
	puts(show_all || is_whole ? "" : " (--all lists every span)");
}

static cJSON *side_json(struct name_stats *span)
{
	if (!span)
		return cJSON_CreateNull();

	cJSON *side = cJSON_CreateObject();
	json_add_int(side, "count", span->durations.count);
	json_add_int(side, "unfinished", span->cut_short);
	json_add_int(side, "total_ns", span->durations.total_ns);
	json_add_int(side, "p50_ns", durations_percentile(&span->durations, 50));
	json_add_int(side, "p99_ns", durations_percentile(&span->durations, 99));
	return side;
}

static void print_json(const struct comparison *comparison)
{
	struct answer_json json = { stdout };

	for (size_t i = 0; i < VERDICT_COUNT; i++)
		answer_json_member(&json, verdict_names[i],
				   cJSON_CreateNumber((double)comparison->counts[i]));
	answer_json_list(&json, "spans");
	for (size_t i = 0; i < comparison->changes.len; i++) {
		const struct change *change = &comparison->changes.items[i];
		cJSON *row = cJSON_CreateObject();

		json_add_str(row, "name", change->name);
		cJSON_AddStringToObject(row, "verdict", verdict_names[change->verdict]);
		json_add_int(row, "percentile", change->percentile);
		cJSON_AddItemToObject(row, "before", side_json(change->before));
		cJSON_AddItemToObject(row, "after", side_json(change->after));
		answer_json_row(&json, row);
	}
	answer_json_end(&json);
}

static int measure(struct stats *stats, char *path)
{
	struct trace *trace;
	int status = load_trace(&trace, 1, &path);

	if (status)
		return status;
	status = answer_status(stats_collect(stats, trace, &load_filter, (struct stats_rows){ 0 }));
	if (!status && stats->replay.counts.lost)
		log_warning("%s lost %s events, which the comparison cannot see", path,
			    units_count(stats->replay.counts.lost).text);
	trace_free(trace);
	return status;
}

static int judge(const struct stats *before, const struct stats *after)
{
	struct comparison comparison = compare_stats(before, after, tolerance, show_all || as_json);
	const size_t *counts = comparison.counts;

	(as_json ? print_json : print_text)(&comparison);
	free(comparison.changes.items);
	/* A recording that went wrong must not pass as "nothing got slower". */
	if (!counts[VERDICT_SLOWER] && !counts[VERDICT_FASTER] && !counts[VERDICT_SAME]) {
		log_error("the traces have no span name in common (check them with 'weft report')");
		return EXIT_FAILED;
	}
	return counts[VERDICT_SLOWER] ? EXIT_FAILED : EXIT_DONE;
}

static int run(int argc, char **argv)
{
	struct stats before = { 0 }, after = { 0 };

	if (argc != 2) {
		log_error("diff needs two traces (as in 'weft diff old.pftrace new.pftrace')");
		return EXIT_USAGE;
	}

	int status = measure(&before, argv[0]);
	if (!status)
		status = measure(&after, argv[1]);
	if (!status)
		status = judge(&before, &after);
	stats_free(&before);
	stats_free(&after);
	return status;
}

static const struct option_spec options[] = {
	{ "threshold", 0, OPTION_CUSTOM, &tolerance.percent, "PERCENT",
	  "ignore changes up to this share (default 10%)", parse_percent },
	{ "min-change", 0, OPTION_DURATION, &tolerance.ns, "DURATION",
	  "ignore changes up to this long (default 100ns)" },
	{ "all", 'a', OPTION_FLAG, &show_all, NULL, "list every span, changed or not" },
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print JSON" },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_diff = {
	.usage = {
		.command = "weft diff",
		.operands = "BEFORE AFTER",
		.summary = "show which spans got slower between two traces",
		.details = "Compares the median and the 99th percentile of each span name, and leaves out\n"
			   "changes that chance explains. Exits with 1 if any span got slower.",
		.examples = "weft diff main.pftrace branch.pftrace --threshold 20%",
		.options = options,
	},
	.run = run,
};
