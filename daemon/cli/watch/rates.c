#include "cli/watch/rates.h"

#include <math.h>

#include "analysis/stats.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/common/answer.h"
#include "cli/watch/sample.h"

#define CHUNKS_MAX 32
#define WORK_SHARE 8 /* samples shrink if they take more than one part in this many of the time */
#define BUSY_SHARE 4 /* a thread floods if it has one part in this many of the busiest's events */

struct track_rate {
	uint64_t events;
	bool reaches_back; /* it has an event from before the interval, so none in it is missing */
	int64_t first_ns, last_ns;
	ARRAY(int64_t) inner_ns; /* by depth: the time in the children of the span open there */
};

struct process_rate {
	bool is_cut;
	uint64_t earlier, busiest, quiet;
	double weight;
};

struct name_rate {
	struct durations durations;
	double count, self_ns;
	uint64_t open;
	bool is_sampled;
};

struct interval {
	struct sink survey, measure;
	struct sample sample;
	int64_t from_ns;
	bool is_sampled;
	ARRAY(struct track_rate) tracks;
	ARRAY(struct process_rate) processes;
	struct lexicon names;
	ARRAY(struct name_rate) by_name;
	int64_t budget;
};

static const struct track *writer_of(const struct event *event)
{
	return event->track->kind == TRACK_ASYNC && event->other ? event->other : event->track;
}

static bool is_whole(const struct event *end)
{
	return !(end->flags & (EVENT_UNFINISHED | EVENT_TRUNCATED));
}

/* Weighing. */

static int on_surveyed(struct sink *sink, const struct event *event)
{
	struct interval *interval = CONTAINER_OF(sink, struct interval, survey);
	const struct track *writer = writer_of(event);
	struct track_rate *track = ARRAY_AT(interval->tracks, writer->index);

	if (!writer->process || !is_whole(event))
		return 0;
	if (event->ts_ns <= interval->from_ns) {
		interval->processes.items[writer->process->index].earlier++;
		track->reaches_back |= event->kind != EVENT_BEGIN;
	} else if (event->kind != EVENT_COUNTER) {
		track->events++;
		track->last_ns = event->ts_ns;
		if (!track->first_ns && event->kind != EVENT_BEGIN)
			track->first_ns =
				event->ts_ns - (event->kind == EVENT_END ? event->dur_ns : 0);
	}
	return 0;
}

static bool is_flooding(const struct interval *interval, const struct track *track)
{
	const struct process_rate *process =
		track->process ? &interval->processes.items[track->process->index] : NULL;
	const struct track_rate *rate = &interval->tracks.items[track->index];

	return process && process->is_cut && !rate->reaches_back && rate->events &&
	       rate->events * BUSY_SHARE >= process->busiest;
}

static uint64_t emitted_by(const struct process *process)
{
	return process->counts.kept + process->counts.overwritten + process->counts.lost;
}

static void weigh(struct interval *interval, const struct rates *rates)
{
	const struct trace *trace = interval->sample.trace;

	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < trace->tracks.len; i++) {
			const struct track *track = trace->tracks.items[i];
			const struct track_rate *rate = ARRAY_AT(interval->tracks, i);
			struct process_rate *process =
				track->process ? &interval->processes.items[track->process->index]
					       : NULL;

			if (process && !pass && !rate->reaches_back)
				process->busiest = MAX(process->busiest, rate->events);
			else if (process && pass && !is_flooding(interval, track))
				process->quiet += rate->events;
		}
	}
	for (size_t i = 0; i < trace->processes.len; i++) {
		const struct process *process = trace->processes.items[i];
		struct process_rate *rate = &interval->processes.items[i];
		const uint64_t *before = map_get(&rates->emitted, process->real_pid, 0);
		double emitted = (double)emitted_by(process) - (before ? (double)*before : 0);
		double seen = (double)process->counts.kept - (double)rate->earlier -
			      (double)process->shortfall.omitted;

		rate->weight = MAX(1, (emitted - (double)rate->quiet) /
					      MAX(1, seen - (double)rate->quiet));
	}
}

/* Measuring. */

/* The part of a span's time, from `from_ns` on, that it spent in none of its children. */
static int64_t take_self_ns(struct interval *interval, const struct event *end, int64_t from_ns)
{
	struct track_rate *track = ARRAY_AT(interval->tracks, end->track->index);
	int64_t *inner_ns = ARRAY_AT(track->inner_ns, end->depth);
	int64_t dur_ns = MAX(0, MIN(end->dur_ns, end->ts_ns - from_ns)),
		self_ns = dur_ns - *inner_ns;

	*inner_ns = 0;
	if (end->depth)
		inner_ns[-1] += dur_ns;
	return MAX(self_ns, 0);
}

static int on_measured(struct sink *sink, const struct event *event)
{
	struct interval *interval = CONTAINER_OF(sink, struct interval, measure);

	if (event->kind != EVENT_END || event->ts_ns <= interval->from_ns)
		return 0;

	const struct track *writer = writer_of(event);
	struct track_rate track = *ARRAY_AT(interval->tracks, writer->index);
	uint32_t number = lexicon_add_site(&interval->names, event->site);
	struct name_rate *name = ARRAY_AT(interval->by_name, number);
	double weight = 1, stretch = 1;
	int64_t from_ns = interval->from_ns;

	if (is_flooding(interval, writer)) {
		weight = interval->processes.items[writer->process->index].weight;
		from_ns = MAX(from_ns, track.first_ns);
		stretch = MIN(weight, (double)(interval->sample.now_ns - interval->from_ns) /
					      (double)MAX(1, track.last_ns - from_ns));
		name->is_sampled = true;
	}
	name->self_ns +=
		(double)take_self_ns(interval, event, from_ns) * (is_whole(event) ? stretch : 1);
	if (is_whole(event)) {
		name->count += weight;
		durations_add(&name->durations, event->dur_ns, &interval->budget);
	} else if (writer->process && writer->process->end_ns == TIME_NEVER &&
		   event->ts_ns >= writer->input->end_ns) {
		name->open++;
	}
	return 0;
}

static void add_rows(struct interval *interval, cJSON *frame)
{
	int64_t length_ns = MAX(1, interval->sample.now_ns - interval->from_ns);
	cJSON *rows = cJSON_CreateArray();

	for (size_t i = 0; i < interval->by_name.len; i++) {
		struct name_rate *name = &interval->by_name.items[i];

		if (!name->durations.count && !name->open)
			continue;

		cJSON *row = json_add_row(rows);
		json_add_str(row, "name", lexicon_text(&interval->names, i));
		json_add_int(row, "count", llround(name->count));
		cJSON_AddNumberToObject(row, "per_second",
					round(name->count * 1e11 / (double)length_ns) / 100);
		if (name->durations.count) {
			json_add_int(row, "p50_ns", durations_percentile(&name->durations, 50));
			json_add_int(row, "p99_ns", durations_percentile(&name->durations, 99));
			json_add_int(row, "max_ns", name->durations.max_ns);
		}
		json_add_int(row, "self_ns", llround(MIN(name->self_ns, 0x1p62)));
		json_add_int(row, "open", (int64_t)name->open);
		cJSON_AddBoolToObject(row, "sampled", name->is_sampled);
	}
	json_add_int(frame, "interval_ns", length_ns);
	cJSON_AddBoolToObject(frame, "sampled", interval->is_sampled);
	cJSON_AddItemToObject(frame, "spans", rows);
}

static int measure(struct interval *interval, const struct rates *rates,
		   const struct filter *filter, cJSON *frame)
{
	struct trace *trace = interval->sample.trace;
	int r = interval->is_sampled ? replay_run(trace, NULL, &interval->survey, NULL, NULL) : 0;

	weigh(interval, rates);
	if (r == 0)
		r = replay_run(trace, filter, &interval->measure, NULL, NULL);
	if (r == 0)
		add_rows(interval, frame);
	return answer_status(r);
}

static int interval_take(struct interval *interval, const struct rates *rates)
{
	*interval = (struct interval){ .survey.event = on_surveyed,
				       .measure.event = on_measured,
				       .from_ns = rates->until_ns,
				       .budget = DURATIONS_BUDGET };

	int status = sample_take(&interval->sample, interval->from_ns, rates->chunks);
	const struct trace *trace = interval->sample.trace;
	for (size_t i = 0; i < trace->processes.len; i++)
		interval->is_sampled |= ARRAY_AT(interval->processes, i)->is_cut =
			trace->processes.items[i]->shortfall.horizon_ns > interval->from_ns;
	return status;
}

/* The next interval starts where this one ends. */
static void interval_end(struct interval *interval, struct rates *rates)
{
	const struct trace *trace = interval->sample.trace;

	rates_free(rates);
	rates->until_ns = interval->sample.now_ns;
	for (size_t i = 0; i < trace->processes.len; i++) {
		const struct process *process = trace->processes.items[i];
		uint64_t emitted = emitted_by(process);

		free(map_remove(&rates->emitted, process->real_pid, 0));
		map_put(&rates->emitted, process->real_pid, 0, mem_copy(&emitted, sizeof(emitted)));
	}
	for (size_t i = 0; i < interval->tracks.len; i++)
		free(interval->tracks.items[i].inner_ns.items);
	for (size_t i = 0; i < interval->by_name.len; i++)
		durations_free(&interval->by_name.items[i].durations);
	free(interval->tracks.items);
	free(interval->processes.items);
	free(interval->by_name.items);
	lexicon_free(&interval->names);
	sample_free(&interval->sample);
}

int rates_measure(struct rates *rates, int64_t interval_ns, const struct filter *filter,
		  cJSON *frame)
{
	struct interval interval;
	bool is_first = !rates->until_ns;

	if (is_first)
		*rates = (struct rates){ MAX(1, units_now_ns(CLOCK_BOOTTIME) - interval_ns),
					 .chunks = CHUNKS_MAX };

	int status = interval_take(&interval, rates);
	if (!status && is_first && interval.is_sampled) {
		interval_end(&interval, rates);
		nanosleep(&(struct timespec){ interval_ns / NS_PER_S, interval_ns % NS_PER_S },
			  NULL);
		status = interval_take(&interval, rates);
	}

	int64_t start_ns = units_now_ns(CLOCK_PROCESS_CPUTIME_ID);
	if (!status)
		status = measure(&interval, rates, filter, frame);
	interval_end(&interval, rates);

	int64_t work_ns = (units_now_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) * WORK_SHARE;
	if (work_ns > interval_ns)
		rates->chunks = MAX(1, rates->chunks / 2);
	else if (work_ns < interval_ns / 4)
		rates->chunks = MIN(CHUNKS_MAX, rates->chunks * 2);
	return status;
}

void rates_free(struct rates *rates)
{
	map_for_each (entry, &rates->emitted)
		free(entry->value);
	map_free(&rates->emitted);
}
