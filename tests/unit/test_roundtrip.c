/* Whatever weft writes reads back the same: a sink is told the same of the copy as of the original.
 */
#include <stdio.h>

#include "base/json.h"
#include "sample_trace.h"
#include "unit.h"

/* A format, and how much of the event model it claims to hold. */
struct subject {
	const struct format *format;
	bool exact; /* it keeps the types of numbers, and the order of a track's ties */
	bool whole; /* it has one record for a span, so a begin has what its end brought */
	bool stacks;
};

static const struct subject perfetto = { &format_perfetto, .exact = true, .stacks = true };
static const struct subject json = { &format_json, .whole = true };
static const struct subject sqlite = { &format_sqlite, .exact = true, .whole = true,
				       .stacks = true };

struct transcript {
	struct sink sink;
	const struct subject *subject;
	int64_t wall_offset_ns;
	ARRAY(char *) lines;
	ARRAY(unsigned) positions; /* by track */
	ARRAY(char *) origins;	   /* by arrow; its number is not kept, but what it joins is */
};

static void describe_process(struct buf *line, const struct process *process)
{
	if (process->is_device)
		buf_printf(line, "device ");
	else
		buf_printf(line, "pid %d/%d/%d/%d ", process->pid, process->real_pid,
			   process->inner_pid, process->parent_pid);
	buf_printf(line, "'%.*s' '%.*s' '%.*s' sort %d/%d ", STR_FORMAT(process->name),
		   STR_FORMAT(process->label), STR_FORMAT(process->cgroup), process->has_sort_index,
		   process->sort_index);
	if (process->owner)
		buf_printf(line, "of %d ", process->owner->pid);
}

static void describe_track(struct buf *line, const struct track *track)
{
	buf_printf(line, "[");
	if (track->process)
		describe_process(line, track->process);
	if (track->kind == TRACK_THREAD || track->kind == TRACK_CPU)
		buf_printf(line, "tid %d/%d ", track->tid, track->real_tid);
	buf_printf(line, "kind %d '%.*s' '%.*s' lane %u sort %d/%d", track->kind,
		   STR_FORMAT(track->name), STR_FORMAT(track->unit), track->lane,
		   track->has_sort_index, track->sort_index);
	if (track->parent)
		describe_track(line, track->parent);
	buf_printf(line, "] ");
}

static void describe_content(struct buf *line, const struct event *event, bool exact)
{
	const struct site *site = event->site;
	const struct chain *chain = event->chain;
	struct arg arg;

	if (site)
		buf_printf(line, "'%.*s' '%.*s' %.*s:%u level %d ", STR_FORMAT(site->category),
			   STR_FORMAT(site->name), STR_FORMAT(site->file), site->line, site->level);
	if (chain)
		buf_printf(line, "chain %jx %jx %jx %jx ", chain->high, chain->low, chain->span,
			   chain->parent);
	for (struct str rest = event->args; args_next(&rest, &arg);) {
		buf_printf(line, "%.*s:%d=", STR_FORMAT(arg.key), exact ? arg.type : 0);
		args_format_value(line, &arg);
		buf_printf(line, " ");
	}
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct transcript *transcript = CONTAINER_OF(sink, struct transcript, sink);
	bool exact = transcript->subject->exact;
	bool kernel = event->kind >= EVENT_SWITCH;
	struct buf line = { 0 };

	buf_printf(&line, "%jd kind %d ", event->ts_ns + transcript->wall_offset_ns, event->kind);
	describe_track(&line, event->track);
	if (event->other)
		describe_track(&line, event->other);
	if (event->kind == EVENT_END && event->ender)
		describe_track(&line, event->ender);
	if (kernel)
		buf_printf(&line, "cpu %u priority %d ", event->cpu, event->priority);
	else if (exact)
		buf_printf(&line, "number %u depth %u arrows %u/%u ",
			   ++*ARRAY_AT(transcript->positions, event->track->index), event->depth,
			   event->flows_out_len, event->flows_in_len);
	buf_printf(&line, "dur %jd flags %u ", event->dur_ns, event->flags);
	describe_content(&line, event, exact);
	if (event->kind == EVENT_FLOW_OUT)
		*ARRAY_AT(transcript->origins, event->id) = buf_text(&line);
	else if (event->kind == EVENT_FLOW_IN)
		buf_printf(&line, "from %s", transcript->origins.items[event->id]);
	else
		buf_printf(&line, "id %ju", event->id);
	ARRAY_PUSH(transcript->lines, buf_text(&line));
	return 0;
}

static int on_start(struct sink *sink, const struct replay *replay)
{
	ck_assert(replay->has_wall_clock);
	CONTAINER_OF(sink, struct transcript, sink)->wall_offset_ns = replay->wall_offset_ns;
	return 0;
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	struct transcript *transcript = CONTAINER_OF(sink, struct transcript, sink);
	cJSON *summary = replay_summary(replay);

	ARRAY_PUSH(transcript->lines, cJSON_PrintUnformatted(replay->trace->metadata));
	ARRAY_PUSH(transcript->lines, cJSON_PrintUnformatted(json_get(summary, "events")));
	ARRAY_PUSH(transcript->lines, cJSON_PrintUnformatted(json_get(summary, "repairs")));
	ARRAY_PUSH(transcript->lines, cJSON_PrintUnformatted(json_get(summary, "notes")));
	ARRAY_PUSH(transcript->lines,
		   mem_printf("end %jd", replay->end_ns + replay->wall_offset_ns));
	cJSON_Delete(summary);
	return 0;
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted, because events of one time on different tracks have no order. */
static struct transcript transcribe(struct trace *trace, const struct subject *subject)
{
	struct transcript transcript = {
		.sink = { .needs_ends = subject->whole,
			  .needs_flows = true,
			  .start = on_start,
			  .event = on_event,
			  .finish = on_finish },
		.subject = subject,
	};

	ck_assert_int_eq(replay_run(trace, NULL, &transcript.sink, NULL, NULL), 0);
	qsort(transcript.lines.items, transcript.lines.len, sizeof(char *), compare_lines);
	return transcript;
}

static void transcript_free(struct transcript *transcript)
{
	for (size_t i = 0; i < transcript->lines.len; i++)
		free(transcript->lines.items[i]);
	free(transcript->lines.items);
	free(transcript->positions.items);
	free(transcript->origins.items);
}

static void check_round_trip(const struct subject *subject, uint64_t seed,
			     struct sample_shape shape)
{
	shape.stacks = subject->stacks;

	struct trace *original = sample_trace(seed, shape);
	struct buf bytes = sample_write(original, subject->format);
	struct trace *copy = sample_read(buf_str(&bytes), subject->format);
	struct transcript wrote = transcribe(original, subject);
	struct transcript read = transcribe(copy, subject);

	ck_assert(subject->format->recognises(buf_str(&bytes)));
	ck_assert_uint_gt(wrote.lines.len, shape.events / 2);
	for (size_t i = 0; i < MIN(wrote.lines.len, read.lines.len); i++)
		if (strcmp(wrote.lines.items[i], read.lines.items[i]) != 0)
			ck_abort_msg("seed %ju\nwrote %.1500s\nread  %.1500s", seed,
				     wrote.lines.items[i], read.lines.items[i]);
	ck_assert_uint_eq(wrote.lines.len, read.lines.len);
	transcript_free(&wrote);
	transcript_free(&read);
	buf_free(&bytes);
	trace_free(original);
	trace_free(copy);
}

static void check_small_traces(const struct subject *subject)
{
	for (unsigned seed = 1; seed <= 40; seed++)
		check_round_trip(subject, seed,
				 (struct sample_shape){ .events = 20 * seed,
							.threads = 1 + seed % 7,
							.names = 24,
							.kernel = seed % 2 });
}

START_TEST(perfetto_reads_back_the_same)
{
	check_small_traces(&perfetto);
}
END_TEST

START_TEST(perfetto_reads_back_the_same_when_tracks_compete_for_sequences)
{
	check_round_trip(&perfetto, 1, (struct sample_shape){ 60000, 200, 8, true });
	check_round_trip(&perfetto, 2, (struct sample_shape){ 20000, 3, 1500 });
}
END_TEST

START_TEST(json_reads_back_the_same)
{
	check_small_traces(&json);
}
END_TEST

START_TEST(sqlite_reads_back_the_same)
{
	check_small_traces(&sqlite);
	check_round_trip(&sqlite, 2, (struct sample_shape){ 20000, 3, 4000, true });
}
END_TEST

START_TEST(a_perfetto_file_cut_anywhere_yields_its_start_and_says_so)
{
	struct trace *original = sample_trace(1, (struct sample_shape){ 40, 2, 4, true, true });
	struct buf bytes = sample_write(original, &format_perfetto);
	uint64_t events = 0;

	for (size_t len = 1; len <= bytes.len; len++) {
		struct trace *copy = sample_read((struct str){ bytes.data, len }, &format_perfetto);
		struct writer *writer = writer_for_fd(-1, false);
		struct replay result;

		struct sink *sink = format_perfetto.new_sink(writer);
		ck_assert_int_eq(replay_run(copy, NULL, sink, NULL, &result), 0);
		ck_assert_uint_ge(result.events, events);
		ck_assert_uint_eq(copy->inputs.items[0]->repairs[REPAIR_MALFORMED], 0);
		ck_assert_uint_eq(copy->notes.len, len < bytes.len);
		ck_assert(len == bytes.len || strstr(copy->notes.items[0], "cut short"));
		events = result.events;
		sink->free(sink);
		writer_free(writer);
		trace_free(copy);
	}
	ck_assert_uint_gt(events, 20);
	buf_free(&bytes);
	trace_free(original);
}
END_TEST

START_TEST(no_text_of_a_user_is_where_perfetto_guesses_the_format)
{
	for (int variant = 0; variant < 4 * 56; variant++) {
		struct trace *trace = trace_new();
		struct input *input = trace_add_input(trace, STR("sample"));
		struct process *process = input_process(input, 1);
		struct event event = { .kind = EVENT_INSTANT,
				       .ts_ns = INT64_C(1) << variant / 4,
				       .track = process_thread(process, 1) };

		input->has_wall_clock = variant & 1;
		input->wall_offset_ns = INT64_C(1700000000000000000);
		process->has_sort_index = variant & 2;
		process->name = STR("# tracer");
		ck_assert_int_ge(input_add(input, &event), 0);

		struct buf bytes = sample_write(trace, &format_perfetto);
		ck_assert_int_ge((char *)memmem(bytes.data, bytes.len, "# tracer", 8) - bytes.data,
				 128);
		buf_free(&bytes);
		trace_free(trace);
	}
}
END_TEST

UNIT_SUITE(roundtrip, no_text_of_a_user_is_where_perfetto_guesses_the_format,
	   perfetto_reads_back_the_same,
	   perfetto_reads_back_the_same_when_tracks_compete_for_sequences, json_reads_back_the_same,
	   sqlite_reads_back_the_same, a_perfetto_file_cut_anywhere_yields_its_start_and_says_so)
