/* report_text.c - `weft report` for a terminal. Names go last, so that no width breaks a table. */
#include <langinfo.h>
#include <locale.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/common/load.h"
#include "cli/inspect/report.h"

enum {
	BARS = 12,
	LEVELS = 8
};

static const char *const *bar_glyphs(void)
{
	static const char *const blocks[LEVELS] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const ascii[LEVELS] = { ".", ":", "-", "=", "+", "*", "%", "#" };
	locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
	bool utf8 = locale && !strcmp(nl_langinfo_l(CODESET, locale), "UTF-8");

	if (locale)
		freelocale(locale);
	return utf8 ? blocks : ascii;
}

/* From the minimum to the maximum, one bar for each power of two, or for several if need be. */
static void print_histogram(const struct durations *durations, const char *const *glyphs)
{
	unsigned first = durations_octave(durations->min_ns);
	unsigned last = durations_octave(durations->max_ns);
	uint64_t counts[DURATIONS_OCTAVES], bars[BARS] = { 0 }, tallest = 1;

	durations_histogram(durations, counts);
	for (unsigned i = first; i <= last; i++) {
		uint64_t *bar = &bars[(i - first) / ((last - first) / BARS + 1)];

		*bar += counts[i];
		tallest = MAX(tallest, *bar);
	}
	for (size_t i = 0; i < BARS; i++)
		fputs(bars[i] ? glyphs[bars[i] * (LEVELS - 1) / tallest] : " ", stdout);
}

static void print_rest(const struct report *report, size_t len)
{
	if (len > report->rows)
		printf("... and %s more (--top 0 shows all)\n",
		       units_count(len - report->rows).text);
}

static void print_count(const char *before, uint64_t count, const char *one, const char *many)
{
	printf("%s%s %s", before, units_count(count).text, count == 1 ? one : many);
}

static void print_summary(const struct report *report)
{
	const struct replay *replay = &report->stats.replay;

	print_count("", report->stats.span_count, "span", "spans");
	printf(" in %s", units_duration(stats_window_ns(&report->stats)).text);
	print_count(", from ", replay->threads, "thread", "threads");
	print_count(" in ", replay->processes, "process", "processes");
	printf("\nEvents: %s in this report", units_count(replay->events).text);
	if (replay->filtered)
		printf(", %s left out by filters", units_count(replay->filtered).text);
	printf("\nWhole recording%s, in raw events: %s kept, %s overwritten, %s lost\n",
	       filter_picks_processes(&load_filter) ? " of these processes" : "",
	       units_count(replay->counts.kept).text, units_count(replay->counts.overwritten).text,
	       units_count(replay->counts.lost).text);
	for (size_t i = 0; i < report->caveats.len; i++)
		puts(report->caveats.items[i]);
}

static void print_remarks(const struct name_stats *span)
{
	if (span->async == span->durations.count)
		fputs(" (async)", stdout);
	else if (span->async)
		printf(" (%s async)", units_count(span->async).text);
	if (span->cut_short)
		printf(" (%s unfinished)", units_count(span->cut_short).text);
	if (span->recursive_ns)
		printf(" (recursive: %s in the outermost)",
		       units_duration(span->durations.total_ns - span->recursive_ns).text);
}

static void print_spans(const struct report *report, const struct name_list *spans,
			const char *heading)
{
	const char *const *glyphs = bar_glyphs();
	bool estimated = false;

	printf("\n%11s %9s %9s %9s %9s %9s  %-*s  %s\n", "count", "total", "self", "p50", "p99",
	       "max", BARS, "min..max", heading);
	for (size_t i = 0; i < MIN(spans->len, report->rows); i++) {
		struct name_stats *span = spans->items[i];
		struct durations *durations = &span->durations;
		char mark = durations->bucketed ? '~' : ' ';

		printf("%11s %9s %9s %9s%c%9s%c%9s  ", units_count(durations->count).text,
		       units_duration(durations->total_ns).text, units_duration(span->self_ns).text,
		       units_duration(durations_percentile(durations, 50)).text, mark,
		       units_duration(durations_percentile(durations, 99)).text, mark,
		       units_duration(durations->max_ns).text);
		print_histogram(durations, glyphs);
		printf("  %s", TEXT_SAFE(span->name));
		print_remarks(span);
		putchar('\n');
		estimated |= durations->bucketed;
	}
	print_rest(report, spans->len);
	if (estimated)
		puts("~ within 0.8%");
}

static void print_slowest(const struct report *report)
{
	const struct stats *stats = &report->stats;

	puts("\nSlowest:");
	for (size_t i = 0; i < stats->slowest.spans.len; i++) {
		const struct slow_span *slow = &stats->slowest.spans.items[i];

		printf("%11s  %s ", units_duration(slow->span.dur_ns).text,
		       TEXT_SAFE(buf_str(&slow->span.name)));
		answer_print_instance(&slow->span, &stats->replay);
	}
}

static void print_counters(const struct report *report)
{
	printf("\n%11s %13s %13s %13s %13s  %s\n", "values", "min", "mean", "max", "last",
	       "counter");
	for (size_t i = 0; i < MIN(report->stats.counters.len, report->rows); i++) {
		const struct counter_stats *counter = report->stats.counters.items[i];
		const struct track *track = counter->track;

		printf("%11s %13.11Lg %13.7Lg %13.11Lg %13.11Lg  %s",
		       units_count(counter->count).text, counter->min,
		       counter->sum / counter->count, counter->max, counter->last,
		       TEXT_SAFE(track->name));
		if (track->unit.len)
			printf(" (%s)", TEXT_SAFE(track->unit));
		fputs(" in ", stdout);
		answer_print_place(track->parent ? track->parent : track);
		putchar('\n');
	}
	print_rest(report, report->stats.counters.len);
}

static void print_instants(const struct report *report)
{
	printf("\n%11s  %s\n", "count", "instant");
	for (size_t i = 0; i < MIN(report->stats.instants.len, report->rows); i++) {
		const struct name_stats *instant = report->stats.instants.items[i];

		printf("%11s  %s\n", units_count(instant->instants).text, TEXT_SAFE(instant->name));
	}
	print_rest(report, report->stats.instants.len);
}

void report_print_text(const struct report *report)
{
	print_summary(report);
	if (report->stats.spans.len) {
		print_spans(report, &report->stats.spans, "span");
		print_slowest(report);
	}
	if (report->stats.kernel_spans.len)
		print_spans(report, &report->stats.kernel_spans, "process or interrupt");
	if (report->stats.counters.len)
		print_counters(report);
	if (report->stats.instants.len)
		print_instants(report);
}
