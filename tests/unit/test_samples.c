/* Stack samples, in the formats that no reader of text can bring them to. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "format/format.h"
#include "format/sqlite/sqlite.h"
#include "unit.h"

/* One span, and three samples of two stacks. */
static struct trace *sampled_trace(void)
{
	static const char *const leaves[] = { "read", "parse", "read" };
	struct trace *trace = trace_new();
	struct input *input = trace_add_input(trace, STR("test"));
	struct track *thread = process_thread(input_process(input, 7), 8);
	struct buf stack = { 0 };

	input_add(input, &(struct event){ EVENT_COMPLETE, .dur_ns = 9, .track = thread,
					  .site = trace_site(
						  trace, &(struct site){ .name = STR("span") }) });
	for (size_t i = 0; i < COUNT_OF(leaves); i++) {
		stack.len = 0;
		args_add_text(&stack, STR("app"), STR("main"));
		args_add_text(&stack, STR("lib.so"), str_from(leaves[i]));
		input_add(input, &(struct event){ EVENT_SAMPLE, .ts_ns = (int64_t)i,
						  .track = thread, .args = buf_str(&stack) });
	}
	buf_free(&stack);
	return trace;
}

static void play(struct sink *sink)
{
	struct trace *trace = sampled_trace();

	ck_assert_int_eq(replay_run(trace, NULL, sink, NULL, NULL), 0);
	sink->free(sink);
	trace_free(trace);
}

START_TEST(folded_stacks_count_samples_in_place_of_spans)
{
	int fd = memfd_create("folded", 0);
	struct writer *writer = writer_for_fd(fd, false);
	char text[100] = "";

	play(format_folded.new_sink(writer));
	ck_assert_int_eq(writer_commit(writer, NULL), 0);
	ck_assert_int_gt(pread(fd, text, sizeof(text) - 1, 0), 0);
	ck_assert_str_eq(text, "pid-7;main;read 2\npid-7;main;parse 1\n");
	ck_assert_ptr_nonnull(strstr(buf_text(&writer->remark), "not the spans"));
	writer_free(writer);
	file_close(&fd);
}
END_TEST

START_TEST(the_database_stores_each_stack_once)
{
	const char *sql = "select (select count(*) from frame) || ' ' || group_concat(tid || ':' ||"
			  " module || ':' || function) from (select * from sample join frame using"
			  " (stack_id) where depth = 1 order by ts)";
	sqlite3_stmt *statement;
	sqlite3 *db;

	ck_assert_int_eq(sqlite_open(&db, NULL, SQLITE_OPEN_READWRITE), 0);
	ck_assert_int_eq(sqlite_create(db), 0);
	play(sqlite_new_sink(db));
	ck_assert_int_eq(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
	ck_assert_int_eq(sqlite3_step(statement), SQLITE_ROW);
	ck_assert_str_eq((const char *)sqlite3_column_text(statement, 0),
			 "4 8:lib.so:read,8:lib.so:parse,8:lib.so:read");
	sqlite3_finalize(statement);
	sqlite3_close(db);
}
END_TEST

UNIT_SUITE(samples, folded_stacks_count_samples_in_place_of_spans,
	   the_database_stores_each_stack_once)
