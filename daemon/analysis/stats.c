#include "analysis/stats.h"

enum {
	NAME_GROUPS = 64,
	BATCH = 128
};

struct stats_frame {
	int64_t inner_ns; /* the time in its children, within the window */
	uint32_t name;
	uint8_t outer; /* the next open span of its name's group: its depth, or 0 */
	bool is_kernel, is_recursive;
};

_Static_assert(EVENT_DEPTH_MAX <= UINT8_MAX, "a depth fits in a byte");

/* The open spans of a track, but for the outermost. */
struct stats_nest {
	ARRAY(struct stats_frame) open; /* by depth - 1 */
	/* For each group of names, as `outer`: a search for recursion looks at few spans. */
	uint8_t innermost[NAME_GROUPS];
};

/* Small, since each open async span has a track, and most of those never nest. */
struct stats_track {
	struct stats_frame root;
	struct stats_nest *nest;
	struct counter_stats *counter;
};

/* A span that has ended, and is not yet counted. */
struct stats_ended {
	int64_t dur_ns, self_ns;
	uint32_t name;
	bool is_kernel;
};

static inline struct name_stats *stats_of(struct stats *stats, uint32_t name, bool is_kernel)
{
	struct name_table *table = is_kernel ? &stats->kernel_by_name : &stats->by_name;

	return ARRAY_AT(*table, name);
}

/* With many names, each span misses the cache twice. In a batch, those waits overlap. */
static void count_ended(struct stats *stats)
{
	const struct stats_ended *ended = stats->ended.items;

	for (size_t i = 0; i < stats->ended.len; i++)
		durations_prefetch(&stats_of(stats, ended[i].name, ended[i].is_kernel)->durations);
	for (size_t i = 0; i < stats->ended.len; i++) {
		struct name_stats *name = stats_of(stats, ended[i].name, ended[i].is_kernel);

		durations_add(&name->durations, ended[i].dur_ns, &stats->budget);
		name->self_ns = durations_sum(name->self_ns, ended[i].self_ns);
	}
	stats->ended.len = 0;
}

static void begin_span(struct stats *stats, const struct event *begin)
{
	struct stats_track *track = ARRAY_AT(stats->tracks, begin->track->index);
	uint32_t name = lexicon_add_site(&stats->names, begin->site);
	bool is_kernel = stats_is_kernel_span(begin);

	if (!begin->depth) {
		track->root = (struct stats_frame){ 0, name, 0, is_kernel };
		return;
	}
	if (UNLIKELY(!track->nest))
		track->nest = MEM_NEW(struct stats_nest);

	struct stats_nest *nest = track->nest;
	struct stats_frame *frame = ARRAY_AT(nest->open, begin->depth - 1);
	uint8_t *innermost = &nest->innermost[name % NAME_GROUPS], same = *innermost;

	while (same && nest->open.items[same - 1].name != name)
		same = nest->open.items[same - 1].outer;
	*frame = (struct stats_frame){ 0, name, *innermost, is_kernel,
				       same || name == track->root.name };
	*innermost = begin->depth;
}

static inline struct stats_frame *frame_at(struct stats_track *track, unsigned depth)
{
	return depth ? &track->nest->open.items[depth - 1] : &track->root;
}

static void end_span(struct stats *stats, const struct event *end)
{
	struct stats_track *track = &stats->tracks.items[end->track->index];
	struct stats_frame *frame = frame_at(track, end->depth);
	struct name_stats *name = stats_of(stats, frame->name, frame->is_kernel);
	int64_t seen_ns = stats_seen_ns(stats, end);

	__builtin_prefetch(&name->durations);
	__builtin_prefetch(&name->self_ns);
	if (end->depth) {
		track->nest->innermost[frame->name % NAME_GROUPS] = frame->outer;
		frame_at(track, end->depth - 1)->inner_ns += seen_ns;
	}
	ARRAY_PUSH(stats->ended, (struct stats_ended){ end->dur_ns, seen_ns - frame->inner_ns,
						       frame->name, frame->is_kernel });
	if (stats->ended.len == BATCH)
		count_ended(stats);
	if (frame->is_recursive)
		name->recursive_ns = durations_sum(name->recursive_ns, end->dur_ns);
	if (end->flags & (EVENT_UNFINISHED | EVENT_TRUNCATED))
		name->cut_short++;
	if (frame->is_kernel)
		return;
	if (end->track->kind == TRACK_ASYNC)
		name->async++;
	slowest_add(&stats->slowest, frame->name, end);
}

static void add_instant(struct stats *stats, const struct event *event)
{
	uint32_t name = lexicon_add_site(&stats->names, event->site);

	stats_of(stats, name, false)->instants++;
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

static int on_start(struct sink *sink, const struct replay *replay)
{
	CONTAINER_OF(sink, struct stats, sink)->replay = *replay;
	return 0;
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

/* What a list is sorted by; -1 for a name that is not in it. */
typedef int64_t weigher(const struct name_stats *name);

static int64_t weigh_spans(const struct name_stats *name)
{
	return name->durations.count ? name->durations.total_ns : -1;
}

static int64_t weigh_instants(const struct name_stats *name)
{
	return name->instants ? (int64_t)name->instants : -1;
}

/* The weight is at hand, so that sorting many names does not wait for memory. */
struct weighed {
	int64_t weight;
	struct name_stats *name;
};

static int heaviest_first(const void *left, const void *right)
{
	const struct weighed *a = left, *b = right;
	int order = durations_compare(a->weight, b->weight);

	return order ? order : lexicon_compare(a->name->name, b->name->name);
}

/* Moves the `count` heaviest, and any that tie with them, to the front. Returns how many. */
static size_t gather_heaviest(struct weighed *names, size_t len, size_t count)
{
	int64_t *weights = mem_resize(NULL, len * sizeof(*weights));
	size_t gathered = 0;

	for (size_t i = 0; i < len; i++)
		weights[i] = names[i].weight;

	int64_t least = durations_select(weights, len, len - count + 1);

	for (size_t i = 0; i < len; i++) {
		struct weighed name = names[i];

		if (name.weight >= least) {
			names[i] = names[gathered];
			names[gathered++] = name;
		}
	}
	free(weights);
	return gathered;
}

static struct name_list list_names(const struct stats *stats, const struct name_table *table,
				   weigher *weigh, size_t sorted)
{
	ARRAY(struct weighed) names = { 0 };
	struct name_list list = { 0 };

	for (size_t i = 0; i < table->len; i++) {
		int64_t weight = weigh(&table->items[i]);

		if (weight < 0)
			continue;
		table->items[i].name = lexicon_text(&stats->names, i);
		ARRAY_PUSH(names, (struct weighed){ weight, &table->items[i] });
	}
	sorted = MIN(sorted, names.len);
	if (sorted)
		qsort(names.items, gather_heaviest(names.items, names.len, sorted),
		      sizeof(*names.items), heaviest_first);
	for (size_t i = 0; i < names.len; i++)
		ARRAY_PUSH(list, names.items[i].name);
	free(names.items);
	return list;
}

int stats_collect(struct stats *stats, struct trace *trace, const struct filter *filter,
		  struct stats_rows rows)
{
	*stats = (struct stats){ .sink = { .start = on_start, .event = on_event },
				 .slowest.wanted = rows.slowest,
				 .budget = DURATIONS_BUDGET };

	int r = replay_run(trace, filter, &stats->sink, NULL, &stats->replay);

	count_ended(stats);
	stats->spans = list_names(stats, &stats->by_name, weigh_spans, rows.sorted);
	stats->kernel_spans = list_names(stats, &stats->kernel_by_name, weigh_spans, rows.sorted);
	stats->instants = list_names(stats, &stats->by_name, weigh_instants, rows.sorted);
	for (size_t i = 0; i < stats->spans.len; i++)
		stats->span_count += stats->spans.items[i]->durations.count;
	slowest_settle(&stats->slowest);
	return r;
}

struct name_stats *stats_find_span(const struct stats *stats, struct str name)
{
	uint32_t number = lexicon_find(&stats->names, name);
	struct name_stats *found =
		number < stats->by_name.len ? &stats->by_name.items[number] : NULL;

	return found && found->durations.count && str_equal(found->name, name) ? found : NULL;
}

static void free_table(struct name_table *table)
{
	for (size_t i = 0; i < table->len; i++)
		durations_free(&table->items[i].durations);
	free(table->items);
}

void stats_free(struct stats *stats)
{
	free_table(&stats->by_name);
	free_table(&stats->kernel_by_name);
	slowest_free(&stats->slowest);
	for (size_t i = 0; i < stats->tracks.len; i++) {
		struct stats_nest *nest = stats->tracks.items[i].nest;

		free(nest ? nest->open.items : NULL);
		free(nest);
		free(stats->tracks.items[i].counter);
	}
	free(stats->spans.items);
	free(stats->instants.items);
	free(stats->counters.items);
	free(stats->kernel_spans.items);
	free(stats->tracks.items);
	free(stats->ended.items);
	lexicon_free(&stats->names);
	*stats = (struct stats){ 0 };
}
