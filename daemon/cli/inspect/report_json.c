/* report_json.c - `weft report --json`, which is also what the HTML page draws. */
#include <math.h>

#include "base/json.h"
#include "cli/inspect/report.h"
#include "format/chrome/print.h"

#define ADD_INT(row, before, value) (CHROME_ADD(row, before), chrome_add_int(row, value))

static void add_histogram(struct buf *row, const struct durations *durations)
{
	unsigned first = durations_octave(durations->min_ns);
	uint64_t counts[DURATIONS_OCTAVES];

	durations_histogram(durations, counts);
	CHROME_ADD(row, ",\"histogram\":[");
	for (unsigned i = first; i <= durations_octave(durations->max_ns); i++) {
		if (!counts[i])
			continue;
		buf_add(row, ",", i > first);
		ADD_INT(row, "{\"from_ns\":", i ? INT64_C(1) << i : 0);
		ADD_INT(row, ",\"count\":", counts[i]);
		CHROME_ADD(row, "}");
	}
	CHROME_ADD(row, "]");
}

/* As text: with many names, building each row as a tree would outlast the replay. */
static void add_span(struct buf *row, const struct name_stats *span)
{
	const struct durations *durations = &span->durations;
	struct str exact = durations->bucketed ? STR(",\"exact\":false") : STR(",\"exact\":true");

	CHROME_ADD(row, "{\"name\":");
	chrome_add_string(row, span->name);
	ADD_INT(row, ",\"count\":", durations->count);
	ADD_INT(row, ",\"total_ns\":", durations->total_ns);
	ADD_INT(row, ",\"self_ns\":", span->self_ns);
	ADD_INT(row, ",\"recursive_ns\":", span->recursive_ns);
	ADD_INT(row, ",\"min_ns\":", durations->min_ns);
	ADD_INT(row, ",\"p50_ns\":", durations_percentile(durations, 50));
	ADD_INT(row, ",\"p90_ns\":", durations_percentile(durations, 90));
	ADD_INT(row, ",\"p99_ns\":", durations_percentile(durations, 99));
	ADD_INT(row, ",\"max_ns\":", durations->max_ns);
	buf_add(row, exact.text, exact.len);
	ADD_INT(row, ",\"unfinished\":", span->cut_short);
	ADD_INT(row, ",\"async\":", span->async);
	add_histogram(row, durations);
	CHROME_ADD(row, "}");
}

static void add_value(cJSON *row, const char *key, long double value)
{
	if (fabsl(value) <= INT64_MAX && value == truncl(value))
		json_add_int(row, key, (int64_t)value);
	else
		cJSON_AddNumberToObject(row, key, (double)value);
}

static cJSON *counter_row(const struct counter_stats *counter)
{
	const struct track *track = counter->track;
	cJSON *row = cJSON_CreateObject();

	json_add_str(row, "name", track->name);
	json_add_str(row, "unit", track->unit);
	answer_add_place(row, track->parent ? track->parent
					    : &(struct track){ .kind = TRACK_PROCESS,
							       .process = track->process });
	json_add_int(row, "count", counter->count);
	add_value(row, "min", counter->min);
	add_value(row, "mean", counter->sum / counter->count);
	add_value(row, "max", counter->max);
	add_value(row, "last", counter->last);
	return row;
}

static cJSON *instant_row(const struct name_stats *instant)
{
	cJSON *row = cJSON_CreateObject();

	json_add_str(row, "name", instant->name);
	json_add_int(row, "count", instant->instants);
	return row;
}

static void add_summary(const struct stats *stats, struct answer_json *json)
{
	static const char *const keys[] = { "events", "repairs", "processes", "notes" };
	const struct replay *replay = &stats->replay;
	cJSON *summary = replay_summary(replay), *totals = cJSON_CreateObject();

	json_add_int(totals, "from_ns", replay->from_ns - replay->origin_ns);
	json_add_int(totals, "duration_ns", stats_window_ns(stats));
	json_add_int(totals, "events", replay->events);
	json_add_int(totals, "spans", stats->span_count);
	json_add_int(totals, "span_names", stats->spans.len);
	json_add_int(totals, "kernel_span_names", stats->kernel_spans.len);
	json_add_int(totals, "counters", stats->counters.len);
	json_add_int(totals, "instant_names", stats->instants.len);
	json_add_int(totals, "samples", stats->samples);
	json_add_int(totals, "processes", replay->processes);
	json_add_int(totals, "threads", replay->threads);
	answer_json_member(json, "totals", totals);
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		answer_json_member(json, keys[i], cJSON_DetachItemFromObject(summary, keys[i]));
	cJSON_Delete(summary);
}

/* In order of their totals, the names lie anywhere in memory. */
static void prefetch_after(const struct name_list *spans, size_t i)
{
	const struct name_stats *near = spans->items[MIN(i + 1, spans->len - 1)];
	const struct name_stats *far = spans->items[MIN(i + 2, spans->len - 1)];

	__builtin_prefetch(far);
	__builtin_prefetch(&far->instants);
	__builtin_prefetch(near->name.text);
	durations_prefetch(&near->durations);
}

static void add_spans(struct answer_json *json, const char *key, const struct name_list *spans,
		      size_t rows)
{
	struct buf row = { 0 };

	answer_json_list(json, key);
	for (size_t i = 0; i < MIN(spans->len, rows); i++) {
		prefetch_after(spans, i);
		row.len = 0;
		add_span(&row, spans->items[i]);
		answer_json_text_row(json, buf_text(&row));
	}
	buf_free(&row);
}

void report_add_json(const struct report *report, struct answer_json *json)
{
	const struct stats *stats = &report->stats;

	add_summary(stats, json);
	answer_json_list(json, "caveats");
	for (size_t i = 0; i < report->caveats.len; i++)
		answer_json_row(json, cJSON_CreateString(report->caveats.items[i]));
	add_spans(json, "spans", &stats->spans, report->rows);
	add_spans(json, "kernel_spans", &stats->kernel_spans, report->rows);
	answer_json_list(json, "slowest");
	for (size_t i = 0; i < stats->slowest.spans.len; i++)
		answer_json_row(
			json, answer_instance(&stats->slowest.spans.items[i].span, &stats->replay));
	answer_json_list(json, "counters");
	for (size_t i = 0; i < MIN(stats->counters.len, report->rows); i++)
		answer_json_row(json, counter_row(stats->counters.items[i]));
	answer_json_list(json, "instants");
	for (size_t i = 0; i < MIN(stats->instants.len, report->rows); i++)
		answer_json_row(json, instant_row(stats->instants.items[i]));
}
