#include "analysis/plots.h"

struct collector {
	struct sink sink;
	struct plots *plots;
	struct stats *stats;
	ARRAY(uint32_t) places; /* by name: its timeline's position plus 1, or 0 */
	int64_t column_ns;
};

static void add_to_timeline(struct collector *collector, const struct event *end)
{
	uint32_t name = lexicon_add_site(&collector->stats->names, end->site);
	uint32_t place = name < collector->places.len ? collector->places.items[name] : 0;

	if (!place)
		return;

	int64_t at = (end->ts_ns - collector->stats->replay.from_ns) / collector->column_ns;
	struct timeline_column *column = &collector->plots->timelines.items[place - 1].columns[at];

	column->count++;
	column->total_ns = durations_sum(column->total_ns, end->dur_ns);
	column->max_ns = MAX(column->max_ns, end->dur_ns);
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
	struct flame *flame = &collector->plots->flame;

	if (event->kind == EVENT_BEGIN && !stats_is_kernel_span(event)) {
		flame_begin(flame, event);
	} else if (event->kind == EVENT_END && !stats_is_kernel_span(event)) {
		flame_end(flame, event, stats_seen_ns(collector->stats, event));
		add_to_timeline(collector, event);
	} else if (event->kind == EVENT_SAMPLE) {
		flame_sample(flame, event);
	}
	return 0;
}

int plots_collect(struct plots *plots, size_t timelines, struct stats *stats,
		  const struct filter *filter)
{
	struct collector collector = {
		.sink.event = on_event,
		.plots = plots,
		.stats = stats,
		.column_ns = stats_window_ns(stats) / TIMELINE_COLUMNS + 1,
	};

	*plots = (struct plots){ 0 };
	flame_init(&plots->flame, &stats->names);
	plots->timelines.len = MIN(timelines, stats->spans.len);
	ARRAY_RESERVE(plots->timelines, plots->timelines.len);
	for (size_t i = 0; i < plots->timelines.len; i++) {
		uint32_t name = lexicon_find(&stats->names, stats->spans.items[i]->name);

		*ARRAY_AT(collector.places, name) = i + 1;
	}

	int r = replay_run(stats->replay.trace, filter, &collector.sink, NULL, NULL);

	free(collector.places.items);
	return r;
}

void plots_free(struct plots *plots)
{
	flame_free(&plots->flame);
	free(plots->timelines.items);
}
