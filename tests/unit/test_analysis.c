/* Statistics and critical paths, against plain arithmetic on seeded inputs. */
#include "analysis/journal.h"
#include "analysis/path.h"
#include "analysis/plots.h"
#include "sample_trace.h"
#include "unit.h"

static const struct stats_rows all_rows = { SIZE_MAX, SIZE_MAX };

static int shortest_first(const void *a, const void *b)
{
	return durations_compare(*(const int64_t *)b, *(const int64_t *)a);
}

static void check_percentiles(size_t count, int64_t budget, bool exact)
{
	int64_t *values = mem_zero(count * sizeof(*values));
	uint64_t seed = count, octaves[DURATIONS_OCTAVES] = { 0 }, found[DURATIONS_OCTAVES];
	struct durations durations = { 0 };

	for (size_t i = 0; i < count; i++) {
		values[i] = (int64_t)unit_random(&seed, UINT64_C(1) << (1 + map_mix(i) % 40));
		octaves[durations_octave(values[i])]++;
		durations_add(&durations, values[i], &budget);
	}
	qsort(values, count, sizeof(*values), shortest_first);
	ck_assert(durations.bucketed != exact);
	for (unsigned percent = 1; percent <= 100; percent++) {
		int64_t truth = values[(count * percent + 99) / 100 - 1];

		ck_assert_int_le(llabs(durations_percentile(&durations, percent) - truth),
				 exact ? 0 : truth * 8 / 1000);
	}
	durations_histogram(&durations, found);
	ck_assert_mem_eq(found, octaves, sizeof(found));
	durations_free(&durations);
	free(values);
}

START_TEST(percentiles_are_exact_for_few_values_and_close_for_many)
{
	check_percentiles(1, DURATIONS_BUDGET, true);
	check_percentiles(5000, DURATIONS_BUDGET, true);
	check_percentiles(DURATIONS_EXACT_MIN, 0, true);
	check_percentiles(DURATIONS_EXACT_MIN + 1, 0, false);
	check_percentiles(DURATIONS_EXACT_MAX + 1, DURATIONS_BUDGET, false);
}
END_TEST

static struct entry entry_at(uint64_t position)
{
	const int64_t times[] = { 0, TIME_NEVER, (int64_t)position, (int64_t)position / 2 };
	uint64_t bits = map_mix(position);

	return (struct entry){
		bits % (ENTRY_CPU + 1), bits >> 36,	      bits & 16 ? JOURNAL_NONE : bits >> 20,
		times[bits >> 5 & 3],	times[bits >> 7 & 3], .arrival_ns = times[bits >> 9 & 3]
	};
}

START_TEST(a_journal_longer_than_its_buffer_reads_back_with_its_rewrites)
{
	struct journal journal;
	struct entry entry;
	uint64_t len = 200000, wrong = 0;

	journal_init(&journal);
	for (uint64_t i = 0; i < len; i++)
		journal_add(&journal, entry_at(i % 3 ? i : 0));
	for (int again = 1; again >= 0; again--)
		for (uint64_t i = 0; i < len; i += 3)
			journal_rewrite(&journal, i, entry_at(i + again));
	ck_assert_uint_gt(journal.stored, 0);
	while (journal_pop(&journal, &entry)) {
		struct entry expected = entry_at(--len);

		wrong += entry.kind != expected.kind || entry.track != expected.track ||
			 entry.other != expected.other || entry.ts_ns != expected.ts_ns ||
			 entry.since_ns != expected.since_ns ||
			 entry.arrival_ns != expected.arrival_ns;
	}
	ck_assert(!wrong && !len && !journal.error);
	journal_free(&journal);
}
END_TEST

static struct trace *empty_trace(struct track **thread)
{
	struct trace *trace = trace_new();

	*thread = process_thread(input_process(trace_add_input(trace, STR("test")), 1), 1);
	return trace;
}

/* Its name is the bytes of `name`. */
static void add_span(struct track *thread, uint32_t name, int64_t ts_ns, int64_t dur_ns)
{
	struct site site = { .level = LEVEL_INFO, .name = { (const char *)&name, sizeof(name) } };
	struct event event = { EVENT_COMPLETE, .ts_ns = ts_ns, .dur_ns = dur_ns, .track = thread,
			       .site = trace_site(thread->input->trace, &site) };

	if (input_add(thread->input, &event) < 0)
		ck_abort();
}

START_TEST(names_past_the_cap_share_one_row_and_are_all_counted)
{
	struct track *thread;
	struct trace *trace = empty_trace(&thread);
	struct stats stats;

	for (uint32_t i = 0; i < LEXICON_MAX + 7; i++)
		add_span(thread, i, 2 * (int64_t)i, 1);
	ck_assert_int_eq(stats_collect(&stats, trace, NULL, all_rows), 0);
	ck_assert_uint_eq(stats.spans.len, LEXICON_MAX + 1);
	ck_assert_uint_eq(stats.spans.items[0]->durations.count, 7);
	stats_free(&stats);
	trace_free(trace);
}
END_TEST

START_TEST(the_first_rows_are_the_same_however_many_are_asked_for)
{
	for (uint64_t round = 0, seed = 1; round < 40; round++) {
		struct track *thread;
		struct trace *trace = empty_trace(&thread);
		size_t names = 1 + 3 * round, rows = 1 + round % 12;
		struct stats few, all;
		int64_t longest_ns = 0;

		for (int64_t i = 0; i < 3000; i++) {
			int64_t dur_ns = (int64_t)unit_random(&seed, round % 2 ? 3 : 1 + i);

			add_span(thread, i % names, i * 4000, dur_ns);
			longest_ns = MAX(longest_ns, dur_ns);
		}
		stats_collect(&all, trace, NULL, all_rows);
		stats_collect(&few, trace, NULL, (struct stats_rows){ rows, rows });
		ck_assert_uint_eq(all.slowest.spans.len, SLOWEST_PER_NAME * names);
		ck_assert_int_eq(all.slowest.spans.items[0].span.dur_ns, longest_ns);
		ck_assert_uint_eq(few.slowest.spans.len, MIN(rows, all.slowest.spans.len));
		for (size_t i = 0; i < few.slowest.spans.len; i++)
			ck_assert_int_eq(few.slowest.spans.items[i].span.start_ns,
					 all.slowest.spans.items[i].span.start_ns);
		for (size_t i = 0; i < MIN(rows, names); i++)
			ck_assert(str_equal(few.spans.items[i]->name, all.spans.items[i]->name));
		stats_free(&few);
		stats_free(&all);
		trace_free(trace);
	}
}
END_TEST

START_TEST(a_full_flame_graph_still_takes_in_a_heavy_branch)
{
	struct track *thread;
	struct trace *trace = empty_trace(&thread);
	const int64_t paths = 5 * FLAME_NODES_MAX, heavy_ns = 1000000;
	struct stats stats;
	struct plots plots;

	for (int64_t i = 0; i < paths; i++) {
		if (i % 1000 == 0)
			add_span(thread, i / 1000, i, 1000);
		add_span(thread, i % 1000, i, 1);
	}
	add_span(thread, UINT32_MAX, paths, heavy_ns);
	stats_collect(&stats, trace, NULL, all_rows);
	ck_assert_int_eq(plots_collect(&plots, 0, &stats, NULL), 0);

	const struct flame_tree *tree = &plots.flame.spans;
	int64_t outermost_ns = 0;

	ck_assert_uint_le(tree->nodes.len, FLAME_NODES_MAX);
	for (size_t i = 0; i < tree->nodes.len; i++)
		outermost_ns += tree->nodes.items[i].parent == 1 ? tree->nodes.items[i].value : 0;
	ck_assert_int_eq(outermost_ns, paths + heavy_ns);
	ck_assert_int_eq(tree->nodes.items[tree->nodes.len - 1].value, heavy_ns);
	plots_free(&plots);
	stats_free(&stats);
	trace_free(trace);
}
END_TEST

static struct trace *random_trace(uint64_t seed)
{
	return sample_trace(seed, (struct sample_shape){ 400, 1 + seed % 5, 4, seed % 2, true });
}

static struct filter random_window(uint64_t seed)
{
	return (struct filter){ .from_ns = seed % 3 ? 0 : 100000, .to_ns = seed % 7 ? 0 : 300000 };
}

START_TEST(self_times_add_up_to_the_root_of_the_flame_graph)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		struct trace *trace = random_trace(seed);
		struct filter filter = random_window(seed);
		struct stats stats;
		struct plots plots;
		int64_t self_ns = 0;

		ck_assert_int_eq(stats_collect(&stats, trace, &filter, all_rows), 0);
		ck_assert_int_eq(plots_collect(&plots, 5, &stats, &filter), 0);
		for (size_t i = 0; i < stats.spans.len; i++)
			self_ns += stats.spans.items[i]->self_ns;
		ck_assert_int_eq(self_ns, plots.flame.spans.nodes.items[0].value);
		ck_assert_int_eq(stats.samples, plots.flame.samples.nodes.items[0].value);
		plots_free(&plots);
		stats_free(&stats);
		trace_free(trace);
	}
}
END_TEST

static void check_sums(const struct path *path, const struct instance *wanted)
{
	int64_t parts_ns = 0, own_ns = 0;

	for (size_t i = 0; i < path->parts.len; i++)
		parts_ns += MAX(path->parts.items[i]->ns, 0);
	for (size_t i = 0; i < PATH_STATE_COUNT; i++)
		own_ns += path->own_ns[i];
	ck_assert_int_eq(parts_ns, wanted->dur_ns);
	ck_assert_int_eq(own_ns, wanted->dur_ns);
}

static void check_paths(struct trace *trace, const struct filter *filter,
			const struct name_stats *span, size_t rank)
{
	struct instances instances;
	struct paths paths;

	ck_assert_int_eq(instances_pick(&instances, trace, filter, span->name, rank), 0);
	ck_assert_uint_eq(instances.count, span->durations.count);
	ck_assert_int_eq(paths_find(&paths, trace, filter, span->name, &instances), 0);
	check_sums(paths.chosen, &instances.ranked);
	check_sums(paths.median, &instances.median);
	paths_free(&paths);
}

START_TEST(the_parts_of_any_path_add_up_to_its_span)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		struct trace *trace = random_trace(seed);
		struct filter filter = random_window(seed);
		struct stats stats;

		if (seed % 5 == 4)
			ARRAY_PUSH(filter.pids, trace->processes.items[0]->real_pid);
		ck_assert_int_eq(stats_collect(&stats, trace, &filter, all_rows), 0);
		for (size_t i = 0; i < MIN(stats.spans.len, 5); i++) {
			const struct name_stats *span = stats.spans.items[i];

			check_paths(trace, &filter, span, 1 + seed % span->durations.count);
		}
		free(filter.pids.items);
		stats_free(&stats);
		trace_free(trace);
	}
}
END_TEST

UNIT_SUITE(analysis, percentiles_are_exact_for_few_values_and_close_for_many,
	   a_journal_longer_than_its_buffer_reads_back_with_its_rewrites,
	   names_past_the_cap_share_one_row_and_are_all_counted,
	   the_first_rows_are_the_same_however_many_are_asked_for,
	   a_full_flame_graph_still_takes_in_a_heavy_branch,
	   self_times_add_up_to_the_root_of_the_flame_graph,
	   the_parts_of_any_path_add_up_to_its_span)
