/* explain.c - `weft explain`: where the time of one span went, beside a typical one. */
#include <inttypes.h>

#include "analysis/path.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/answer.h"
#include "cli/common/load.h"

static const struct {
	const char *key, *label;
} states[PATH_STATE_COUNT] = {
	[PATH_WORKING] = { "working", "in the span" },
	[PATH_RUNNING] = { "running", "running" },
	[PATH_RUNNABLE] = { "runnable", "waiting for a CPU" },
	[PATH_DISK] = { "disk", "blocked on disk" },
	[PATH_SLEEPING] = { "sleeping", "sleeping" },
	[PATH_HOLDS_CPU] = { "holds_cpu", "holding the CPU" },
	[PATH_AHEAD] = { "ahead", "ahead in the queue" },
	[PATH_QUEUED] = { "queued", "queued" },
	[PATH_WAITING] = { "waiting", "waiting for another thread" },
};

static const char *span_name;
static int64_t rank = 1, top = 12;
static bool as_json;

static bool has_other_median(const struct paths *paths)
{
	return paths->median != paths->chosen;
}

static void print_heading(const struct paths *paths, const char *title)
{
	printf("\n%9s %6s %s %s\n", "time", "share", has_other_median(paths) ? "   median " : "",
	       title);
}

static void print_times(const struct paths *paths, int64_t ns, int64_t median_ns)
{
	double whole_ns = (double)MAX(paths->chosen->span.dur_ns, 1);

	printf("%9s %5.1f%% ", units_duration(ns).text, 100 * (double)ns / whole_ns);
	if (has_other_median(paths))
		printf("%9s ", median_ns ? units_duration(median_ns).text : "-");
	putchar(' ');
}

static void print_hop(const struct paths *paths, const struct path_hop *hop, struct str args)
{
	printf("%s in ", TEXT_SAFE(lexicon_text(&paths->names, hop->name)));
	answer_print_place(hop->track);
	answer_end_line(args);
}

static void print_parts(const struct paths *paths)
{
	const struct path *path = paths->chosen;
	size_t rows = top ? MIN(path->parts.len, (size_t)top) : path->parts.len;
	int64_t rest_ns = path->span.dur_ns, median_rest_ns = paths->median->span.dur_ns;

	print_heading(paths, "critical path");
	for (size_t i = 0; i < rows; i++) {
		const struct path_part *part = path->parts.items[i];
		int64_t median_ns = path_time_of(paths->median, part);

		print_times(paths, part->ns, median_ns);
		printf("%-18s  ", states[part->state].label);
		print_hop(paths, &part->route[part->route_len - 1], buf_str(&part->args));
		rest_ns -= part->ns;
		median_rest_ns -= median_ns;
	}
	if (rest_ns || median_rest_ns) {
		print_times(paths, rest_ns, median_rest_ns);
		puts(rest_ns ? "all else (--top 0 shows it)" : "only in the median");
	}
}

static void print_own_states(const struct paths *paths)
{
	print_heading(paths, "the span's own thread");
	for (size_t i = 0; i < PATH_STATE_COUNT; i++) {
		if (!paths->chosen->own_ns[i] && !paths->median->own_ns[i])
			continue;
		print_times(paths, paths->chosen->own_ns[i], paths->median->own_ns[i]);
		puts(states[i].label);
	}
}

static void print_route(const struct paths *paths)
{
	const struct path_part *part =
		paths->chosen->parts.len ? paths->chosen->parts.items[0] : NULL;

	if (!part || part->route_len < 2)
		return;
	puts("\nThe way to the largest part:");
	for (size_t i = 0; i < part->route_len; i++) {
		if (part->hops_omitted && i + 1 == part->route_len)
			printf("  ... and %s more, the last of which\n",
			       units_count(part->hops_omitted).text);
		fputs(i ? "  waited for " : "  ", stdout);
		print_hop(paths, &part->route[i],
			  i + 1 == part->route_len ? buf_str(&part->args) : STR(""));
	}
}

static void print_blind_spot(const struct paths *paths)
{
	const struct path *path = paths->chosen;
	enum path_state largest = path->parts.len ? path->parts.items[0]->state : PATH_WORKING;

	if (!paths->has_scheduler)
		puts("\nWith no scheduler data, this rests on spans and flows alone "
		     "(record with --kernel sched).");
	else if (largest == PATH_RUNNABLE)
		puts("\nWhat had the CPU meanwhile is not in the trace "
		     "(record as root with --kernel sched, to see every process).");
	else if (largest == PATH_SLEEPING && !paths->has_wakeups)
		puts("\nWith no wake-ups in the trace, sleeping may also be waiting for a disk or for "
		     "another thread (record as root).");
}

static void print_text(const struct paths *paths, uint64_t count)
{
	printf("%s: %s, ", TEXT_SAFE(buf_str(&paths->chosen->span.name)),
	       units_duration(paths->chosen->span.dur_ns).text);
	if (count == 1)
		fputs("the only one, ", stdout);
	else if (rank == 1)
		printf("the slowest of %s, ", units_count(count).text);
	else
		printf("number %" PRId64 " of %s by duration, ", rank, units_count(count).text);
	answer_print_instance(&paths->chosen->span, &paths->replay);
	if (has_other_median(paths)) {
		printf("median: %s, ", units_duration(paths->median->span.dur_ns).text);
		answer_print_instance(&paths->median->span, &paths->replay);
	} else if (count > 1) {
		puts("It is also the median.");
	}
	print_parts(paths);
	print_own_states(paths);
	print_route(paths);
	print_blind_spot(paths);
}

static void add_hop(cJSON *object, const struct paths *paths, const struct path_hop *hop)
{
	json_add_str(object, "name", lexicon_text(&paths->names, hop->name));
	answer_add_place(object, hop->track);
}

static cJSON *part_json(const struct paths *paths, const struct path_part *part)
{
	cJSON *row = cJSON_CreateObject();

	add_hop(row, paths, &part->route[part->route_len - 1]);
	cJSON_AddStringToObject(row, "state", states[part->state].key);
	json_add_int(row, "ns", part->ns);
	json_add_int(row, "median_ns", path_time_of(paths->median, part));
	json_add_int(row, "largest_ns", part->largest_ns);
	answer_add_args(cJSON_AddObjectToObject(row, "args"), buf_str(&part->args));
	json_add_int(row, "via_omitted", (int64_t)part->hops_omitted);

	cJSON *via = cJSON_AddArrayToObject(row, "via");
	for (size_t i = 0; i + 1 < part->route_len; i++)
		add_hop(json_add_row(via), paths, &part->route[i]);
	return row;
}

static void add_path(struct answer_json *json, const struct paths *paths, const struct path *path,
		     const char *span_key, const char *parts_key)
{
	cJSON *span = answer_instance(&path->span, &paths->replay);
	cJSON *own = cJSON_AddObjectToObject(span, "states_ns");
	for (size_t i = 0; i < PATH_STATE_COUNT; i++) {
		if (path->own_ns[i])
			json_add_int(own, states[i].key, path->own_ns[i]);
	}
	answer_json_member(json, span_key, span);
	answer_json_list(json, parts_key);
	for (size_t i = 0; i < path->parts.len; i++)
		answer_json_row(json, part_json(paths, path->parts.items[i]));
}

static void print_json(const struct paths *paths, uint64_t count)
{
	struct answer_json json = { stdout };

	answer_json_member(&json, "count", cJSON_CreateNumber((double)count));
	answer_json_member(&json, "rank", cJSON_CreateNumber((double)rank));
	answer_json_member(&json, "scheduler_data", cJSON_CreateBool(paths->has_scheduler));
	answer_json_member(&json, "wakeup_data", cJSON_CreateBool(paths->has_wakeups));
	add_path(&json, paths, paths->chosen, "span", "path");
	add_path(&json, paths, paths->median, "median", "median_path");
	answer_json_end(&json);
}

static int refuse_name(struct trace *trace)
{
	struct suggestion suggestion = { .typed = span_name };
	struct stats stats;

	stats_collect(&stats, trace, &load_filter, (struct stats_rows){ 0 });
	for (size_t i = 0; i < stats.spans.len; i++)
		text_suggest(&suggestion, stats.spans.items[i]->name.text);
	if (suggestion.best)
		log_error("no span is called '%s' (did you mean '%s'?)", span_name,
			  suggestion.best);
	else
		log_error("no span is called '%s' ('weft report' lists the names)", span_name);
	stats_free(&stats);
	return EXIT_FAILED;
}

static int refuse_missing(struct trace *trace, const struct instances *instances)
{
	if (!instances->count)
		return refuse_name(trace);
	log_error("the spans called '%s' end at rank %" PRIu64 " (give a smaller --nth)", span_name,
		  instances->count);
	return EXIT_FAILED;
}

static int explain(struct trace *trace, const struct instances *instances)
{
	struct paths paths;

	int status = answer_status(
		paths_find(&paths, trace, &load_filter, str_from(span_name), instances));
	if (!status)
		(as_json ? print_json : print_text)(&paths, instances->count);
	if (!status && instances->lost)
		log_warning("the trace lost %s events, so the path may miss a step",
			    units_count(instances->lost).text);
	paths_free(&paths);
	return status;
}

static int run(int argc, char **argv)
{
	struct trace *trace;
	struct instances instances;

	if (!span_name) {
		log_error("name a span with --span ('weft report' lists the names)");
		return EXIT_USAGE;
	}
	if (rank < 1 || rank > INSTANCES_RANK_MAX) {
		log_error("--nth goes from 1 to %d (narrow the choice with --from and --to)",
			  INSTANCES_RANK_MAX);
		return EXIT_USAGE;
	}

	int status = load_trace(&trace, argc, argv);
	if (status)
		return status;
	status = answer_status(
		instances_pick(&instances, trace, &load_filter, str_from(span_name), rank));
	if (!status)
		status = instances.ranked.track ? explain(trace, &instances)
						: refuse_missing(trace, &instances);
	trace_free(trace);
	return status;
}

static const struct option_spec options[] = {
	{ "span", 's', OPTION_TEXT, &span_name, "NAME", "the name of the span to explain" },
	{ "nth", 0, OPTION_COUNT, &rank, "N", "explain the Nth slowest (default 1)" },
	{ "top", 0, OPTION_COUNT, &top, "N", "print this many parts (default 12; 0 for all)" },
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print JSON, with every part" },
	{ .type = OPTION_GROUP, .target = (void *)load_filter_options },
	{ 0 },
};

const struct command command_explain = {
	.usage = {
		.command = "weft explain",
		.operands = "[FILE...] --span NAME",
		.summary = "show where the time of a slow span went",
		.details = "Follows the critical path through child spans, flows, chains and wake-ups.\n"
			   "Each part shows the arguments of the span that gave it the most time.\n"
			   "--pid and --chain pick the span; its path may still lead anywhere.\n"
			   "With no file, it reads the daemon's buffer.",
		.examples = "weft explain out.pftrace --span request\n"
			    "weft explain --span request --last 10s --nth 2 --json",
		.options = options,
	},
	.run = run,
};
