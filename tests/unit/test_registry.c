#include <errno.h>

#include "base/json.h"
#include "trace/fields.h"
#include "witness.h"

START_TEST(reused_ids_get_new_numbers_and_count_only_within_an_input)
{
	struct trace *trace = trace_new();
	struct input *input = trace_add_input(trace, STR("a"));
	struct input *other = trace_add_input(trace, STR("b"));
	struct process *first = input_process(input, 7);

	ck_assert_int_eq(process_thread(first, 7)->tid, 7);
	ck_assert_int_eq(process_thread(first, 8)->tid, 8);

	struct process *second = input_new_process(input, 7);

	ck_assert_ptr_eq(input_process(input, 7), second);
	ck_assert_int_eq(second->pid, 7 + (1 << 22));
	ck_assert_int_eq(process_thread(second, 7)->tid, second->pid);
	ck_assert_int_eq(process_thread(second, 8)->tid, 8 + (1 << 22));
	ck_assert_int_eq(process_thread(input_process(other, 7), 8)->tid, 8 + (2 << 22));
	ck_assert_uint_eq(input->repairs[REPAIR_REUSED_PID], 1);
	ck_assert_uint_eq(input->repairs[REPAIR_REUSED_TID], 1);
	ck_assert_uint_eq(other->repairs[REPAIR_REUSED_PID] + other->repairs[REPAIR_REUSED_TID], 0);
	trace_free(trace);
}
END_TEST

START_TEST(ids_stay_unique_whatever_the_real_ones_are)
{
	const int32_t ids[] = { 0, 1, -1, INT32_MIN, INT32_MAX, 1 + (1 << 22), 0x70000003 };
	struct trace *trace = trace_new();
	struct input *input = trace_add_input(trace, STR("a"));
	struct map taken = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 4000; i++) {
		struct process *process =
			input_new_process(input, ids[unit_random(&seed, COUNT_OF(ids))]);

		process_thread(process, ids[unit_random(&seed, COUNT_OF(ids))]);
		input_track(input, TRACK_VIRTUAL, input_device(input, process, STR("gpu")), NULL,
			    STR("stream"));
	}
	for (size_t i = 0; i < trace->processes.len; i++)
		map_put(&taken, trace->processes.items[i]->pid, 0, trace);
	for (size_t i = 0; i < trace->tracks.len; i++)
		map_put(&taken, trace->tracks.items[i]->tid, 1, trace);
	ck_assert_uint_eq(taken.len, 16000);
	ck_assert_ptr_null(map_get(&taken, 0, 1));
	map_free(&taken);
	trace_free(trace);
}
END_TEST

START_TEST(a_summary_reads_back_the_same)
{
	cJSON *summary = NULL;
	char *texts[2];

	for (int i = 0; i < 2; i++) {
		struct trace *trace = trace_new();
		struct input *input = trace_add_input(trace, STR("a"));
		struct witness witness = { 0 };

		if (summary) {
			input_restore_summary(input, summary);
		} else {
			input_process(input, 7)->counts = (struct counts){ 1, 2, 3 };
			input_new_process(input, 7)->name = STR("second");
			input->counts = (struct counts){ 1, 20, 3 };
			input->filtered = 4;
			trace_note(trace, "100%% cut");
		}
		witness_replay(&witness, trace, NULL, false);
		cJSON_Delete(summary);
		summary = replay_summary(&witness.result);
		texts[i] = cJSON_PrintUnformatted(summary);
		cJSON_Delete(summary);
		summary = cJSON_Parse(texts[i]);
		witness_free(&witness);
		trace_free(trace);
	}
	ck_assert_str_eq(texts[0], texts[1]);
	ck_assert_int_eq(json_get_int(json_get(summary, "events"), "emitted", 0), 24);
	ck_assert_int_eq(json_get_int(json_get(summary, "repairs"), "reused_pids", 0), 1);
	cJSON_Delete(summary);
	free(texts[0]);
	free(texts[1]);
}
END_TEST

START_TEST(fields_travel_as_arguments_and_leave_the_rest_alone)
{
	const struct chain chain = { 1, 0xab, 0, UINT64_MAX };
	struct buf args = { 0 }, text = { 0 };
	struct chain back;

	fields_to_args(&args, EVENT_UNFINISHED | EVENT_TRUNCATED, &chain);
	args_add(&args, &(struct arg){ .key = STR("x"), .type = ARG_REAL, .real = 0.1 });
	args_format(&text, buf_str(&args));
	ck_assert_str_eq(buf_text(&text),
			 "finished=false, truncated=true, chain_id=100000000000000ab, span_id=0, "
			 "parent_span_id=ffffffffffffffff, x=0.1");
	ck_assert_uint_eq(fields_from_args(&args, &back), EVENT_UNFINISHED | EVENT_TRUNCATED);
	ck_assert_mem_eq(&back, &chain, sizeof(chain));

	args_add_text(&args, STR("span_id"), STR("12"));
	args_add_int(&args, STR("finished"), 0);
	ck_assert_uint_eq(fields_from_args(&args, &back), 0);
	text.len = 0;
	args_format(&text, buf_str(&args));
	ck_assert_str_eq(buf_text(&text), "x=0.1, span_id=12, finished=0");
	buf_free(&args);
	buf_free(&text);
}
END_TEST

START_TEST(chains_and_levels_parse_as_people_type_them)
{
	struct chain chain;
	enum level level;

	ck_assert_int_eq(fields_parse_chain(STR("0xAb"), &chain), 0);
	ck_assert_uint_eq(chain.low, 0xab);
	ck_assert_int_eq(
		fields_parse_chain(STR("00-00000000000000010000000000000002-0000000000000003-01"),
				   &chain),
		0);
	ck_assert_mem_eq(&chain, &((struct chain){ 1, 2, 3 }), sizeof(chain));
	ck_assert_int_eq(fields_parse_chain(STR(""), &chain), -EINVAL);
	ck_assert_int_eq(fields_parse_chain(STR("12g"), &chain), -EINVAL);
	ck_assert_int_eq(fields_parse_level(STR("CRITICAL"), &level), 0);
	ck_assert_str_eq(fields_level_name(level), "critical");
	ck_assert_int_eq(fields_parse_level(STR("inf"), &level), -EINVAL);
}
END_TEST

UNIT_SUITE(registry, reused_ids_get_new_numbers_and_count_only_within_an_input,
	   ids_stay_unique_whatever_the_real_ones_are, a_summary_reads_back_the_same,
	   fields_travel_as_arguments_and_leave_the_rest_alone,
	   chains_and_levels_parse_as_people_type_them)
