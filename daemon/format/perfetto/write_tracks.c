/* write_tracks.c - all that is not an event: the header, the descriptors and the summary. */
#include <stdio.h>

#include "base/json.h"
#include "format/perfetto/encoder.h"

static void add_if_set(struct buf *out, uint32_t tag, int64_t value)
{
	if (value)
		pb_add(out, tag, value);
}

static void add_text_if_set(struct buf *out, uint32_t tag, struct str text)
{
	if (text.len)
		pb_add_text(out, tag, text);
}

/* Perfetto lists these in its `metadata` table, as "cr-" and the name. */
static void add_metadata(struct buf *out, const char *name, uint32_t tag, const char *text,
			 int64_t number)
{
	size_t entry = pb_open(out, CHROME_METADATA);

	pb_add_text(out, META_NAME, str_from(name));
	if (text)
		pb_add_text(out, tag, str_from(text));
	else
		pb_add(out, tag, number);
	pb_close(out, entry);
}

static void add_json_metadata(struct buf *out, const char *name, const cJSON *value)
{
	char *json = cJSON_IsString(value) ? NULL : cJSON_PrintUnformatted(value);

	add_metadata(out, name, json ? META_JSON : META_TEXT, json ? json : value->valuestring, 0);
	cJSON_free(json);
}

/* Perfetto reads thread states by the kernel's version; weft's are those of every Linux since 4.14.
 */
static void write_signature(struct buf *out)
{
	size_t packet = pb_open(out, TRACE_PACKET);
	size_t nested = pb_open(out, PACKET_EXTRA);

	pb_add_bytes(out, EXTRA_HEADER, STR(PACKAGE_STRING));
	pb_close(out, nested);
	nested = pb_open(out, PACKET_SYSTEM_INFO);

	size_t utsname = pb_open(out, SYSTEM_UTSNAME);
	pb_add_bytes(out, UTSNAME_SYSTEM, STR("Linux"));
	pb_add_bytes(out, UTSNAME_RELEASE, STR("4.14.0 or later"));
	pb_close(out, utsname);
	pb_close(out, nested);
	pb_close(out, packet);
}

static void write_wall_clock(struct buf *out, const struct replay *replay)
{
	size_t packet = pb_open(out, TRACE_PACKET);
	size_t snapshot = pb_open(out, PACKET_CLOCK_SNAPSHOT);

	encoder_add_clock(out, PERFETTO_CLOCK_BOOTTIME, replay->start_ns);
	encoder_add_clock(out, PERFETTO_CLOCK_REALTIME,
			  (int64_t)((uint64_t)replay->start_ns + replay->wall_offset_ns));
	pb_close(out, snapshot);
	pb_close(out, packet);
}

/* The root track, whose uuid is 0, says whether the ranks of processes and threads count. */
static void write_root(struct buf *out, const struct trace *trace)
{
	bool processes = false;
	bool threads = false;

	for (size_t i = 0; i < trace->processes.len; i++)
		processes |= trace->processes.items[i]->has_sort_index;
	for (size_t i = 0; i < trace->tracks.len; i++)
		threads |= trace->tracks.items[i]->has_sort_index;
	if (!processes && !threads)
		return;

	size_t packet = pb_open(out, TRACE_PACKET);
	size_t descriptor = pb_open(out, PACKET_TRACK);
	pb_add(out, TD_UUID, 0);
	add_if_set(out, TD_PROCESS_ORDER, processes ? ROOT_ORDER_EXPLICIT : 0);
	add_if_set(out, TD_THREAD_ORDER, threads ? ROOT_ORDER_EXPLICIT : 0);
	pb_close(out, descriptor);
	pb_close(out, packet);
}

/* Perfetto guesses a file's format from its first 128 bytes, so no user's text may be in them. */
static void pad_start(struct buf *out)
{
	static const char zeros[128];

	if (out->len < sizeof(zeros)) {
		size_t packet = pb_open(out, TRACE_PACKET);
		size_t extra = pb_open(out, PACKET_EXTRA);

		pb_add_bytes(out, EXTRA_PADDING,
			     (struct str){ zeros, sizeof(zeros) - MIN(packet, sizeof(zeros)) });
		pb_close(out, extra);
		pb_close(out, packet);
	}
}

void encoder_header(struct encoder *encoder, const struct replay *replay)
{
	struct buf *out = encoder->out;

	write_signature(out);
	if (replay->has_wall_clock)
		write_wall_clock(out, replay);
	encoder_start_sequence(encoder, &encoder->sequences[SHARED_SEQUENCE], replay->start_ns);
	write_root(out, replay->trace);
	pad_start(out);
}

static void add_counts(struct buf *out, const cJSON *summary, const char *group)
{
	const cJSON *counts = json_get(summary, group);
	const cJSON *count;

	cJSON_ArrayForEach (count, counts) {
		char *name = mem_printf("weft.%s.%s", group, count->string);

		add_metadata(out, name, META_INT, NULL, json_get_int(counts, count->string, 0));
		free(name);
	}
}

/* In one bundle with the metadata, because Perfetto changes the names in any second one. */
void encoder_summary(struct encoder *encoder, const struct replay *replay)
{
	struct buf *out = encoder->out;
	cJSON *summary = replay_summary(replay);
	size_t packet = pb_open(out, TRACE_PACKET);

	pb_add(out, PACKET_TIMESTAMP, replay->start_ns);
	pb_add(out, PACKET_CLOCK, PERFETTO_CLOCK_BOOTTIME);

	size_t nested = pb_open(out, PACKET_CHROME_EVENTS);
	for (const cJSON *item = replay->trace->metadata->child; item; item = item->next)
		add_json_metadata(out, item->string, item);
	add_counts(out, summary, "events");
	add_counts(out, summary, "repairs");
	add_json_metadata(out, SUMMARY_KEY, summary);
	pb_close(out, nested);
	nested = pb_open(out, PACKET_EXTRA);
	pb_add(out, EXTRA_END_NS, replay->end_ns);
	pb_add(out, EXTRA_METADATA, cJSON_GetArraySize(replay->trace->metadata));
	pb_close(out, nested);
	pb_close(out, packet);
	cJSON_Delete(summary);
}

static void add_number_label(struct buf *out, const char *what, int32_t number)
{
	char label[48];

	snprintf(label, sizeof(label), "%s %d", what, number);
	pb_add_text(out, PD_LABEL, str_from(label));
}

static void add_process(struct buf *out, const struct process *process)
{
	size_t nested = pb_open(out, TD_PROCESS);

	pb_add(out, PD_PID, process->pid);
	add_text_if_set(out, PD_NAME, process->name);
	add_text_if_set(out, PD_LABEL, process->label);
	add_text_if_set(out, PD_LABEL, process->cgroup);
	if (process->inner_pid)
		add_number_label(out, "inner pid", process->inner_pid);
	if (process->real_pid != process->pid && !process->is_device)
		add_number_label(out, "real pid", process->real_pid);
	pb_close(out, nested);
}

static void add_process_extra(struct buf *out, const struct process *process, uint32_t owner)
{
	size_t extra = pb_open(out, PACKET_EXTRA);

	pb_add(out, EXTRA_REAL_ID, process->real_pid);
	add_if_set(out, EXTRA_DEVICE, process->is_device);
	add_if_set(out, EXTRA_OWNER, owner);
	add_if_set(out, EXTRA_INNER_PID, process->inner_pid);
	add_if_set(out, EXTRA_PARENT_PID, process->parent_pid);
	add_text_if_set(out, EXTRA_LABEL, process->label);
	add_text_if_set(out, EXTRA_CGROUP, process->cgroup);
	pb_close(out, extra);
}

static uint32_t describe_process(struct encoder *encoder, const struct process *process)
{
	struct buf *out = encoder->out;
	uint32_t owner = process->owner ? describe_process(encoder, process->owner) : 0;
	uint32_t *uuid = ARRAY_AT(encoder->process_uuids, process->index);

	if (*uuid)
		return *uuid;
	*uuid = ++encoder->last_uuid;

	size_t packet = pb_open(out, TRACE_PACKET);
	size_t descriptor = pb_open(out, PACKET_TRACK);
	pb_add(out, TD_UUID, *uuid);
	add_process(out, process);
	pb_add(out, TD_CHILD_ORDER, CHILD_ORDER_EXPLICIT);
	if (process->has_sort_index)
		pb_add(out, TD_RANK, process->sort_index);
	pb_close(out, descriptor);
	add_process_extra(out, process, owner);
	pb_close(out, packet);
	return *uuid;
}

static void add_thread(struct buf *out, const struct track *track)
{
	size_t thread = pb_open(out, TD_THREAD);

	pb_add(out, THREAD_PID, track->process->pid);
	pb_add(out, THREAD_TID, track->tid);
	add_text_if_set(out, THREAD_NAME, track->name);
	pb_close(out, thread);
}

static void add_counter(struct buf *out, const struct track *track)
{
	const struct str units[] = COUNTER_UNITS;
	size_t counter = pb_open(out, TD_COUNTER);

	for (size_t i = 1; i < COUNT_OF(units); i++)
		if (str_equal(track->unit, units[i]))
			pb_add(out, COUNTER_UNIT, i);
	add_text_if_set(out, COUNTER_UNIT_NAME, track->unit);
	pb_close(out, counter);
}

static void add_shown_name(struct buf *out, const struct track *track)
{
	struct str name = track->name;

	if (!name.len && track->kind == TRACK_PROCESS)
		name = STR("Process events");
	else if (!name.len && track->kind == TRACK_HOST)
		name = STR("Host events");
	add_text_if_set(out, TD_NAME, name);
}

static void add_track_extra(struct buf *out, const struct track *track, uint32_t owner,
			    uint32_t parent)
{
	size_t extra = pb_open(out, PACKET_EXTRA);

	pb_add(out, EXTRA_KIND, track->kind);
	add_if_set(out, EXTRA_UNNAMED, !track->name.len);
	add_if_set(out, EXTRA_OWNER, owner);
	add_if_set(out, EXTRA_PARENT, parent);
	if (track->kind == TRACK_THREAD || track->kind == TRACK_CPU)
		pb_add(out, EXTRA_REAL_ID, track->real_tid);
	add_if_set(out, EXTRA_LANE, track->lane);
	pb_close(out, extra);
}

static uint32_t describe_track(struct encoder *encoder, const struct track *track)
{
	struct buf *out = encoder->out;
	uint32_t owner = track->process ? describe_process(encoder, track->process) : 0;
	uint32_t parent = track->parent ? encoder_row(encoder, track->parent)->uuid : 0;
	uint32_t uuid = ++encoder->last_uuid;
	size_t packet = pb_open(out, TRACE_PACKET);
	size_t descriptor = pb_open(out, PACKET_TRACK);

	pb_add(out, TD_UUID, uuid);
	if (track->kind == TRACK_THREAD && track->process) {
		add_thread(out, track);
	} else {
		/* Below a virtual track, a row would be hidden in a group that starts folded. */
		bool below_parent = track->parent && (track->kind == TRACK_COUNTER ||
						      track->parent->kind == TRACK_THREAD);

		add_shown_name(out, track);
		add_if_set(out, TD_PARENT, below_parent ? parent : owner);
	}
	if (track->kind == TRACK_COUNTER)
		add_counter(out, track);
	if (track->has_sort_index)
		pb_add(out, TD_RANK, track->sort_index);
	pb_close(out, descriptor);
	add_track_extra(out, track, owner, parent);
	pb_close(out, packet);
	return uuid;
}

struct row *encoder_row(struct encoder *encoder, const struct track *track)
{
	if (!ARRAY_AT(encoder->rows, track->index)->sequence) {
		uint32_t uuid = describe_track(encoder, track);

		encoder->rows.items[track->index] = (struct row){
			.sequence = &encoder->sequences[SHARED_SEQUENCE],
			.uuid = uuid,
		};
	}
	return &encoder->rows.items[track->index];
}
