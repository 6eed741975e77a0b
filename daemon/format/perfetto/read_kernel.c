/* read_kernel.c - switches, wake-ups and sampled stacks. */
#include <limits.h>

#include "format/perfetto/decoder.h"

#define FRAMES_MAX 1024 /* in one stack */

/* One row at a time of the packed arrays in a CompactSched: the time, then three more columns. */
struct columns {
	struct pb arrays[4];
	uint64_t row[4];
	uint64_t time_ns;
	bool has_row;
};

static struct track *thread_of(struct decoder *decoder, uint64_t tid)
{
	return decoder_thread(decoder, NULL, (int32_t)tid);
}

static void name_thread(struct decoder *decoder, struct track *thread, struct str name)
{
	if (!thread->name.len && name.len)
		thread->name = trace_keep(decoder->input->trace, name);
}

static void read_event(struct decoder *decoder, uint32_t cpu, struct str message)
{
	struct pb_field change = pb_find(message, FTRACE_SWITCH);
	struct pb_field waking = pb_find(message, FTRACE_WAKING);
	struct str body = pb_str(change.tag ? &change : &waking);
	struct event event = { .cpu = cpu, .ts_ns = (int64_t)pb_get(message, FTRACE_TIME) };

	if (change.tag) {
		event.kind = EVENT_SWITCH;
		event.track = thread_of(decoder, pb_get(body, SWITCH_PREVIOUS));
		event.other = thread_of(decoder, pb_get(body, SWITCH_NEXT));
		event.id = pb_get(body, SWITCH_STATE);
		event.priority = (int16_t)pb_get(body, SWITCH_PRIORITY);
		name_thread(decoder, event.other, pb_get_str(body, SWITCH_NEXT_NAME));
	} else if (waking.tag) {
		event.kind = EVENT_WAKEUP;
		event.track = thread_of(decoder, pb_get(message, FTRACE_TID));
		event.other = thread_of(decoder, pb_get(body, WAKING_TID));
		event.id = pb_get(body, WAKING_CPU);
		event.priority = (int16_t)pb_get(body, WAKING_PRIORITY);
	} else {
		decoder->skipped[SKIPPED_KERNEL]++;
		return;
	}
	decoder_add(decoder, &event);
}

static void next_row(struct columns *columns)
{
	columns->has_row = true;
	for (size_t i = 0; i < COUNT_OF(columns->row); i++)
		columns->has_row &= pb_varint(&columns->arrays[i], &columns->row[i]);
	columns->time_ns += columns->row[0];
}

static struct columns first_row(struct str compact, const uint32_t tags[4])
{
	struct columns columns = { 0 };

	for (size_t i = 0; i < COUNT_OF(columns.arrays); i++)
		columns.arrays[i] = pb_over(pb_get_str(compact, tags[i]));
	next_row(&columns);
	return columns;
}

/* The compact form leaves out the thread that acts: it is the one last switched to on that CPU. */
static void add_compact(struct decoder *decoder, enum event_kind kind, uint32_t cpu,
			const struct columns *columns, struct track *other)
{
	struct track *running = map_get(&decoder->running, cpu, 0);

	decoder_add(decoder, &(struct event){
				     .kind = kind,
				     .ts_ns = (int64_t)columns->time_ns,
				     .cpu = cpu,
				     .track = running ? running : input_idle_thread(decoder->input),
				     .other = other,
				     .id = columns->row[2],
				     .priority = (int16_t)columns->row[3],
			     });
}

static void read_compact(struct decoder *decoder, uint32_t cpu, struct str compact)
{
	struct columns switches =
		first_row(compact, (uint32_t[]){ COMPACT_TIMES, COMPACT_NEXTS, COMPACT_STATES,
						 COMPACT_PRIORITIES });
	struct columns wakings =
		first_row(compact, (uint32_t[]){ COMPACT_WAKE_TIMES, COMPACT_WAKE_TIDS,
						 COMPACT_WAKE_CPUS, COMPACT_WAKE_PRIORITIES });
	struct pb indexes = pb_over(pb_get_str(compact, COMPACT_NAME_INDEXES));
	ARRAY(struct str) names = { 0 };

	pb_for_each (field, compact)
		if (field.tag == COMPACT_NAME)
			ARRAY_PUSH(names, pb_str(&field));
	while (switches.has_row || wakings.has_row) {
		bool wakes = wakings.has_row &&
			     (!switches.has_row || wakings.time_ns < switches.time_ns);
		struct columns *columns = wakes ? &wakings : &switches;
		struct track *other = thread_of(decoder, columns->row[1]);
		uint64_t name = UINT64_MAX;

		if (!wakes && pb_varint(&indexes, &name) && name < names.len)
			name_thread(decoder, other, names.items[name]);
		if (!decoder->ours || name != SWITCH_FILLER)
			add_compact(decoder, wakes ? EVENT_WAKEUP : EVENT_SWITCH, cpu, columns,
				    other);
		if (!wakes)
			map_put(&decoder->running, cpu, 0, other);
		next_row(columns);
	}
	free(names.items);
}

void decoder_ftrace(struct decoder *decoder, struct str bundle)
{
	uint32_t cpu = pb_get(bundle, BUNDLE_CPU);

	pb_for_each (field, bundle) {
		if (field.tag == BUNDLE_EVENT)
			read_event(decoder, cpu, pb_str(&field));
		else if (field.tag == BUNDLE_COMPACT)
			read_compact(decoder, cpu, pb_str(&field));
	}
}

static void add_frame(struct decoder *decoder, const struct read_sequence *sequence, uint64_t iid)
{
	struct str frame = sequence_lookup(sequence, INTERNED_FRAME, iid);
	struct str mapping =
		sequence_lookup(sequence, INTERNED_MAPPING, pb_get(frame, FRAME_MAPPING));
	struct pb_field function = pb_find(frame, FRAME_FUNCTION);
	struct buf *text = &decoder->text;

	/* A path comes in parts, except in weft's files. */
	text->len = 0;
	pb_for_each (field, mapping) {
		if (field.tag != MAPPING_PATH || text->len > PATH_MAX)
			continue;

		struct str part = sequence_lookup(sequence, INTERNED_PATH, field.value);
		if (!decoder->ours && !str_starts(part, STR("/")))
			buf_add(text, "/", 1);
		buf_add(text, part.text, part.len);
	}

	size_t module_len = text->len;
	struct str name = sequence_lookup(sequence, INTERNED_FUNCTION, function.value);
	if (!name.len && !decoder->ours) {
		buf_printf(text, "0x%jx", (uintmax_t)pb_get(frame, FRAME_ADDRESS));
		name = (struct str){ text->data + module_len, text->len - module_len };
	}
	args_add_text(&decoder->args, (struct str){ text->data, module_len }, name);
}

void decoder_sample(struct decoder *decoder, const struct packet *packet, struct str sample)
{
	struct pb_field stack = pb_find(sample, SAMPLE_STACK);
	int32_t pid = (int32_t)pb_get(sample, SAMPLE_PID);
	int32_t tid = (int32_t)pb_get(sample, SAMPLE_TID);
	unsigned frames = 0;

	if (!stack.tag || !packet->has_time) {
		decoder->skipped[SKIPPED_PACKET]++;
		return;
	}
	decoder->args.len = 0;
	pb_for_each (field, sequence_lookup(packet->sequence, INTERNED_STACK, stack.value))
		if (field.tag == STACK_FRAME && frames++ < FRAMES_MAX)
			add_frame(decoder, packet->sequence, field.value);
	if (frames > FRAMES_MAX)
		decoder_malformed(decoder);

	struct process *process = pid && tid ? input_process(decoder->input, pid) : NULL;
	decoder_add(decoder, &(struct event){
				     .kind = EVENT_SAMPLE,
				     .ts_ns = packet->ts_ns,
				     .cpu = pb_get(sample, SAMPLE_CPU),
				     .track = decoder_thread(decoder, process, tid),
				     .args = buf_str(&decoder->args),
			     });
}
