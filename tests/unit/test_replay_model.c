/* Seeded traces, against naive models and against the promises that the witness checks. */
#include <stdio.h>

#include "trace/registry.h"
#include "trace/replay/foresight.h"
#include "witness.h"

#define THREADS 4
#define NAMES 3

struct world {
	uint64_t seed;
	struct trace *trace;
	struct input *input;
	struct track *threads[THREADS];
	const struct site *sites[NAMES];
	struct witness witness;
};

static uint64_t draw(struct world *world, uint64_t limit)
{
	return unit_random(&world->seed, limit);
}

static void world_init(struct world *world, uint64_t seed)
{
	*world = (struct world){ .seed = seed << 32, .trace = trace_new() };
	world->input = trace_add_input(world->trace, STR("model"));
	for (int i = 0; i < THREADS; i++)
		world->threads[i] = process_thread(input_process(world->input, 1 + i / 2), 10 + i);
	for (int i = 0; i < NAMES; i++) {
		struct site site = { .name = { &"abc"[i], 1 }, .category = { &"abc"[i], 1 } };

		world->sites[i] = trace_site(world->trace, &site);
	}
}

static void world_free(struct world *world)
{
	witness_free(&world->witness);
	trace_free(world->trace);
}

static struct filter draw_filter(struct world *world, int64_t length_ns)
{
	static int32_t pid = 1;
	struct filter filter = { .categories = draw(world, 2) ? "a,b" : NULL };

	filter.pids.items = &pid;
	filter.pids.len = draw(world, 4) == 0;
	if (draw(world, 2))
		filter.since_ns = 1 + (int64_t)draw(world, length_ns);
	if (draw(world, 2))
		filter.until_ns = filter.since_ns + 1 + (int64_t)draw(world, length_ns);
	return filter;
}

/* The truth: well nested spans, and flows, all at times of their own. */
#define TRUTH_NS 400

struct truth {
	struct event facts[TRUTH_NS]; /* COMPLETE or a flow, by time; else no site */
	struct filter filter;
	int64_t until_ns;
};

static void draw_truth(struct world *world, struct truth *truth)
{
	struct event *open[THREADS][TRUTH_NS];
	size_t depths[THREADS] = { 0 };

	for (int64_t ns = 0; ns < TRUTH_NS; ns++) {
		size_t thread = draw(world, THREADS), choice = draw(world, 8);
		struct event *fact = &truth->facts[ns];

		*fact = (struct event){ .ts_ns = ns, .track = world->threads[thread] };
		if (choice < 3 && depths[thread]) {
			fact = open[thread][--depths[thread]];
			fact->dur_ns = ns - fact->ts_ns;
			continue;
		}
		fact->site = world->sites[draw(world, NAMES)];
		fact->id = draw(world, 4);
		fact->kind = choice < 6 ? EVENT_COMPLETE : EVENT_FLOW_OUT + choice % 2;
		if (fact->kind == EVENT_COMPLETE)
			open[thread][depths[thread]++] = fact;
	}
	world->input->has_end = true;
	world->input->end_ns = TRUTH_NS;
	truth->filter = draw_filter(world, TRUTH_NS);
	truth->until_ns = truth->filter.until_ns ? truth->filter.until_ns : TIME_NEVER;
}

/* In a scrambled order, with each span whole or as two events. */
static void add_truth(struct world *world, const struct truth *truth)
{
	for (size_t i = 0; i < TRUTH_NS; i++) {
		struct event event = truth->facts[i * 37 % TRUTH_NS];
		struct event end = { .kind = EVENT_END,
				     .ts_ns = event.ts_ns + event.dur_ns,
				     .track = event.track,
				     .site = draw(world, 2) ? event.site : NULL };

		if (event.kind == EVENT_COMPLETE && (!event.dur_ns || draw(world, 2))) {
			event.kind = EVENT_BEGIN;
			if (event.dur_ns)
				input_add(world->input, &end);
		}
		if (event.site)
			input_add(world->input, &event);
	}
}

static int64_t end_of(const struct event *span)
{
	return span->dur_ns ? span->ts_ns + span->dur_ns : TRUTH_NS;
}

static bool passes(const struct truth *truth, const struct event *fact)
{
	int64_t end_ns = fact->kind == EVENT_COMPLETE ? end_of(fact) : fact->ts_ns;

	return fact->site && (!truth->filter.categories || fact->site->name.text[0] != 'c') &&
	       (!truth->filter.pids.len || fact->track->process->pid == 1) &&
	       end_ns >= truth->filter.since_ns && fact->ts_ns <= truth->until_ns;
}

/* Counts the spans around `fact`, and gives the start of the innermost, or else its own time. */
static unsigned spans_around(const struct truth *truth, const struct event *fact, int64_t *start_ns)
{
	unsigned depth = 0;

	*start_ns = fact->ts_ns;
	for (const struct event *span = truth->facts; span < fact; span++) {
		if (span->kind == EVENT_COMPLETE && span->track == fact->track &&
		    end_of(span) > fact->ts_ns && passes(truth, span)) {
			depth++;
			*start_ns = span->ts_ns;
		}
	}
	return depth;
}

static void model_arrow(struct buf *text, const struct truth *truth, const struct event *in)
{
	for (const struct event *out = in; out-- > truth->facts;) {
		int64_t from_ns, to_ns;

		if (out->kind != EVENT_FLOW_OUT || out->id != in->id)
			continue;
		spans_around(truth, out, &from_ns);
		spans_around(truth, in, &to_ns);
		if (passes(truth, out))
			buf_printf(text, "%d/%d>%d/%d ", (int)from_ns, (int)out->ts_ns, (int)to_ns,
				   (int)in->ts_ns);
		return;
	}
}

static void model(struct buf *text, const struct truth *truth)
{
	for (const struct event *fact = truth->facts; fact < truth->facts + TRUTH_NS; fact++) {
		int64_t unused, end_ns = MIN(end_of(fact), truth->until_ns);
		unsigned depth = spans_around(truth, fact, &unused);
		bool is_span = fact->kind == EVENT_COMPLETE;

		if (passes(truth, fact) && (is_span || !depth))
			buf_printf(text, "%s%d+%d:%u,%u,%d ", fact->site->name.text,
				   (int)fact->ts_ns, is_span ? (int)(end_ns - fact->ts_ns) : 0,
				   depth,
				   is_span && end_ns != fact->ts_ns + fact->dur_ns
					   ? 1
					   : is_span && !fact->dur_ns,
				   fact->track->tid);
	}
	for (const struct event *fact = truth->facts; fact < truth->facts + TRUTH_NS; fact++)
		if (fact->kind == EVENT_FLOW_IN && passes(truth, fact))
			model_arrow(text, truth, fact);
}

static void describe_seen(struct buf *text, const struct witness *witness)
{
	const struct sighting *seen = witness->seen.items;

	for (size_t i = 0; i < witness->seen.len; i++)
		buf_printf(text, "%s%d+%d:%u,%u,%d ", seen[i].name, (int)seen[i].ts_ns,
			   (int)seen[i].dur_ns, seen[i].depth, seen[i].flags, seen[i].track->tid);
	for (size_t i = 0; i < witness->links.len; i++) {
		const struct link *link = &witness->links.items[i];

		buf_printf(text, "%d/%d>%d/%d ", (int)seen[link->from].ts_ns, (int)link->out_ns,
			   (int)seen[link->to].ts_ns, (int)link->in_ns);
	}
}

START_TEST(sound_traces_come_out_as_the_naive_model_says)
{
	static struct truth truth;

	for (unsigned seed = 0; seed < 200; seed++) {
		struct buf wanted = { 0 }, got = { 0 };
		struct world world;

		world_init(&world, seed);
		draw_truth(&world, &truth);
		add_truth(&world, &truth);
		witness_replay(&world.witness, world.trace, &truth.filter, true);
		model(&wanted, &truth);
		describe_seen(&got, &world.witness);
		ck_assert_msg(str_equal(buf_str(&got), buf_str(&wanted)), "seed %u", seed);
		buf_free(&wanted);
		buf_free(&got);
		world_free(&world);
	}
}
END_TEST

/* Any kind, with any flags and many ties. Returns whether it starts a span. */
static bool add_noise(struct world *world, int64_t length_ns)
{
	struct site transient = { .name = STR("a"), .category = STR("b") };
	struct chain chain = { .low = 1 };
	struct buf args = { 0 };
	struct event event = { .kind = (enum event_kind)draw(world, EVENT_STEP + 1) };

	if (draw(world, 2))
		event.kind = (enum event_kind[]){ EVENT_BEGIN, EVENT_END,
						  EVENT_COMPLETE }[draw(world, 3)];
	if (!draw(world, 4))
		args_add_int(&args, STR("n"), (int64_t)draw(world, 100));
	event.ts_ns = (int64_t)draw(world, length_ns) - 3;
	event.dur_ns = (int64_t)draw(world, 12) - 1;
	event.flags = draw(world, 3) ? 0 : draw(world, 128);
	event.track = world->threads[draw(world, THREADS)];
	event.other = event.kind == EVENT_SWITCH ? world->threads[draw(world, THREADS)] : NULL;
	event.site = draw(world, 4) ? world->sites[draw(world, NAMES)] : &transient;
	event.site = draw(world, 4) ? event.site : NULL;
	event.chain = draw(world, 4) ? NULL : &chain;
	event.lane = draw(world, 4) ? STR("") : STR("lane");
	event.id = draw(world, 3);
	event.args = buf_str(&args);
	if (event.kind == EVENT_COUNTER)
		event.track = input_track(world->input, TRACK_COUNTER, NULL, event.track, STR("n"));
	input_add(world->input, &event);
	buf_free(&args);
	return event.kind == EVENT_BEGIN || event.kind == EVENT_COMPLETE ||
	       event.kind == EVENT_ASYNC_BEGIN || event.kind == EVENT_STEP;
}

static void check_both_ways(struct world *world, const struct filter *filter)
{
	struct witness plain = { 0 };

	witness_replay(&plain, world->trace, filter, false);
	witness_replay(&world->witness, world->trace, filter, true);
	ck_assert(str_starts(str_from(witness_text(&world->witness)),
			     str_from(witness_text(&plain))));
	ck_assert_uint_eq(plain.seen.len, world->witness.seen.len);
	ck_assert_uint_eq(plain.result.filtered, world->witness.result.filtered);
	ck_assert_mem_eq(plain.result.repairs, world->witness.result.repairs,
			 sizeof(plain.result.repairs));
	witness_free(&plain);
}

START_TEST(any_input_comes_out_nested_and_alike_for_every_sink)
{
	for (unsigned seed = 0; seed < 300; seed++) {
		int64_t length_ns = 5 + seed;
		uint64_t spans = 0;
		struct world world;

		world_init(&world, seed);
		for (int i = 0; i < 400; i++)
			spans += add_noise(&world, length_ns);
		world.threads[0]->process->end_ns = (int64_t)draw(&world, 2 * length_ns);
		check_both_ways(&world, NULL);
		ck_assert_uint_eq(world.witness.result.spans, spans);

		struct filter filter = draw_filter(&world, length_ns);

		filter.has_chain = !draw(&world, 5);
		filter.chain.low = 1;
		check_both_ways(&world, &filter);
		world_free(&world);
	}
}
END_TEST

START_TEST(async_lanes_follow_peak_concurrency)
{
	ARRAY(uint64_t) open = { 0 };
	static int64_t ends_ns[20000];
	size_t peak = 0, lanes = 0;
	struct world world;

	world_init(&world, 1);
	for (size_t ns = 0; ns < COUNT_OF(ends_ns) || open.len; ns++) {
		struct event event = { .kind = EVENT_ASYNC_BEGIN,
				       .ts_ns = (int64_t)ns,
				       .track = world.threads[draw(&world, 2)],
				       .site = world.sites[0],
				       .id = ns };

		if (open.len && (ns >= COUNT_OF(ends_ns) || draw(&world, 5) < 2)) {
			uint64_t *chosen = &open.items[draw(&world, open.len)];

			event.kind = EVENT_ASYNC_END;
			event.id = *chosen;
			ends_ns[event.id] = event.ts_ns;
			*chosen = open.items[--open.len];
		} else {
			ARRAY_PUSH(open, ns);
		}
		peak = MAX(peak, open.len);
		input_add(world.input, &event);
	}
	witness_replay(&world.witness, world.trace, NULL, true);
	for (size_t i = 0; i < world.witness.seen.len; i++) {
		const struct sighting *span = &world.witness.seen.items[i];

		if (span->ts_ns + span->dur_ns != ends_ns[span->id] || span->depth)
			ck_abort_msg("span %zu is mispaired", i);
		lanes = MAX(lanes, span->track->lane + 1);
	}
	ck_assert_uint_eq(lanes, peak);
	free(open.items);
	world_free(&world);
}
END_TEST

/* Spans of 1 ns, one every `step_ns`. */
struct ticker {
	struct stream stream;
	struct world *world;
	struct track *track;
	int64_t step_ns;
	uint64_t at;
};

static size_t tickers_open, tickers_peak;

static int ticker_open(struct stream *stream, UNUSED uint64_t *repairs)
{
	CONTAINER_OF(stream, struct ticker, stream)->at = 0;
	tickers_open++;
	tickers_peak = MAX(tickers_peak, tickers_open);
	return 0;
}

static int ticker_next(struct stream *stream, struct event *event)
{
	struct ticker *ticker = CONTAINER_OF(stream, struct ticker, stream);
	int64_t at = (int64_t)ticker->at++;

	event->kind = at % 2 ? EVENT_END : EVENT_BEGIN;
	event->ts_ns = stream->start_ns + at / 2 * ticker->step_ns + at % 2;
	event->track = ticker->track;
	event->site = ticker->world->sites[0];
	return ticker->at <= stream->events;
}

static void ticker_close(UNUSED struct stream *stream)
{
	tickers_open--;
}

static void ticker_free(struct stream *stream)
{
	free(stream);
}

static void add_ticker(struct world *world, int64_t start_ns, int64_t step_ns, uint64_t spans)
{
	struct ticker *ticker = MEM_NEW(struct ticker);
	struct track *track = process_new_thread(world->threads[0]->process, 100);

	*ticker = (struct ticker){ { start_ns, 2 * spans, ticker_open, ticker_next, ticker_close,
				     ticker_free },
				   world,
				   track,
				   step_ns };
	input_add_stream(world->input, &ticker->stream);
}

START_TEST(streams_are_open_only_while_they_have_events)
{
	uint64_t spans = 0;
	struct world world;

	world_init(&world, 1);
	for (int64_t i = 20000; i--;) {
		uint64_t count = draw(&world, 5);

		add_ticker(&world, 10 * i, 1 + (int64_t)draw(&world, 30), count);
		spans += count;
	}
	witness_replay(&world.witness, world.trace, NULL, false);
	ck_assert_uint_eq(world.witness.result.spans, spans);
	ck_assert_uint_eq(world.witness.result.repairs[REPAIR_OUT_OF_ORDER], 0);
	ck_assert_uint_le(tickers_peak, 11);
	ck_assert_uint_eq(tickers_open, 0);
	world_free(&world);
}
END_TEST

START_TEST(streams_merge_across_the_whole_range_of_time)
{
	for (unsigned seed = 0; seed < 100; seed++) {
		struct world world;

		world_init(&world, seed);
		for (unsigned i = 0; i <= seed; i++)
			add_ticker(&world, (int64_t)draw(&world, TIME_LIMIT) / 4 * (i % 3 - 1LL),
				   1 + (int64_t)draw(&world, TIME_LIMIT >> (3 + seed % 8)), 4);
		witness_replay(&world.witness, world.trace, NULL, false);
		ck_assert_uint_eq(world.witness.result.spans, 4 * (seed + 1));
		ck_assert_uint_eq(world.witness.result.repairs[REPAIR_OUT_OF_ORDER], 0);
		world_free(&world);
	}
}
END_TEST

START_TEST(time_that_goes_back_on_a_stream_is_clamped_and_counted)
{
	struct world world;

	world_init(&world, 1);
	add_ticker(&world, 100, -10, 2);
	witness_replay(&world.witness, world.trace, NULL, true);
	ck_assert_str_eq(witness_text(&world.witness), "a:100-101@100 a:101-101@100");
	ck_assert_uint_eq(world.witness.result.repairs[REPAIR_OUT_OF_ORDER], 2);
	world_free(&world);
}
END_TEST

START_TEST(ends_are_foreseen_however_far_away)
{
	struct world world;

	world_init(&world, 1);
	add_ticker(&world, 0, 2, FORESIGHT_WINDOW + FORESIGHT_WINDOW / 2 + 100);
	for (int i = 0; i < 2000; i++)
		add_noise(&world, 3 * FORESIGHT_WINDOW);
	witness_replay(&world.witness, world.trace, NULL, true);
	ck_assert_uint_gt(world.witness.result.spans, FORESIGHT_WINDOW);
	witness_replay(&world.witness, world.trace, &(struct filter){ .last_ns = 1000 }, true);
	ck_assert_int_lt(world.witness.result.start_ns, FORESIGHT_WINDOW);
	world_free(&world);
}
END_TEST

START_TEST(names_past_the_cap_still_come_out)
{
	struct world world;
	char name[16];

	world_init(&world, 1);
	for (int i = NAMES; i < SITES_MAX + 2; i++) {
		struct site site = { .name = { name, sprintf(name, "n%d", i) } };
		struct event span = { .kind = EVENT_COMPLETE,
				      .ts_ns = i - SITES_MAX,
				      .dur_ns = 2 * (SITES_MAX - i) + 5,
				      .track = world.threads[0],
				      .site = trace_site(world.trace, &site) };

		if (!span.site->index)
			input_add(world.input, &span);
	}
	witness_replay(&world.witness, world.trace, NULL, true);
	ck_assert_str_eq(witness_text(&world.witness), "n196000:0-5@10 n196001:1-4@10");
	world_free(&world);
}
END_TEST

UNIT_SUITE(replay_model, sound_traces_come_out_as_the_naive_model_says,
	   any_input_comes_out_nested_and_alike_for_every_sink, async_lanes_follow_peak_concurrency,
	   streams_are_open_only_while_they_have_events,
	   streams_merge_across_the_whole_range_of_time,
	   time_that_goes_back_on_a_stream_is_clamped_and_counted,
	   ends_are_foreseen_however_far_away, names_past_the_cap_still_come_out)
