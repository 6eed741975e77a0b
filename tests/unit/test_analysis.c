/* Statistics and critical paths, against plain arithmetic on seeded inputs. */
#include "analysis/flame.h"
#include "analysis/journal.h"
#include "analysis/path.h"
#include "sample_trace.h"
#include "unit.h"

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

START_TEST(a_journal_longer_than_its_buffer_reads_back_with_its_rewrites)
{
	struct journal journal = { .fd = -1 };
	struct entry entry;
	int64_t len = 200000, wrong = 0;

	for (int64_t i = 0; i < len; i++)
		journal_add(&journal, (struct entry){ .ts_ns = i % 1000 ? i : -1 });
	for (int64_t i = 0; i < len; i += 1000)
		journal_rewrite(&journal, i, (struct entry){ .ts_ns = i });
	ck_assert_uint_gt(journal.stored, 0);
	while (journal_pop(&journal, &entry))
		wrong += entry.ts_ns != --len;
	ck_assert(!wrong && !len && !journal.error);
	journal_free(&journal);
}
END_TEST

START_TEST(names_past_the_cap_share_one_row_and_are_all_counted)
{
	struct trace *trace = trace_new();
	struct input *input = trace_add_input(trace, STR("test"));
	struct event event = { .kind = EVENT_COMPLETE,
			       .track = process_thread(input_process(input, 1), 1) };
	struct stats stats;
	int failures = 0;

	for (uint32_t i = 0; i < LEXICON_MAX + 7; i++) {
		struct site site = { .level = LEVEL_INFO, .name = { (const char *)&i, sizeof(i) } };

		event.site = trace_site(trace, &site);
		event.ts_ns += 2;
		event.dur_ns = 1;
		failures += input_add(input, &event) < 0;
	}
	ck_assert_int_eq(failures + stats_collect(&stats, trace, NULL), 0);
	ck_assert_uint_eq(stats.spans.len, LEXICON_MAX + 1);
	ck_assert_uint_eq(stats.spans.items[0]->durations.count, 7);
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
		struct flame flame;
		int64_t self_ns = 0;

		ck_assert_int_eq(stats_collect(&stats, trace, &filter), 0);
		ck_assert_int_eq(flame_collect(&flame, trace, &filter), 0);
		for (size_t i = 0; i < stats.spans.len; i++)
			self_ns += stats.spans.items[i]->self_ns;
		ck_assert_int_eq(self_ns, flame.spans.nodes.items[0].value);
		ck_assert_int_eq(stats.samples, flame.samples.nodes.items[0].value);
		flame_free(&flame);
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
	check_sums(&paths.chosen, &instances.ranked);
	check_sums(&paths.median, &instances.median);
	paths_free(&paths);
	lexicon_free(&instances.names);
}

START_TEST(the_parts_of_any_path_add_up_to_its_span)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		struct trace *trace = random_trace(seed);
		struct filter filter = random_window(seed);
		struct stats stats;

		if (seed % 5 == 4)
			ARRAY_PUSH(filter.pids, trace->processes.items[0]->real_pid);
		ck_assert_int_eq(stats_collect(&stats, trace, &filter), 0);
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
	   self_times_add_up_to_the_root_of_the_flame_graph,
	   the_parts_of_any_path_add_up_to_its_span)
