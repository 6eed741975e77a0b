#include "sample_trace.h"

#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/map.h"
#include "base/units.h"

#define YEAR_NS (NS_PER_S * 3600 * 24 * 365)
#define CPUS 2

struct maker {
	uint64_t seed;
	struct sample_shape shape;
	struct input *input;
	ARRAY(struct track *) threads;
	struct track *running[CPUS];
	int64_t now_ns;
	struct buf args;
	struct chain chain;
	struct site unlisted;
};

static void must(int result)
{
	if (result < 0) {
		fprintf(stderr, "sample trace: %s\n", strerror(-result));
		abort();
	}
}

static uint64_t pick(struct maker *maker, uint64_t limit)
{
	return map_mix(++maker->seed) % limit;
}

static uint64_t any_number(struct maker *maker)
{
	uint64_t bits = pick(maker, UINT64_MAX);

	return bits >> pick(maker, 64);
}

static struct str any_text(struct maker *maker)
{
	static const char *const texts[] = {
		"",	    "plain", "two words", "\"quoted\" \\ \n\t\x01\x7f", "zażółć 🧵",
		"# tracer",
	};

	return str_from(texts[pick(maker, COUNT_OF(texts))]);
}

static struct track *any_thread(struct maker *maker)
{
	return maker->threads.items[pick(maker, maker->threads.len)];
}

static const struct site *site_number(struct maker *maker, unsigned number)
{
	static const char *const categories[] = { "db", "net,io", "" };
	char name[32];

	snprintf(name, sizeof(name), number % 7 ? "name %u" : "ñ\"%u", number);
	return trace_site(maker->input->trace,
			  &(struct site){ .name = str_from(name),
					  .category = str_from(categories[number % 3]),
					  .level = number % 5 ? LEVEL_INFO : number / 5 % 4,
					  .file = number % 2 ? STR("src/a.c") : STR(""),
					  .line = number % 2 ? number : 0 });
}

static void add_arg(struct maker *maker, struct str key)
{
	struct arg arg = { .key = key, .type = pick(maker, ARG_JSON + 1) };

	arg.bits = any_number(maker);
	if (arg.type == ARG_BOOL)
		arg.bits &= 1;
	else if (arg.type == ARG_REAL)
		arg.real = (double)arg.integer / 7;
	arg.text = arg.type == ARG_JSON ? STR("{\"a\":[1,null,\"x\"]}") : any_text(maker);
	args_add(&maker->args, &arg);
}

static void decorate(struct maker *maker, struct event *event)
{
	bool end = event->kind == EVENT_END || event->kind == EVENT_ASYNC_END;

	if (!end)
		event->site = site_number(maker, pick(maker, maker->shape.names));
	if (!end && !pick(maker, 20)) {
		/* As happens past the cap on distinct names. */
		maker->unlisted = *event->site;
		maker->unlisted.index = 0;
		event->site = &maker->unlisted;
	}
	if (!pick(maker, 3))
		add_arg(maker, end ? STR("result") : STR("rows"));
	if (!end && !pick(maker, 6))
		add_arg(maker, STR("a key of some length"));
	if (!end && !pick(maker, 6)) {
		maker->chain.high = pick(maker, 2);
		maker->chain.low = any_number(maker) | 1;
		maker->chain.span = any_number(maker);
		maker->chain.parent = any_number(maker);
		event->chain = &maker->chain;
	}
}

static void make_counter(struct maker *maker, struct event *event)
{
	struct track *thread = event->track;
	unsigned scope = pick(maker, 3);

	event->site = site_number(maker, pick(maker, 2));
	event->track = input_track(maker->input, TRACK_COUNTER, scope ? thread->process : NULL,
				   scope == 2 ? thread : NULL, event->site->name);
	event->track->unit = event->site->line ? STR("bytes") : STR("req/s");
	event->id = any_number(maker);
	if (pick(maker, 2)) {
		event->flags = EVENT_REAL;
		event->real = (double)event->integer / 3;
	}
}

static struct track *device_track(struct maker *maker, struct process *owner)
{
	struct process *device = input_device(maker->input, owner, STR("GPU"));
	bool copy = pick(maker, 2);
	struct track *track = input_track(maker->input, TRACK_VIRTUAL, device, NULL,
					  copy ? STR("copy") : STR("stream 7"));

	device->label = STR("GPU 0");
	device->has_sort_index = track->has_sort_index = true;
	device->sort_index = 5000000;
	track->sort_index = copy ? -1 : 7;
	return track;
}

static void make_program_event(struct maker *maker, struct event *event)
{
	struct process *process = event->track->process;

	if (event->kind == EVENT_COUNTER)
		return make_counter(maker, event);
	if (event->kind == EVENT_STEP) {
		event->site = site_number(maker, 1);
		event->id = pick(maker, 100);
		return;
	}
	if (event->kind == EVENT_FLOW_OUT || event->kind == EVENT_FLOW_IN ||
	    event->kind == EVENT_FLOW_STEP) {
		event->site = site_number(maker, 3);
		event->id = pick(maker, 4);
		return;
	}
	decorate(maker, event);
	if (event->kind == EVENT_ASYNC_BEGIN || event->kind == EVENT_ASYNC_END) {
		event->key = process->index;
		event->id = (UINT64_C(1) << 60) + pick(maker, 3);
		event->lane = pick(maker, 2) ? STR("requests") : STR("");
	} else if (event->kind == EVENT_COMPLETE) {
		event->track = device_track(maker, process);
		event->dur_ns = (int64_t)pick(maker, 20000);
	} else if (event->kind == EVENT_INSTANT && !pick(maker, 3)) {
		bool host = pick(maker, 2);

		event->track = input_track(maker->input, host ? TRACK_HOST : TRACK_PROCESS,
					   host ? NULL : process, NULL, STR(""));
	}
}

static void make_kernel_event(struct maker *maker, struct event *event)
{
	if (!pick(maker, 8)) {
		event->kind = EVENT_COMPLETE;
		event->track = input_cpu(maker->input, pick(maker, CPUS));
		event->site =
			trace_site(maker->input->trace, &(struct site){ .level = LEVEL_INFO,
									.category = STR("softirq"),
									.name = STR("TIMER") });
		args_add_int(&maker->args, STR("vec"), 1);
		event->dur_ns = 5;
		maker->now_ns += 6;
		return;
	}
	event->cpu = pick(maker, CPUS);
	event->kind = EVENT_SWITCH + pick(maker, maker->shape.stacks ? 3 : 2);
	if (event->kind == EVENT_SAMPLE) {
		for (unsigned frames = 1 + pick(maker, 4); frames--;)
			args_add_text(&maker->args, frames % 2 ? STR("/lib/libc.so.6") : STR("app"),
				      site_number(maker, pick(maker, maker->shape.names))->name);
		return;
	}
	event->other = any_thread(maker);
	event->priority = (int16_t)(100 + pick(maker, 40));
	event->id = pick(maker, 2);
	if (event->kind == EVENT_WAKEUP)
		return;
	if (!pick(maker, 4))
		event->other = input_idle_thread(maker->input);
	/* Now and then a switch is missing. */
	if (maker->running[event->cpu] && pick(maker, 8))
		event->track = maker->running[event->cpu];
	maker->running[event->cpu] = event->other;
}

static void add_event(struct maker *maker)
{
	static const enum event_kind kinds[] = {
		EVENT_BEGIN,	EVENT_BEGIN,	EVENT_BEGIN,	 EVENT_END,
		EVENT_END,	EVENT_END,	EVENT_END,	 EVENT_INSTANT,
		EVENT_COUNTER,	EVENT_FLOW_OUT, EVENT_FLOW_IN,	 EVENT_FLOW_STEP,
		EVENT_COMPLETE, EVENT_STEP,	EVENT_ASYNC_END, EVENT_ASYNC_BEGIN,
	};
	struct event event = { .kind = kinds[pick(maker, COUNT_OF(kinds))] };

	maker->now_ns += pick(maker, 4) ? (int64_t)pick(maker, 3000) : 0;
	maker->args.len = 0;
	event.ts_ns = maker->now_ns;
	/* Threads take turns at being busy. */
	event.track = pick(maker, 2)
			      ? any_thread(maker)
			      : maker->threads.items[maker->now_ns / 300000 % maker->threads.len];
	if (maker->shape.kernel && !pick(maker, 6))
		make_kernel_event(maker, &event);
	else
		make_program_event(maker, &event);
	event.args = buf_str(&maker->args);
	must(input_add(maker->input, &event));
}

static void add_threads(struct maker *maker)
{
	struct process *process = NULL;

	for (unsigned i = 0; i < maker->shape.threads; i++) {
		if (i % 3 == 0) {
			/* The second process reuses the pid of the first. */
			process = input_new_process(maker->input, 100 + (i == 3 ? 0 : (int32_t)i));
			process->name = site_number(maker, i)->name;
			process->inner_pid = (int32_t)pick(maker, 2);
			process->parent_pid = 1;
			process->cgroup = pick(maker, 2) ? STR("/system.slice/a.service") : STR("");
		}

		struct track *thread = process_thread(process, process->real_pid + (int32_t)i % 3);
		thread->name = STR("worker \"one\"");
		ARRAY_PUSH(maker->threads, thread);
	}
}

struct trace *sample_trace(uint64_t seed, struct sample_shape shape)
{
	struct trace *trace = trace_new();
	struct maker maker = { .seed = seed << 32, .shape = shape, .now_ns = YEAR_NS };

	maker.input = trace_add_input(trace, STR("sample"));
	maker.input->has_wall_clock = true;
	maker.input->wall_offset_ns = INT64_C(1700000000123456789);
	json_add_str(trace->metadata, "host_name", STR("rack \"7\""));
	cJSON_AddNumberToObject(cJSON_AddObjectToObject(trace->metadata, "job"), "rank", 2);
	add_threads(&maker);
	assert(maker.threads.len);
	for (unsigned i = 0; i < shape.events; i++)
		add_event(&maker);
	free(maker.threads.items);
	buf_free(&maker.args);
	return trace;
}

struct buf sample_write(struct trace *trace, const struct format *format)
{
	int fd = memfd_create("trace", MFD_CLOEXEC);
	struct writer *writer = writer_for_fd(fd, false);
	struct sink *sink = format->new_sink(writer);
	struct buf bytes = { 0 };
	uint64_t size;

	must(replay_run(trace, NULL, sink, NULL, NULL));
	must(writer_commit(writer, &size));
	must(file_read_at(fd, buf_reserve(&bytes, size), size, 0));
	bytes.len = size;
	sink->free(sink);
	writer_free(writer);
	close(fd);
	return bytes;
}

struct trace *sample_read(struct str bytes, const struct format *format)
{
	struct trace *trace = trace_new();
	struct reader *reader = reader_for_bytes(bytes);
	char path[] = "/tmp/weft-sample-XXXXXX";

	if (format->needs_path) {
		int fd = mkstemp(path);

		must(file_write(fd, bytes.text, bytes.len));
		close(fd);
		reader->path = path;
		reader->file_bytes = bytes.len;
	}

	int r = format->read(reader, trace_add_input(trace, STR("copy")));
	if (format->needs_path)
		unlink(path);
	if (reader_failure(reader))
		fprintf(stderr, "%s\n", reader_failure(reader));
	must(r);
	reader_free(reader);
	return trace;
}
