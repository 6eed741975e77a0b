/* One example for each rule of docs/repairs.md. */
#include <errno.h>
#include <math.h>

#include "witness.h"

static struct trace *trace;
static struct input *input;
static struct filter filter;
static struct witness witness;

static void finish(void)
{
	witness_free(&witness);
	trace_free(trace);
	trace = NULL;
	filter = (struct filter){ 0 };
}

static struct track *thread(int32_t id)
{
	return process_thread(input_process(input, id), id);
}

static void set_option(struct event *event, struct site *site, struct chain *chain,
		       const char *word)
{
	int64_t number = strtoll(word + 2, NULL, 10);

	if (*word == 'd')
		event->dur_ns = number;
	else if (*word == 't')
		event->track = thread((int32_t)number);
	else if (*word == 'i')
		event->integer = number;
	else if (*word == 'k')
		event->key = number;
	else if (*word == 'f')
		event->flags = number;
	else if (*word == 'l')
		event->lane = str_from(word + 2);
	else if (*word == 'c')
		site->category = str_from(word + 2);
	else if (*word == 'v')
		site->level = (enum level)number;
	else if (*word == 'r')
		*chain = (struct chain){ .low = number };
}

/* "X10 name d=5 t=2": a letter in the order of enum event_kind, a time, a name, and options. */
static void add_line(char *line)
{
	static const char letters[] = "BEICsf...XbetS";
	const char *word = strtok_r(line, " ", &line);
	struct event event = { .kind = (enum event_kind)(strchr(letters, *word) - letters),
			       .ts_ns = strtoll(word + 1, NULL, 10),
			       .track = thread(1) };
	struct site site = { .level = LEVEL_INFO };
	struct chain chain = { 0 };

	while ((word = strtok_r(NULL, " ", &line))) {
		if (word[1] == '=')
			set_option(&event, &site, &chain, word);
		else
			site.name = str_from(word);
	}
	if (event.kind == EVENT_COUNTER)
		event.track =
			input_track(input, TRACK_COUNTER, event.track->process, NULL, site.name);
	event.site = site.name.len ? trace_site(trace, &site) : NULL;
	event.chain = chain.low ? &chain : NULL;
	ck_assert_int_eq(input_add(input, &event), 0);
}

static void add(const char *script)
{
	char *copy = mem_printf("%s", script), *rest = copy;

	for (char *line; (line = strtok_r(rest, ";", &rest));)
		add_line(line);
	free(copy);
}

static void load(const char *script)
{
	finish();
	trace = trace_new();
	input = trace_add_input(trace, STR("test"));
	add(script);
}

static const char *play(void)
{
	witness_replay(&witness, trace, &filter, false);
	witness_replay(&witness, trace, &filter, true);
	return witness_text(&witness);
}

static const char *run(const char *script)
{
	load(script);
	return play();
}

#define EXPECT(got, wanted) ck_assert_str_eq(got, wanted)
#define REPAIRS(repair, count) ck_assert_uint_eq(witness.result.repairs[REPAIR_##repair], count)

START_TEST(ties_nest_longest_first_and_keep_begins_and_ends_in_order)
{
	EXPECT(run("X10 c d=1; I10 i; X10 b d=5; X10 a d=9"), "a:10-19 b:10-15 c:10-11 i:10");
	ck_assert_uint_eq(witness.seen.items[3].depth, 3);
	EXPECT(run("B10 a; I10 i; B10 b; E10; E10; B10 c; E10"), "a:10-10 i:10 b:10-10 c:10-10");
	ck_assert_uint_eq(witness.seen.items[2].depth, 1);
	EXPECT(run("X0 a d=5; X5 b d=5; B5 c; E10"), "a:0-5 c:5-10 b:5-10");
	REPAIRS(CROSSED_SPAN, 0);
	EXPECT(run(""), "");
	finish();
}
END_TEST

START_TEST(a_stray_end_closes_nothing)
{
	EXPECT(run("E1; B2 a; E3 b; E4 a; X5 c d=3; E6"), "a:2-4 c:5-8");
	REPAIRS(STRAY_END, 3);
	finish();
}
END_TEST

START_TEST(crossed_spans_are_cut_and_their_late_ends_swallowed)
{
	EXPECT(run("B0 b; B1 a; B2 b; E3 a; E4 b; E5 b"), "b:0-5 a:1-3 b:2-3!");
	REPAIRS(CROSSED_SPAN, 1);
	REPAIRS(STRAY_END, 0);
	EXPECT(run("B0 a; X1 x d=2; B2 b; B4 c; E5; E6; E7"), "a:0-7 x:1-3 b:2-3! c:4-5");
	EXPECT(run("B0 a; X1 x d=9; E5"), "a:0-5 x:1-5!");
	finish();
}
END_TEST

START_TEST(overlapping_whole_spans_move_to_the_lowest_free_lane)
{
	EXPECT(run("X0 a d=10; X1 b d=10; X2 c d=12; X11 d d=1; X11 e d=9; X14 f d=9"),
	       "a:0-10 b:1-11@1 (overlap)/0 c:2-14@1 (overlap)/1 e:11-20 d:11-12 "
	       "f:14-23@1 (overlap)/0");
	REPAIRS(CROSSED_SPAN, 3);
	ck_assert_ptr_eq(witness.seen.items[1].track->parent, thread(1));
	EXPECT(run("X0 a d=10; X5 b d=10; s5 r; X20 c d=1; f20 r"),
	       "a:0-10 b:5-15@1 (overlap)/0 c:20-21 b>c");
	finish();
}
END_TEST

START_TEST(spans_past_the_depth_limit_never_close_others)
{
	load("");
	for (int i = 0; i < 2000; i++) {
		char *line = mem_printf("B%d a; E%d %s", i, 5000 - i, i % 2 ? "a" : "");

		add(line);
		free(line);
	}
	play();
	REPAIRS(TOO_DEEP, 2000 - EVENT_DEPTH_MAX);
	REPAIRS(STRAY_END, 0);
	ck_assert_uint_eq(witness.seen.len, EVENT_DEPTH_MAX);
	for (int i = 0; i < EVENT_DEPTH_MAX; i++)
		ck_assert_int_eq(witness.seen.items[i].dur_ns, 5000 - 2 * i);
	finish();
}
END_TEST

START_TEST(open_spans_stop_at_a_death_or_at_the_end_of_their_input)
{
	load("B1 a; b2 r; B3 b t=2; B8 c; E9; B10 d; I20 i t=2");
	thread(1)->process->end_ns = 5;
	input->has_end = true;
	input->end_ns = 30;
	input = trace_add_input(trace, STR("longer"));
	add("I90 j t=3");
	EXPECT(play(), "a:1-5... r:2-5...@r/0 b:3-30...@2 c:8-9 d:10-30... i:20@2 j:90@3");
	ck_assert_int_eq(witness.result.end_ns, 90);
	EXPECT(run("X1 a d=4 f=1; B6 b; E7 f=2"), "a:1-5... b:6-7!");
	finish();
}
END_TEST

START_TEST(async_spans_pair_across_threads_and_nest_by_id)
{
	EXPECT(run("b1 r i=1; b2 r i=2; b3 in i=1; I4 n i=1 f=64; e5 i=1 t=2; e6 i=1; b7 r i=3; "
		   "e8 i=2; e9 i=3; e9 i=4; b9 q l=row k=1; e9 k=1"),
	       "r:1-6@r/0 r:2-8@r/1 in:3-5@r/0 n:4@r/0 r:7-9@r/0 q:9-9@row/0");
	REPAIRS(STRAY_END, 1);
	ck_assert_ptr_eq(witness.seen.items[2].other, thread(1));
	ck_assert_ptr_eq(witness.seen.items[2].ender, thread(2));
	ck_assert_ptr_null(witness.seen.items[0].ender);
	finish();
}
END_TEST

START_TEST(each_step_ends_the_one_before)
{
	EXPECT(run("S1 loop i=7; S5 loop i=8; I9 i"),
	       "ProfilerStep#7:1-5@loop/0 ProfilerStep#8:5-9...@loop/0 i:9");
	ck_assert_uint_eq(witness.seen.items[1].id, 8);
	finish();
}
END_TEST

START_TEST(counters_that_are_not_finite_are_dropped)
{
	load("C1 n i=4");

	struct track *track = input_track(input, TRACK_COUNTER, thread(1)->process, NULL, STR("n"));
	struct event event = { .kind = EVENT_COUNTER, .flags = EVENT_REAL, .track = track };

	event.real = NAN;
	input_add(input, &event);
	event.real = -INFINITY;
	input_add(input, &event);
	EXPECT(play(), "n:1=4");
	REPAIRS(NONFINITE_COUNTER, 2);
	finish();
}
END_TEST

START_TEST(flows_join_the_latest_origin_and_show_outside_spans)
{
	EXPECT(run("s1 a; s2 b; f3 c; f4 d; f5 e k=1; t6 g; f7 h f=32; f8 j"),
	       "a:1 b:2 c:3 d:4 e:5 g:6 h:7 j:8 b>c b>d b>g g>h");
	REPAIRS(UNMATCHED_FLOW, 3);
	EXPECT(run("I1 i; s1 r; X2 x d=0; f2 r; X3 y d=2; f5 r"), "i:1 x:2-2 y:3-5 i>x i>y");
	EXPECT(run("X1 a d=9; s1 r d=9; X1 b d=3; f12 c"), "a:1-10 b:1-4 c:12 a>c");
	finish();
}
END_TEST

START_TEST(the_ends_of_an_arrow_at_one_time_join_in_either_order)
{
	EXPECT(run("X1 kernel d=9 t=2; f1 r t=2; X1 launch d=1; s1 r"),
	       "kernel:1-10@2 launch:1-2 launch>kernel");
	REPAIRS(UNMATCHED_FLOW, 0);
	EXPECT(run("X1 a d=9 t=2; f1 r t=2; X2 b d=1; s2 r"), "a:1-10@2 b:2-3");
	EXPECT(run("B1 a t=2; f1 r t=2; E1 t=2; s1 b"), "a:1-1@2 b:1");
	EXPECT(run("X1 relay d=9; f1 r; s1 r"), "relay:1-10");
	REPAIRS(UNMATCHED_FLOW, 2);
	finish();
}
END_TEST

START_TEST(a_flow_can_wait_for_a_span)
{
	EXPECT(run("s1 a; B2 b; f3 r f=8; s4 c t=2; E5; B6 d; E7"), "a:1 b:2-5 c:4@2 d:6-7 a>d");
	EXPECT(run("s1 a; B2 b; f3 r f=24; E5; B6 d; E7"), "a:1 b:2-5 d:6-7 a>b");
	EXPECT(run("s1 a; X2 b d=3; X5 c d=1; f5 r f=24"), "a:1 b:2-5 c:5-6 a>c");
	EXPECT(run("b1 a; s1 r l=x; b2 b i=1; e3; f4 r l=x f=8; e4 i=1"),
	       "a:1-3@a/0 b:2-4@b/0 a>b");
	EXPECT(run("s1 a; f2 r f=8"), "a:1");
	REPAIRS(UNMATCHED_FLOW, 1);
	finish();
}
END_TEST

START_TEST(no_arrow_crosses_a_blind_spot_or_an_input)
{
	load("s1 a; s1 b k=1; f2 c; f9 d; f9 e k=1; s10 g; f11 h");
	input_add_blind_spot(input, 0, 4, 5);
	input_add_blind_spot(input, 0, 3, 7);
	input = trace_add_input(trace, STR("other"));
	add("f12 j");
	EXPECT(play(), "a:1 b:1 c:2 d:9 e:9 g:10 h:11 j:12 a>c b>e g>h");
	REPAIRS(UNMATCHED_FLOW, 2);
	finish();
}
END_TEST

START_TEST(a_call_reaches_only_a_span_of_its_chain_or_the_one_around_it)
{
	EXPECT(run("B0 a; s1 c; E2; f3 c t=2 f=24 r=7; B4 b t=2 r=7; E5 t=2"), "a:0-2 b:4-5@2 a>b");
	EXPECT(run("B0 a; s1 c; E2; f3 c t=2 f=24 r=7; B4 b t=2 r=8; E5 t=2; B6 d t=2 r=7; E7 t=2"),
	       "a:0-2 b:4-5@2 d:6-7@2");
	REPAIRS(UNMATCHED_FLOW, 1);
	EXPECT(run("B0 a; s1 c; E2; B3 o t=2; f4 c t=2 f=24 r=7; B5 b t=2; E6 t=2; E7 t=2"),
	       "a:0-2 o:3-7@2 b:5-6@2 a>o");
	finish();
}
END_TEST

START_TEST(a_call_is_left_out_with_its_spans)
{
	load("B0 a c=x; s1 c c=weft; E2; f3 c c=weft t=2 f=24; B4 b t=2 c=y; E5 t=2");
	filter.categories = "x";
	EXPECT(play(), "a:0-2");
	filter.categories = "y";
	EXPECT(play(), "b:4-5@2");
	finish();
}
END_TEST

START_TEST(a_window_keeps_true_starts_and_carries_counters)
{
	load("B0 a; C1 n i=1; X2 b d=1; C3 n i=2; s4 r; X5 c d=90; s11 r i=1; f12 r; f13 r i=1; "
	     "I30 i; E100");
	filter = (struct filter){ .from_ns = 10, .to_ns = 20 };
	EXPECT(play(), "a:0-20... c:5-20... n:10=2 c>c");
	ck_assert_uint_eq(witness.result.filtered, 6);
	filter = (struct filter){ .last_ns = 4 };
	EXPECT(play(), "a:0-100 n:96=2");
	input->has_wall_clock = true;
	input->wall_offset_ns = 1000;
	filter = (struct filter){ .since_ns = 1030, .until_ns = 1030 };
	EXPECT(play(), "a:0-30... c:5-30... n:30=2 i:30");
	filter = (struct filter){ .since_ns = 2000 };
	EXPECT(play(), "");
	filter = (struct filter){ .until_ns = 900 };
	EXPECT(play(), "");
	finish();
}
END_TEST

START_TEST(filters_choose_by_category_level_chain_and_pid)
{
	load("X1 a d=9 c=db r=7; X2 b d=2 c=net,io v=0; s3 o c=io; I5 gap c=weft v=0; "
	     "X6 c d=1 c=io t=2 r=7; f6 r c=io t=2");
	filter = (struct filter){ .categories = "IO" };
	EXPECT(play(), "b:2-4 gap:5 c:6-7@2 b>c");
	filter = (struct filter){ .level = LEVEL_INFO };
	EXPECT(play(), "a:1-10 gap:5 c:6-7@2 a>c");
	filter = (struct filter){ .has_chain = true, .chain.low = 7 };
	EXPECT(play(), "a:1-10 c:6-7@2");
	filter = (struct filter){ .pids = { (int32_t[]){ 2 }, 1 } };
	EXPECT(play(), "c:6-7@2");
	ck_assert_uint_eq(witness.result.processes, 1);
	finish();
}
END_TEST

START_TEST(threads_that_a_filter_leaves_out_count_as_idle)
{
	load("");
	for (int i = 1; i <= 3; i++)
		input_add(input, &(struct event){ .kind = EVENT_SWITCH,
						  .ts_ns = i,
						  .track = thread(i),
						  .other = thread(i % 3 + 1) });
	filter = (struct filter){ .pids = { (int32_t[]){ 1 }, 1 }, .categories = "none" };
	EXPECT(play(), ":1 :3@0");
	ck_assert_ptr_eq(witness.seen.items[0].other, input_idle_thread(input));
	finish();
}
END_TEST

START_TEST(inputs_align_by_wall_clock_and_no_time_is_negative)
{
	load("I10 a");
	input->has_wall_clock = true;
	input->wall_offset_ns = 1000;
	input = trace_add_input(trace, STR("other"));
	add("I0 b");
	input->has_wall_clock = true;
	input->wall_offset_ns = 990;
	input->correction_ns = 3;
	EXPECT(play(), "b:0 a:17");
	ck_assert_int_eq(witness.result.wall_offset_ns, 993);
	run("X-9223372036854775808 a d=9223372036854775807; X9223372036854775807 b d=-1");
	ck_assert_int_eq(witness.seen.items[0].dur_ns, TIME_LIMIT);
	ck_assert_int_eq(witness.seen.items[1].ts_ns, TIME_LIMIT);
	finish();
}
END_TEST

static int refuse_event(UNUSED struct sink *sink, UNUSED const struct event *event)
{
	witness.events++;
	return -ENOSPC;
}

static int interrupt(UNUSED struct progress *progress, UNUSED double done)
{
	return -EINTR;
}

START_TEST(a_sink_or_the_progress_can_stop_a_replay)
{
	struct sink sink = { .event = refuse_event, .needs_ends = true };

	load("B0 a; B1 b; C2 n; I9 i");
	filter.from_ns = 5;
	ck_assert_int_eq(replay_run(trace, &filter, &sink, NULL, NULL), -ENOSPC);
	ck_assert_int_eq(replay_run(trace, NULL, &sink, &(struct progress){ interrupt }, NULL),
			 -EINTR);
	ck_assert_uint_eq(witness.events, 1);
	finish();
}
END_TEST

UNIT_SUITE(replay, ties_nest_longest_first_and_keep_begins_and_ends_in_order,
	   a_stray_end_closes_nothing, crossed_spans_are_cut_and_their_late_ends_swallowed,
	   overlapping_whole_spans_move_to_the_lowest_free_lane,
	   spans_past_the_depth_limit_never_close_others,
	   open_spans_stop_at_a_death_or_at_the_end_of_their_input,
	   async_spans_pair_across_threads_and_nest_by_id, each_step_ends_the_one_before,
	   counters_that_are_not_finite_are_dropped,
	   flows_join_the_latest_origin_and_show_outside_spans,
	   the_ends_of_an_arrow_at_one_time_join_in_either_order, a_flow_can_wait_for_a_span,
	   no_arrow_crosses_a_blind_spot_or_an_input,
	   a_call_reaches_only_a_span_of_its_chain_or_the_one_around_it,
	   a_call_is_left_out_with_its_spans, a_window_keeps_true_starts_and_carries_counters,
	   filters_choose_by_category_level_chain_and_pid,
	   threads_that_a_filter_leaves_out_count_as_idle,
	   inputs_align_by_wall_clock_and_no_time_is_negative,
	   a_sink_or_the_progress_can_stop_a_replay)
