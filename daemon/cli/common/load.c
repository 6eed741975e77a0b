#include "cli/common/load.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <weft_filter.h>

#include "base/log.h"
#include "base/units.h"
#include "base/when.h"
#include "cli/common/export.h"
#include "cli/common/live.h"
#include "cli/common/meter.h"
#include "cli/common/unmatched.h"
#include "format/format.h"
#include "trace/fields.h"

struct filter load_filter;
bool load_snapshot_from_stdin;

/* The text is kept because the day of "14:03" is only known once the trace is. */
static struct moment {
	int64_t *unix_ns;
	const char *text;
} since = { &load_filter.since_ns }, until = { &load_filter.until_ns };

static int resolve(const struct moment *moment, int64_t near_ns)
{
	static int64_t now_ns;

	if (!now_ns)
		now_ns = units_now_ns(CLOCK_REALTIME);
	return moment->text ? when_parse(moment->text, now_ns, near_ns, moment->unix_ns) : 0;
}

static const char *parse_moment(const char *text, void *target)
{
	struct moment *moment = target;

	moment->text = text;
	return resolve(moment, units_now_ns(CLOCK_REALTIME)) < 0
		       ? "a time, such as 14:03:20, '2027-01-31 14:03' or '5m ago'"
		       : NULL;
}

static const char *parse_pids(const char *text, void *target)
{
	struct filter *filter = target;

	do {
		char *end;
		long long pid = strtoll(text, &end, 10);

		if (end == text || pid < 0 || pid > INT32_MAX || (*end && !strchr(", \t\n", *end)))
			return "a pid, such as 4711, or several with commas between them";
		ARRAY_PUSH(filter->pids, (int32_t)pid);
		text = end + strspn(end, ", \t\n");
	} while (*text);
	return NULL;
}

static const char *parse_names(const char *text, void *target)
{
	struct filter *filter = target;
	size_t before = filter->names.len;
	const char *name;

	for (size_t len; (len = filter_next(&text, &name));)
		ARRAY_PUSH(filter->names, mem_copy(name, len));
	return filter->names.len > before ? NULL : "a name, or several with commas between them";
}

const struct option_spec load_process_options[] = {
	{ "pid", 'p', OPTION_CUSTOM, &load_filter, "PID,...", "only these processes", parse_pids },
	{ "process", 0, OPTION_CUSTOM, &load_filter, "NAME,...",
	  "only processes of these names: 'nginx,worker*'", parse_names },
	{ 0 },
};

static const char *parse_chain(const char *text, void *target)
{
	struct filter *filter = target;

	filter->has_chain = true;
	return fields_parse_chain(str_from(text), &filter->chain) < 0
		       ? "a chain id in hex, or a W3C traceparent"
		       : NULL;
}

const struct option_spec load_filter_options[] = {
	{ "last", 0, OPTION_DURATION, &load_filter.last_ns, "DURATION",
	  "only this much before the trace's end" },
	{ "since", 0, OPTION_CUSTOM, &since, "TIME",
	  "only from this time on: 14:03, '2027-01-31 14:03:20', '5m ago'", parse_moment },
	{ "until", 0, OPTION_CUSTOM, &until, "TIME", "only up to this time", parse_moment },
	{ "from", 0, OPTION_DURATION, &load_filter.from_ns, "DURATION",
	  "only from this long after the trace's start" },
	{ "to", 0, OPTION_DURATION, &load_filter.to_ns, "DURATION",
	  "only up to this long after the trace's start" },
	{ .type = OPTION_GROUP, .target = (void *)load_process_options },
	{ "categories", 0, OPTION_TEXT, &load_filter.categories, "LIST",
	  "only these categories: 'db,net*,-net.verbose'" },
	{ "level", 0, OPTION_CUSTOM, &load_filter.level, "LEVEL",
	  "only this level and above: debug, info, critical, commercial", fields_level_option },
	{ "chain", 0, OPTION_CUSTOM, &load_filter, "ID", "only the request with this chain id",
	  parse_chain },
	{ 0 },
};

bool load_is_filtered(void)
{
	const struct filter *filter = &load_filter;

	return filter->last_ns || filter->since_ns || filter->until_ns || filter->from_ns ||
	       filter->to_ns || filter_picks_processes(filter) || filter->categories ||
	       filter->level || filter->has_chain;
}

struct extent_sink {
	struct sink sink;
	struct replay replay;
};

static int keep_extent(struct sink *sink, const struct replay *replay)
{
	CONTAINER_OF(sink, struct extent_sink, sink)->replay = *replay;
	return -ECANCELED;
}

/* Puts a time that was given without a date on the day of the trace. */
static int place_moments(struct trace *trace)
{
	struct extent_sink extent = { .sink.start = keep_extent };
	const struct replay *replay = &extent.replay;

	replay_run(trace, NULL, &extent.sink, NULL, NULL);
	if (!replay->trace)
		return EXIT_DONE; /* the command's own replay will say what is wrong */
	if (!replay->has_wall_clock) {
		log_error("the trace has no wall clock for --since and --until "
			  "(use --from and --to, which count from its start)");
		return EXIT_USAGE;
	}

	int64_t middle_ns = replay->start_ns / 2 + replay->end_ns / 2 + replay->wall_offset_ns;
	resolve(&since, middle_ns);
	resolve(&until, middle_ns);
	return EXIT_DONE;
}

static int check_window(void)
{
	bool times_cross = load_filter.until_ns && load_filter.since_ns > load_filter.until_ns;

	if (!times_cross && !(load_filter.to_ns && load_filter.from_ns > load_filter.to_ns))
		return EXIT_DONE;
	log_error("%s (swap them)",
		  times_cross ? "--since is later than --until" : "--from is later than --to");
	return EXIT_USAGE;
}

static int fit_filter(struct trace *trace)
{
	int status = since.text || until.text ? place_moments(trace) : EXIT_DONE;

	unmatched_processes(trace, &load_filter);
	if (load_filter.categories)
		unmatched_categories(trace, load_filter.categories);
	return status ? status : check_window();
}

struct reading {
	struct progress progress;
	struct meter meter;
};

/* Leaves the cursor at the start of the meter, so that an error is written over it. */
static int report_reading(struct progress *progress, double done)
{
	struct meter *meter = &CONTAINER_OF(progress, struct reading, progress)->meter;
	int r = meter->progress.report(&meter->progress, done);

	if (meter->drawn)
		fputc('\r', stderr);
	return r;
}

static int read_inputs(struct trace *trace, int count, char **paths)
{
	if (!count) {
		int fd = STDIN_FILENO;
		int status = load_snapshot_from_stdin
				     ? EXIT_DONE
				     : live_snapshot(&fd, &export_request.why_empty);

		trace->is_for_others = load_snapshot_from_stdin;
		return status ? status : live_load(trace, fd);
	}
	for (int i = 0; i < count; i++) {
		struct reading reading = { { report_reading }, meter_start("reading") };
		int r = format_read(trace, paths[i], &reading.progress);

		meter_clear(&reading.meter);
		if (r < 0)
			return EXIT_FAILED;
	}
	return EXIT_DONE;
}

void load_tell_notes(const struct trace *trace)
{
	for (size_t i = 0; i < trace->notes.len; i++)
		log_warning("%s", trace->notes.items[i]);
}

int load_trace(struct trace **out, int count, char **paths)
{
	struct trace *trace = trace_new();

	int status = read_inputs(trace, count, paths);
	if (!status)
		status = fit_filter(trace);
	if (status) {
		trace_free(trace);
		return status;
	}
	load_tell_notes(trace);
	*out = trace;
	return EXIT_DONE;
}
