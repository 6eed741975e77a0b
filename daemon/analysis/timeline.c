#include "analysis/timeline.h"

struct collector {
	struct sink sink;
	struct lexicon names; /* the wanted ones come first, so a number is also a position */
	struct timeline *timelines;
	size_t count;
	int64_t start_ns, column_ns;
};

static int on_event(struct sink *sink, const struct event *event)
{
	struct collector *collector = CONTAINER_OF(sink, struct collector, sink);

	if (event->kind != EVENT_END || stats_is_kernel_span(event))
		return 0;

	uint32_t number = lexicon_add_site(&collector->names, event->site);
	if (number == LEXICON_OTHER || number > collector->count)
		return 0;

	int64_t at = (event->ts_ns - collector->start_ns) / collector->column_ns;
	struct timeline_column *column = &collector->timelines[number - 1].columns[at];
	column->count++;
	column->total_ns = durations_sum(column->total_ns, event->dur_ns);
	column->max_ns = MAX(column->max_ns, event->dur_ns);
	return 0;
}

int timeline_collect(struct timeline *timelines, size_t count, const struct stats *stats,
		     const struct filter *filter)
{
	const struct replay *replay = &stats->replay;
	struct collector collector = {
		.sink.event = on_event,
		.timelines = timelines,
		.count = count,
		.start_ns = replay->start_ns,
		.column_ns = (replay->end_ns - replay->start_ns) / TIMELINE_COLUMNS + 1,
	};

	for (size_t i = 0; i < count; i++)
		lexicon_add(&collector.names, stats->spans.items[i]->name);

	int r = replay_run(replay->trace, filter, &collector.sink, NULL, NULL);
	lexicon_free(&collector.names);
	return r;
}
