/* write_kernel.c - switches and wake-ups as ftrace bundles, and stacks as perf samples. */
#include "format/perfetto/encoder.h"

#define BUNDLE_EVENTS 2048

enum column {
	COLUMN_TIME,
	COLUMN_STATE,
	COLUMN_NEXT,
	COLUMN_PRIORITY,
	COLUMN_NAME,
	COLUMN_COUNT
};

struct bundle {
	uint32_t cpu;
	unsigned events;
	const struct track *running;
	int64_t last_switch_ns; /* 0 at the start of a bundle */
	struct buf columns[COLUMN_COUNT];
	struct buf wakeups;
};

struct kernel_encoder {
	ARRAY(struct bundle *) bundles;
	struct map by_cpu;
	struct bundle *latest; /* most events follow another on their CPU */
	bool sampling;
	struct intern modules, functions, frames, stacks;
	struct buf stack;
};

static void add_switches(struct buf *out, struct bundle *bundle)
{
	static const uint32_t tags[COLUMN_COUNT] = {
		COMPACT_TIMES,	    COMPACT_STATES,	  COMPACT_NEXTS,
		COMPACT_PRIORITIES, COMPACT_NAME_INDEXES,
	};
	size_t compact = pb_open(out, BUNDLE_COMPACT);

	/* By enum switch_name. Threads have their names from their descriptors. */
	pb_add_bytes(out, COMPACT_NAME, STR(""));
	pb_add_bytes(out, COMPACT_NAME, STR("swapper"));
	pb_add_bytes(out, COMPACT_NAME, STR(""));
	for (int i = 0; i < COLUMN_COUNT; i++) {
		pb_add_bytes(out, tags[i], buf_str(&bundle->columns[i]));
		bundle->columns[i].len = 0;
	}
	pb_close(out, compact);
}

static void flush_bundle(struct buf *out, struct bundle *bundle)
{
	if (!bundle->events)
		return;

	size_t packet = pb_open(out, TRACE_PACKET);
	size_t nested = pb_open(out, PACKET_FTRACE);
	pb_add(out, BUNDLE_CPU, bundle->cpu);
	buf_add(out, bundle->wakeups.data, bundle->wakeups.len);
	if (bundle->columns[COLUMN_TIME].len)
		add_switches(out, bundle);
	pb_close(out, nested);
	pb_close(out, packet);
	bundle->wakeups.len = bundle->events = bundle->last_switch_ns = 0;
}

static void add_switch(struct bundle *bundle, const struct event *event, const struct track *next,
		       enum switch_name name)
{
	bool filler = name == SWITCH_FILLER;

	pb_add_varint(&bundle->columns[COLUMN_TIME], event->ts_ns - bundle->last_switch_ns);
	pb_add_varint(&bundle->columns[COLUMN_STATE], filler ? 1 : event->id);
	pb_add_varint(&bundle->columns[COLUMN_NEXT], next->tid);
	pb_add_varint(&bundle->columns[COLUMN_PRIORITY], event->priority);
	pb_add_varint(&bundle->columns[COLUMN_NAME], name);
	bundle->last_switch_ns = event->ts_ns;
	bundle->running = next;
}

/* The compact form would take the waker from the last switch, which may not have been recorded. */
static void add_wakeup(struct buf *out, const struct event *event)
{
	size_t outer = pb_open(out, BUNDLE_EVENT);

	pb_add(out, FTRACE_TIME, event->ts_ns);
	pb_add(out, FTRACE_TID, event->track->tid);

	size_t waking = pb_open(out, FTRACE_WAKING);
	pb_add(out, WAKING_TID, event->other->tid);
	pb_add(out, WAKING_PRIORITY, event->priority);
	pb_add(out, WAKING_CPU, event->id);
	pb_close(out, waking);
	pb_close(out, outer);
}

static void write_scheduling(struct encoder *encoder, const struct event *event)
{
	struct kernel_encoder *kernel = encoder->kernel;
	struct bundle *bundle = kernel->latest && kernel->latest->cpu == event->cpu
					? kernel->latest
					: map_get(&kernel->by_cpu, event->cpu, 0);

	if (!bundle) {
		bundle = MEM_NEW(struct bundle);
		bundle->cpu = event->cpu;
		map_put(&kernel->by_cpu, event->cpu, 0, bundle);
		ARRAY_PUSH(kernel->bundles, bundle);
	}
	kernel->latest = bundle;
	encoder_row(encoder, event->other);
	if (event->kind == EVENT_WAKEUP) {
		add_wakeup(&bundle->wakeups, event);
	} else {
		if (bundle->running != event->track)
			add_switch(bundle, event, event->track, SWITCH_FILLER);
		add_switch(bundle, event, event->other,
			   event->other->tid ? SWITCH_TO_THREAD : SWITCH_TO_IDLE);
	}
	if (++bundle->events == BUNDLE_EVENTS)
		flush_bundle(encoder->out, bundle);
}

/* Returns true if `text` has only now got its number. */
static bool number_anew(struct intern *names, struct str text, uint32_t *iid)
{
	size_t known = names->map.len;

	*iid = intern_number(names, text);
	return *iid > known;
}

static uint32_t intern_module(struct buf *out, struct kernel_encoder *kernel, struct str module)
{
	uint32_t iid;

	if (number_anew(&kernel->modules, module, &iid)) {
		encoder_add_entry(out, INTERNED_PATH, iid, module);

		size_t mapping = pb_open(out, INTERNED_MAPPING);
		pb_add(out, ENTRY_IID, iid);
		pb_add(out, MAPPING_PATH, iid);
		pb_close(out, mapping);
	}
	return iid;
}

static uint32_t intern_frame(struct buf *out, struct kernel_encoder *kernel, const struct arg *arg)
{
	uint32_t parts[2] = { intern_module(out, kernel, arg->key) };
	uint32_t iid;

	if (number_anew(&kernel->functions, arg->text, &parts[1]))
		encoder_add_entry(out, INTERNED_FUNCTION, parts[1], arg->text);
	if (number_anew(&kernel->frames, (struct str){ (char *)parts, sizeof(parts) }, &iid)) {
		size_t frame = pb_open(out, INTERNED_FRAME);

		pb_add(out, ENTRY_IID, iid);
		pb_add(out, FRAME_MAPPING, parts[0]);
		pb_add(out, FRAME_FUNCTION, parts[1]);
		pb_close(out, frame);
	}
	return iid;
}

static uint32_t intern_stack(struct buf *out, struct kernel_encoder *kernel, struct str frames)
{
	struct arg frame;
	uint32_t iid;

	if (!number_anew(&kernel->stacks, frames, &iid))
		return iid;

	size_t interned = pb_open(out, PACKET_INTERNED);
	kernel->stack.len = 0;
	pb_add(&kernel->stack, ENTRY_IID, iid);
	while (args_next(&frames, &frame))
		pb_add(&kernel->stack, STACK_FRAME, intern_frame(out, kernel, &frame));
	pb_add_bytes(out, INTERNED_STACK, buf_str(&kernel->stack));
	pb_close(out, interned);
	return iid;
}

static void forget_stacks(struct kernel_encoder *kernel)
{
	intern_free(&kernel->modules);
	intern_free(&kernel->functions);
	intern_free(&kernel->frames);
	intern_free(&kernel->stacks);
}

static void write_sample(struct encoder *encoder, const struct event *event)
{
	struct kernel_encoder *kernel = encoder->kernel;
	struct buf *out = encoder->out;
	size_t most_frames = event->args.len / sizeof(struct arg_head);
	size_t packet = pb_open(out, TRACE_PACKET);

	pb_add(out, PACKET_TIMESTAMP, event->ts_ns);
	pb_add(out, PACKET_SEQUENCE, SAMPLE_SEQUENCE);
	if (!kernel->sampling || kernel->stacks.map.len == INTERN_MAX ||
	    kernel->frames.map.len + most_frames > INTERN_MAX) {
		pb_add(out, PACKET_FLAGS, FLAG_STATE_CLEARED);
		forget_stacks(kernel);
		kernel->sampling = true;
	}

	uint32_t stack = intern_stack(out, kernel, event->args);
	size_t sample = pb_open(out, PACKET_SAMPLE);
	pb_add(out, SAMPLE_CPU, event->cpu);
	pb_add(out, SAMPLE_PID, event->track->process ? event->track->process->pid : 0);
	pb_add(out, SAMPLE_TID, event->track->tid);
	pb_add(out, SAMPLE_STACK, stack);
	pb_close(out, sample);
	pb_close(out, packet);
}

void encoder_kernel_event(struct encoder *encoder, const struct event *event)
{
	if (!encoder->kernel)
		encoder->kernel = MEM_NEW(struct kernel_encoder);
	encoder_row(encoder, event->track);
	if (event->kind == EVENT_SAMPLE)
		write_sample(encoder, event);
	else
		write_scheduling(encoder, event);
}

void encoder_kernel_flush(struct encoder *encoder)
{
	for (size_t i = 0; encoder->kernel && i < encoder->kernel->bundles.len; i++)
		flush_bundle(encoder->out, encoder->kernel->bundles.items[i]);
}

void encoder_kernel_free(struct kernel_encoder *kernel)
{
	if (!kernel)
		return;
	for (size_t i = 0; i < kernel->bundles.len; i++) {
		struct bundle *bundle = kernel->bundles.items[i];

		for (int column = 0; column < COLUMN_COUNT; column++)
			buf_free(&bundle->columns[column]);
		buf_free(&bundle->wakeups);
		free(bundle);
	}
	free(kernel->bundles.items);
	map_free(&kernel->by_cpu);
	forget_stacks(kernel);
	buf_free(&kernel->stack);
	free(kernel);
}
