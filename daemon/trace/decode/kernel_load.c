#include "trace/decode/kernel_load.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "trace/decode/kernel_switches.h"
#include "trace/decode/symbols.h"

struct module {
	struct str path;
	struct symbols_module *symbols; /* NULL if its file is not the one that was mapped */
};

struct loader {
	struct chunk_file *file;
	struct input *input;
	struct lives *lives;
	struct switches *switches;
	struct symbols *symbols;
	struct buf args;
	/* Of the chunk being read. */
	struct kernel_chunk chunk;
	ARRAY(struct kernel_record) threads;
	ARRAY(struct module) modules;
};

static const struct kernel_record *thread_of(const struct loader *loader, uint64_t number)
{
	return number - 1 < loader->threads.len ? &loader->threads.items[number - 1] : NULL;
}

static bool is_life(const struct kernel_record *record)
{
	return record->kind >= KERNEL_START && record->kind <= KERNEL_EXIT;
}

static int add(struct loader *loader, struct event *event, struct str category, struct str name)
{
	struct site site = { .level = LEVEL_INFO, .category = category, .name = name };

	event->site = trace_site(loader->input->trace, &site);
	event->args = buf_str(&loader->args);
	return input_add(loader->input, event);
}

static int add_interrupt(struct loader *loader, const struct kernel_record *record)
{
	bool is_hard = record->kind == KERNEL_IRQ;
	int64_t dur_ns = (int64_t)MIN(record->irq.dur_ns, (uint64_t)record->ts_ns);
	struct event event = { .kind = EVENT_COMPLETE,
			       .ts_ns = record->ts_ns - dur_ns,
			       .dur_ns = dur_ns,
			       .track = input_cpu(loader->input,
						  record->irq.cpu % KERNEL_CPUS_MAX) };

	args_add_int(&loader->args, is_hard ? STR("irq") : STR("vec"), (int64_t)record->irq.number);
	if (is_hard)
		args_add_text(&loader->args, STR("ret"),
			      record->irq.is_handled ? STR("handled") : STR("unhandled"));
	return add(loader, &event, is_hard ? STR("irq") : STR("softirq"), record->texts[0]);
}

static int add_counter(struct loader *loader, const struct kernel_record *record)
{
	const struct kernel_record *thread = thread_of(loader, record->counter.thread);
	struct process *process = thread ? lives_track(loader->lives, thread)->process : NULL;
	size_t which = record->counter.which % KERNEL_COUNTERS;
	struct str name = str_from(kernel_counters[which].name);
	struct event event = { .kind = EVENT_COUNTER,
			       .ts_ns = record->ts_ns,
			       .track = input_track(loader->input, TRACK_COUNTER, process, NULL,
						    name),
			       .id = record->counter.value };

	event.track->unit = str_from(kernel_counters[which].unit);
	return add(loader, &event, STR(KERNEL_CATEGORY), name);
}

static int add_mark(struct loader *loader, const struct kernel_record *record, struct str name,
		    struct str key)
{
	struct event event = { .kind = EVENT_INSTANT,
			       .ts_ns = record->ts_ns,
			       .track = input_track(loader->input, TRACK_HOST, NULL, NULL,
						    STR("")) };

	args_add_int(&loader->args, key, (int64_t)record->numbers[0]);
	return add(loader, &event, STR(WIRE_OWN_CATEGORY), name);
}

static void add_module(struct loader *loader, const struct kernel_record *record)
{
	struct module module = { .path = record->texts[0] };
	char *path = mem_copy(module.path.text, module.path.len);
	struct stat info;

	if (!record->module.inode ||
	    (stat(path, &info) == 0 && info.st_ino == record->module.inode))
		module.symbols =
			symbols_module(loader->symbols, module.path, record->texts[1], RIGHTS_OWN);
	free(path);
	ARRAY_PUSH(loader->modules, module);
}

static void add_frame(struct loader *loader, uint64_t number, uint64_t offset)
{
	struct module module = number - 1 < loader->modules.len
				       ? loader->modules.items[number - 1]
				       : (struct module){ STR("[unknown]") };
	bool is_kernel = str_equal(module.path, STR(SYMBOLS_KERNEL));
	struct str name = STR("");
	char place[128];

	if (module.symbols)
		name = (is_kernel ? symbols_at_address : symbols_at_offset)(module.symbols, offset);
	/* Where the kernel lies in memory is a secret, and a trace is made to be passed on. */
	if (!name.len && (is_kernel || !str_starts(module.path, STR("/"))))
		name = module.path;
	if (!name.len && module.path.len) {
		const char *file =
			(const char *)memrchr(module.path.text, '/', module.path.len) + 1;

		snprintf(place, sizeof(place), "%.*s+0x%" PRIx64,
			 (int)MIN(module.path.text + module.path.len - file, 100), file, offset);
		name = str_from(place);
	}
	args_add_text(&loader->args, module.path, name);
}

static int add_sample(struct loader *loader, const struct kernel_record *record)
{
	const struct kernel_record *thread = thread_of(loader, record->sample.thread);
	struct str frames = record->texts[0];
	uint64_t module, offset;

	if (!thread)
		return 0;
	while (kernel_take_number(&frames, &module) && kernel_take_number(&frames, &offset))
		add_frame(loader, module, offset);
	return input_add(loader->input,
			 &(struct event){ .kind = EVENT_SAMPLE,
					  .ts_ns = record->ts_ns,
					  .track = lives_track(loader->lives, thread),
					  .cpu = record->sample.cpu % KERNEL_CPUS_MAX,
					  .args = buf_str(&loader->args) });
}

static int add_event(struct loader *loader, const struct kernel_record *record)
{
	loader->args.len = 0;
	switch (record->kind) {
	case KERNEL_SWITCH:
	case KERNEL_WAKEUP:
		switches_count(loader->switches, record->ts_ns);
		return 0;
	case KERNEL_IRQ:
	case KERNEL_SOFTIRQ:
		return add_interrupt(loader, record);
	case KERNEL_SAMPLE:
		return add_sample(loader, record);
	case KERNEL_COUNTER:
		return add_counter(loader, record);
	case KERNEL_LOST:
		return add_mark(loader, record, STR("kernel events lost"), STR("events"));
	case KERNEL_RESUMED:
		return add_mark(loader, record, STR("kernel events resumed"), STR("cpu"));
	default:
		if (is_life(record) && thread_of(loader, record->life.thread))
			lives_track(loader->lives, thread_of(loader, record->life.thread));
		return 0;
	}
}

static int read_events(struct loader *loader, const struct indexed_chunk *indexed)
{
	bool has_switches = indexed->thread == KERNEL_LANE_CPUS;
	struct kernel_record record;
	int r = kernel_chunk_load(&loader->chunk, loader->file->fd, indexed->place);

	if (r < 0)
		return r;
	counts_add(&loader->input->counts, stored_counts(loader->chunk.head));
	loader->threads.len = loader->modules.len = 0;
	if (has_switches) {
		switches_add_chunk(loader->switches, indexed->place);
		switches_add_thread(loader->switches, input_idle_thread(loader->input));
	}
	while (r == 0 && kernel_read(&loader->chunk.reader, &record)) {
		if (record.kind == KERNEL_THREAD) {
			ARRAY_PUSH(loader->threads, record);
			if (has_switches)
				switches_add_thread(loader->switches,
						    lives_track(loader->lives, &record));
		} else if (record.kind == KERNEL_MODULE) {
			add_module(loader, &record);
		} else if (kernel_chunk_shows(&loader->chunk)) {
			r = add_event(loader, &record);
		}
	}
	loader->input->repairs[REPAIR_MALFORMED] += loader->chunk.reader.is_malformed;
	return r;
}

static int read_lives(struct loader *loader, struct chunk_place place)
{
	struct kernel_record record;
	int r = kernel_chunk_load(&loader->chunk, loader->file->fd, place);

	loader->threads.len = 0;
	while (kernel_read(&loader->chunk.reader, &record)) {
		if (record.kind == KERNEL_THREAD)
			ARRAY_PUSH(loader->threads, record);
		else if (is_life(&record) && kernel_chunk_shows(&loader->chunk) &&
			 thread_of(loader, record.life.thread))
			lives_add(loader->lives, thread_of(loader, record.life.thread), &record);
	}
	return r;
}

int kernel_load(struct chunk_file *file, struct lives *lives, const struct indexed_chunk *chunks,
		size_t count)
{
	struct loader loader = { file, file->input, lives, switches_new(file), symbols_new() };
	int r = 0;

	/* Deaths come first: they tell apart the processes that had one pid. */
	for (size_t i = 0; r == 0 && i < count; i++)
		if (chunks[i].thread == KERNEL_LANE_LIVES)
			r = read_lives(&loader, chunks[i].place);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = read_events(&loader, &chunks[i]);
	if (r == 0)
		r = lives_draw(lives);
	switches_finish(loader.switches);
	symbols_free(loader.symbols);
	buf_free(&loader.args);
	free(loader.chunk.head);
	free(loader.threads.items);
	free(loader.modules.items);
	return r;
}
