#include "analysis/stats.h"

enum {
	ARG_TEXT_MAX = 1024,
	ARGS_MAX = 4096
};

struct stats_frame {
	struct name_stats *name;
	int64_t inner_ns; /* the time in its children */
	uint64_t names;	  /* a bit for its name and for each around it, to spare most searches */
	bool is_recursive;
};

struct stats_track {
	ARRAY(struct stats_frame) open; /* by depth */
	struct counter_stats *counter;
};

void stats_keep_instance(struct span_instance *instance, const struct event *end)
{
	struct str args = end->args;
	struct arg arg;

	instance->track = end->track;
	instance->start_ns = end->ts_ns - end->dur_ns;
	instance->dur_ns = end->dur_ns;
	instance->cut_short = end->flags & (EVENT_UNFINISHED | EVENT_TRUNCATED);
	instance->args.len = 0;
	while (instance->args.len < ARGS_MAX && args_next(&args, &arg)) {
		if (arg.text.len > ARG_TEXT_MAX) {
			arg.text.len = ARG_TEXT_MAX;
			arg.type = ARG_TEXT; /* JSON that is cut is no longer JSON */
		}
		args_add(&instance->args, &arg);
	}
}

static struct name_stats *stats_of(struct stats *stats, struct name_list *table, uint32_t number)
{
	struct name_stats **slot = ARRAY_AT(*table, number);

	if (UNLIKELY(!*slot)) {
		*slot = MEM_NEW(struct name_stats);
		(*slot)->name = lexicon_text(&stats->names, number);
	}
	return *slot;
}

static bool outlasts(const struct event *end, const struct span_instance *instance)
{
	return !instance->track || end->dur_ns > instance->dur_ns;
}

static void keep_among_slowest(struct name_stats *name, const struct event *end)
{
	size_t i = STATS_SLOWEST - 1;
	struct span_instance spare = name->slowest[i];

	for (; i && outlasts(end, &name->slowest[i - 1]); i--)
		name->slowest[i] = name->slowest[i - 1];
	stats_keep_instance(&spare, end);
	name->slowest[i] = spare;
}

static void begin_span(struct stats *stats, const struct event *begin)
{
	struct stats_track *track = ARRAY_AT(stats->tracks, begin->track->index);
	struct stats_frame *frame = ARRAY_AT(track->open, begin->depth);
	uint32_t number = lexicon_add_site(&stats->names, begin->site);
	uint64_t bit = UINT64_C(1) << number % 64, around = begin->depth ? frame[-1].names : 0;
	struct name_list *table =
		stats_is_kernel_span(begin) ? &stats->kernel_by_name : &stats->by_name;

	*frame = (struct stats_frame){ stats_of(stats, table, number), .names = around | bit };
	for (size_t i = around & bit ? begin->depth : 0; i-- && !frame->is_recursive;)
		frame->is_recursive = track->open.items[i].name == frame->name;
}

static void end_span(struct stats *stats, const struct event *end)
{
	struct stats_frame *frame = &stats->tracks.items[end->track->index].open.items[end->depth];
	struct name_stats *name = frame->name;

	name->self_ns = durations_sum(name->self_ns, end->dur_ns - frame->inner_ns);
	if (end->depth)
		frame[-1].inner_ns += end->dur_ns;
	if (frame->is_recursive)
		name->recursive_ns = durations_sum(name->recursive_ns, end->dur_ns);
	name->async += end->track->kind == TRACK_ASYNC && !stats_is_kernel_span(end);
	durations_add(&name->durations, end->dur_ns, &stats->budget);
	name->cut_short += !!(end->flags & (EVENT_UNFINISHED | EVENT_TRUNCATED));
	if (UNLIKELY(outlasts(end, &name->slowest[STATS_SLOWEST - 1])))
		keep_among_slowest(name, end);
}

static void add_instant(struct stats *stats, const struct event *event)
{
	stats_of(stats, &stats->by_name, lexicon_add_site(&stats->names, event->site))->instants++;
}

static void add_counter(struct stats *stats, const struct event *event)
{
	struct stats_track *track = ARRAY_AT(stats->tracks, event->track->index);
	long double value = event->flags & EVENT_REAL ? (long double)event->real : event->integer;

	if (!track->counter) {
		track->counter = MEM_NEW(struct counter_stats);
		*track->counter =
			(struct counter_stats){ event->track, .min = value, .max = value };
		ARRAY_PUSH(stats->counters, track->counter);
	}

	struct counter_stats *counter = track->counter;
	counter->count++;
	counter->min = MIN(counter->min, value);
	counter->max = MAX(counter->max, value);
	counter->last = value;
	counter->sum += value;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct stats *stats = CONTAINER_OF(sink, struct stats, sink);

	if (event->kind == EVENT_BEGIN)
		begin_span(stats, event);
	else if (event->kind == EVENT_END)
		end_span(stats, event);
	else if (event->kind == EVENT_INSTANT)
		add_instant(stats, event);
	else if (event->kind == EVENT_COUNTER)
		add_counter(stats, event);
	else if (event->kind == EVENT_SAMPLE)
		stats->samples++;
	return 0;
}

static int by_total(const void *left, const void *right)
{
	const struct name_stats *a = *(struct name_stats *const *)left;
	const struct name_stats *b = *(struct name_stats *const *)right;
	int order = durations_compare(a->durations.total_ns, b->durations.total_ns);

	return order ? order : lexicon_compare(a->name, b->name);
}

static int by_instants(const void *left, const void *right)
{
	const struct name_stats *a = *(struct name_stats *const *)left;
	const struct name_stats *b = *(struct name_stats *const *)right;

	if (a->instants != b->instants)
		return a->instants > b->instants ? -1 : 1;
	return lexicon_compare(a->name, b->name);
}

static void sort_names(struct name_list *list, int (*order)(const void *, const void *))
{
	if (list->len)
		qsort(list->items, list->len, sizeof(void *), order);
}

/* Returns the number of spans. */
static uint64_t list_spans(struct name_list *list, const struct name_list *table)
{
	uint64_t count = 0;

	for (size_t i = 0; i < table->len; i++) {
		struct name_stats *name = table->items[i];

		if (name && name->durations.count) {
			ARRAY_PUSH(*list, name);
			count += name->durations.count;
		}
	}
	sort_names(list, by_total);
	return count;
}

static void list_names(struct stats *stats)
{
	stats->span_count = list_spans(&stats->spans, &stats->by_name);
	list_spans(&stats->kernel_spans, &stats->kernel_by_name);
	for (size_t i = 0; i < stats->by_name.len; i++) {
		struct name_stats *name = stats->by_name.items[i];

		if (name && name->instants)
			ARRAY_PUSH(stats->instants, name);
	}
	sort_names(&stats->instants, by_instants);
}

int stats_collect(struct stats *stats, struct trace *trace, const struct filter *filter)
{
	*stats = (struct stats){ .sink.event = on_event, .budget = DURATIONS_BUDGET };

	int r = replay_run(trace, filter, &stats->sink, NULL, &stats->replay);
	list_names(stats);
	return r;
}

struct name_stats *stats_find_span(const struct stats *stats, struct str name)
{
	uint32_t number = lexicon_find(&stats->names, name);
	struct name_stats *found =
		number && number < stats->by_name.len ? stats->by_name.items[number] : NULL;

	return found && found->durations.count ? found : NULL;
}

static void free_name(struct name_stats *name)
{
	if (!name)
		return;
	durations_free(&name->durations);
	for (size_t i = 0; i < STATS_SLOWEST; i++)
		buf_free(&name->slowest[i].args);
	free(name);
}

static void free_table(struct name_list *table)
{
	for (size_t i = 0; i < table->len; i++)
		free_name(table->items[i]);
	free(table->items);
}

void stats_free(struct stats *stats)
{
	free_table(&stats->by_name);
	free_table(&stats->kernel_by_name);
	for (size_t i = 0; i < stats->tracks.len; i++) {
		free(stats->tracks.items[i].open.items);
		free(stats->tracks.items[i].counter);
	}
	free(stats->spans.items);
	free(stats->instants.items);
	free(stats->counters.items);
	free(stats->kernel_spans.items);
	free(stats->tracks.items);
	lexicon_free(&stats->names);
	*stats = (struct stats){ 0 };
}
