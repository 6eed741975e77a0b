/* protobuf_cost FILE THREADS NAMES BURST ARGS PACK: writes spans straight to the Perfetto sink,
 * with each thread running for BURST spans at a time, and compressed as in a dump if PACK is 1.
 * Prints the events, then ns and bytes for each. */
#include <stdio.h>

#include "base/map.h"
#include "base/units.h"
#include "format/format.h"

#define SPANS 4000000

struct load {
	ARRAY(struct track *) threads;
	ARRAY(const struct site *) sites;
	unsigned burst;
	struct buf args;
};

static void make_load(struct load *load, struct input *input, char **argv)
{
	char name[32];

	for (int i = 0; i < atoi(argv[2]); i++)
		ARRAY_PUSH(load->threads,
			   process_thread(input_process(input, 1000 + i / 8 * 8), 1000 + i));
	for (int i = 0; i < atoi(argv[3]); i++) {
		snprintf(name, sizeof(name), "function_%d", i);
		ARRAY_PUSH(load->sites,
			   trace_site(input->trace, &(struct site){ .level = LEVEL_INFO,
								    .line = 1 + i,
								    .category = STR("app"),
								    .name = str_from(name),
								    .file = STR("src/app.c") }));
	}
	load->burst = atoi(argv[4]);
	if (atoi(argv[5])) {
		args_add_int(&load->args, STR("rows"), 1234);
		args_add_int(&load->args, STR("shard"), 7);
		args_add_text(&load->args, STR("table"), STR("accounts"));
	}
}

static void play(const struct load *load, struct sink *sink)
{
	struct event event = { .args = buf_str(&load->args),
			       .begin_args_len = load->args.len,
			       .dur_ns = 20 };

	for (unsigned span = 0, turn = 0; span < SPANS && load->threads.len; turn++) {
		event.track = load->threads.items[turn % load->threads.len];
		for (unsigned i = 0; i < load->burst && span < SPANS; i++, span++) {
			event.site =
				load->sites.items[(map_mix(span) >> 32) * load->sites.len >> 32];
			event.kind = EVENT_BEGIN;
			event.ts_ns += 20;
			sink->event(sink, &event);
			event.kind = EVENT_END;
			event.ts_ns += 20;
			sink->event(sink, &event);
		}
	}
}

int main(int argc, char **argv)
{
	struct load load = { 0 };
	struct writer *writer;

	if (argc != 7 || writer_open(&writer, argv[1], false) < 0)
		return 2;
	writer->is_urgent = !atoi(argv[6]);

	struct replay replay = { .trace = trace_new() };
	struct sink *sink = format_perfetto.new_sink(writer);
	make_load(&load, trace_add_input(replay.trace, STR("bench")), argv);

	int64_t start_ns = units_now_ns(CLOCK_PROCESS_CPUTIME_ID);
	sink->start(sink, &replay);
	play(&load, sink);
	sink->finish(sink, &replay);

	uint64_t bytes = 0;
	int r = writer_commit(writer, &bytes);
	printf("%d %f %f\n", 2 * SPANS,
	       (double)(units_now_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / (2 * SPANS),
	       (double)bytes / (2 * SPANS));
	sink->free(sink);
	writer_free(writer);
	trace_free(replay.trace);
	free(load.threads.items);
	free(load.sites.items);
	buf_free(&load.args);
	return r < 0;
}
