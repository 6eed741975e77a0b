#include "analysis/instances.h"

#include "analysis/stats.h"
#include "base/map.h"

struct picker {
	struct sink sink;
	struct instances *out;
	struct str name;
	size_t rank;
	ARRAY(struct instance) slowest, sample;
	bool takes_kernel, saw_kernel;
	int64_t floor_ns; /* `rank` spans are known to be at least this long */
};

static int slowest_first(const void *left, const void *right)
{
	const struct instance *a = left, *b = right;
	int order = durations_compare(a->dur_ns, b->dur_ns);

	return order ? order : durations_compare(b->start_ns, a->start_ns);
}

static void keep_slowest(struct picker *picker)
{
	qsort(picker->slowest.items, picker->slowest.len, sizeof(struct instance), slowest_first);
	picker->slowest.len = picker->rank;
	picker->floor_ns = picker->slowest.items[picker->rank - 1].dur_ns;
}

static void add_instance(struct picker *picker, struct instance instance)
{
	uint64_t count = ++picker->out->count;

	if (instance.dur_ns > picker->floor_ns)
		ARRAY_PUSH(picker->slowest, instance);
	if (picker->slowest.len == 2 * picker->rank)
		keep_slowest(picker);

	uint64_t slot = count <= INSTANCES_SAMPLE ? count - 1 : map_mix(count) % count;
	if (slot < INSTANCES_SAMPLE)
		*ARRAY_AT(picker->sample, slot) = instance;
}

/* Of those with the median duration, the earliest: the next replay can stop soonest. */
static struct instance median_of(const struct picker *picker)
{
	const struct instance *sample = picker->sample.items;
	size_t len = picker->sample.len;
	int64_t *values = mem_resize(NULL, len * sizeof(*values));
	struct instance median = { .start_ns = TIME_NEVER };

	for (size_t i = 0; i < len; i++)
		values[i] = sample[i].dur_ns;

	int64_t dur_ns = durations_select(values, len, (len + 1) / 2);

	for (size_t i = 0; i < len; i++)
		if (sample[i].dur_ns == dur_ns && sample[i].start_ns < median.start_ns)
			median = sample[i];
	free(values);
	return median;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct picker *picker = CONTAINER_OF(sink, struct picker, sink);

	if (event->kind != EVENT_END || !lexicon_is_called(event->site, picker->name))
		return 0;
	if (!picker->takes_kernel && stats_is_kernel_span(event))
		picker->saw_kernel = true;
	else
		add_instance(picker, (struct instance){ event->track, event->ts_ns - event->dur_ns,
							event->dur_ns });
	return 0;
}

int instances_pick(struct instances *out, struct trace *trace, const struct filter *filter,
		   struct str name, size_t rank)
{
	struct picker picker = { { .event = on_event }, out, name, rank, .floor_ns = -1 };
	struct replay replay = { 0 };

	*out = (struct instances){ 0 };

	int r = replay_run(trace, filter, &picker.sink, NULL, &replay);
	if (r >= 0 && !out->count && picker.saw_kernel) {
		picker.takes_kernel = true;
		r = replay_run(trace, filter, &picker.sink, NULL, NULL);
	}
	out->lost = replay.counts.lost;
	if (picker.slowest.len && out->count >= rank) {
		keep_slowest(&picker);
		out->ranked = picker.slowest.items[rank - 1];
	}
	if (picker.sample.len)
		out->median = median_of(&picker);
	free(picker.slowest.items);
	free(picker.sample.items);
	return r;
}
