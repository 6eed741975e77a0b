#include "cli/common/fit.h"

#include <errno.h>

#define SAMPLES_MAX 16384
#define AIM 0.98	 /* of the size allowed */
#define GOOD_ENOUGH 0.94 /* likewise */
#define GUESSES_MAX 4	 /* after this many trials, the range is halved instead */

/* Passes events on to a format's sink, and keeps the time of every `stride`th. */
struct trial {
	struct sink sink;
	struct sink *inner;
	struct replay result;
	ARRAY(int64_t) times;
	uint64_t events, stride, bytes;
};

static int trial_start(struct sink *sink, const struct replay *replay)
{
	struct sink *inner = CONTAINER_OF(sink, struct trial, sink)->inner;

	return inner->start ? inner->start(inner, replay) : 0;
}

static int trial_event(struct sink *sink, const struct event *event)
{
	struct trial *trial = CONTAINER_OF(sink, struct trial, sink);

	if (trial->times.len == SAMPLES_MAX) {
		trial->times.len /= 2;
		trial->stride *= 2;
		for (size_t i = 0; i < trial->times.len; i++)
			trial->times.items[i] = trial->times.items[2 * i];
	}
	if (!(trial->events++ & (trial->stride - 1)))
		ARRAY_PUSH(trial->times, event->ts_ns);
	return trial->inner->event(trial->inner, event);
}

static int trial_finish(struct sink *sink, const struct replay *replay)
{
	struct sink *inner = CONTAINER_OF(sink, struct trial, sink)->inner;

	return inner->finish ? inner->finish(inner, replay) : 0;
}

static int trial_run(struct trial *trial, struct fit *fit, const struct filter *filter)
{
	*trial = (struct trial){ .stride = 1 };

	int r = writer_open(&fit->trial, "/dev/null", fit->gzip);
	if (r < 0)
		return r;

	struct writer *writer = fit->trial;
	trial->inner = fit->format->new_sink(writer);
	trial->sink = (struct sink){
		.needs_ends = trial->inner->needs_ends,
		.needs_flows = trial->inner->needs_flows,
		.start = trial_start,
		.event = trial_event,
		.finish = trial_finish,
	};
	r = replay_run(fit->trace, filter, &trial->sink, fit->progress, &trial->result);
	trial->inner->free(trial->inner);
	if (r >= 0)
		r = writer_commit(writer, &trial->bytes);
	fit->trial = NULL;
	writer_free(writer);
	return r;
}

struct origin {
	struct sink sink;
	int64_t start_ns;
};

static int origin_start(struct sink *sink, const struct replay *replay)
{
	CONTAINER_OF(sink, struct origin, sink)->start_ns = replay->start_ns;
	return -ECANCELED;
}

/* The time that a filter's `from_ns` counts from. */
static int64_t find_origin(struct trace *trace)
{
	struct origin origin = { .sink.start = origin_start };

	replay_run(trace, NULL, &origin.sink, NULL, NULL);
	return origin.start_ns;
}

/* The answer lies between a start that gave too large a file and one that fitted. */
struct search {
	struct trial large;
	int64_t large_ns, fitting_ns;
	uint64_t fitting_bytes;
	unsigned trials;
};

/* Guesses by events, not by time, since traces come in bursts. Returns false if no start is left.
 */
static bool next_start(const struct search *search, uint64_t max_bytes, int64_t *start_ns)
{
	const int64_t *times = search->large.times.items;
	size_t first = 0;
	size_t end = search->large.times.len;

	while (first < end && times[first] <= search->large_ns)
		first++;
	while (first < end && times[end - 1] >= search->fitting_ns)
		end--;
	if (first == end)
		return false;

	double share = ((double)search->large.bytes - AIM * (double)max_bytes) /
		       (double)(search->large.bytes - search->fitting_bytes);
	if (search->trials >= GUESSES_MAX)
		share = 0.5;
	*start_ns = times[MIN(first + (size_t)(share * (double)(end - first)), end - 1)];
	return true;
}

static int search_start(struct search *search, struct fit *fit, struct filter *filter)
{
	int64_t origin_ns = find_origin(fit->trace);
	struct filter narrowed = *filter;
	int64_t start_ns;

	search->large_ns = origin_ns + filter->from_ns;
	search->fitting_ns = TIME_NEVER;
	while ((double)search->fitting_bytes < GOOD_ENOUGH * (double)fit->max_bytes &&
	       next_start(search, fit->max_bytes, &start_ns)) {
		struct trial trial;

		narrowed.from_ns = start_ns - origin_ns;
		search->trials++;

		int r = trial_run(&trial, fit, &narrowed);
		if (r >= 0 && trial.bytes > fit->max_bytes) {
			free(search->large.times.items);
			search->large = trial;
			search->large_ns = start_ns;
			continue;
		}
		free(trial.times.items);
		if (r < 0)
			return r;
		search->fitting_ns = start_ns;
		search->fitting_bytes = trial.bytes;
		*filter = narrowed;
	}
	fit->least_bytes = search->large.bytes;
	return search->fitting_ns == TIME_NEVER ? -E2BIG : 0;
}

int fit_narrow(struct fit *fit, struct filter *filter)
{
	struct search search = { 0 };
	int r = trial_run(&search.large, fit, filter);

	fit->events_before = search.large.result.events;
	if (r >= 0 && search.large.bytes > fit->max_bytes)
		r = search_start(&search, fit, filter);
	free(search.large.times.items);
	return r;
}
