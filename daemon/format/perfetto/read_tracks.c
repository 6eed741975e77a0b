/* read_tracks.c - turns descriptors into processes and tracks. */
#include "format/perfetto/decoder.h"

#define ANCESTORS_MAX 32

struct node *decoder_node(struct decoder *decoder, uint64_t uuid)
{
	if (uuid - 1 < decoder->counted_nodes.len)
		return decoder->counted_nodes.items[uuid - 1];

	struct node *node = map_get(&decoder->nodes, uuid, decoder->part);

	if (!node) {
		node = MEM_NEW(struct node);
		node->uuid = uuid;
		map_put(&decoder->nodes, uuid, decoder->part, node);
	}
	if (uuid - 1 == decoder->counted_nodes.len)
		ARRAY_PUSH(decoder->counted_nodes, node);
	return node;
}

static struct node *known_node(const struct decoder *decoder, uint64_t uuid)
{
	return uuid ? map_get(&decoder->nodes, uuid, decoder->part) : NULL;
}

/* Producers repeat their descriptors, so the trace gets a copy only of what is new. */
static void set_text(struct decoder *decoder, struct str *target, struct str text)
{
	if (text.len && !str_equal(*target, text))
		*target = trace_keep(decoder->input->trace, text);
}

static bool is_marked(const struct map *set, const void *object)
{
	return map_get(set, (uintptr_t)object, 0);
}

static void mark(struct map *set, void *object)
{
	map_put(set, (uintptr_t)object, 0, object);
}

static struct track *new_thread(struct decoder *decoder, struct process *process, int32_t tid)
{
	struct track *thread = process_new_thread(process, tid);

	map_put(&decoder->threads, tid, 0, thread);
	return thread;
}

struct track *decoder_thread(struct decoder *decoder, struct process *process, int32_t tid)
{
	struct track *thread = map_get(&decoder->threads, tid, 0);

	if (!tid && !process)
		return input_idle_thread(decoder->input);
	if (thread && process && map_remove(&decoder->guessed, (uintptr_t)thread, 0))
		thread->process = process;
	if (thread && (!process || thread->process == process))
		return thread;
	thread = new_thread(decoder, process ? process : input_process(decoder->input, tid), tid);
	if (!process)
		mark(&decoder->guessed, thread);
	return thread;
}

static void name_process(struct decoder *decoder, struct process *process, struct str descriptor)
{
	struct str name = pb_get_str(descriptor, PD_NAME);

	pb_for_each (field, descriptor)
		if (field.tag == PD_COMMAND && !name.len)
			name = pb_str(&field);
	set_text(decoder, &process->name, name);
	if (!decoder->ours)
		set_text(decoder, &process->label, pb_get_str(descriptor, PD_LABEL));
}

void decoder_old_process(struct decoder *decoder, struct str descriptor)
{
	name_process(decoder, input_process(decoder->input, (int32_t)pb_get(descriptor, PD_PID)),
		     descriptor);
}

static struct track *find_thread(struct decoder *decoder, struct str descriptor)
{
	int32_t pid = (int32_t)pb_get(descriptor, THREAD_PID);

	return decoder_thread(decoder, input_process(decoder->input, pid),
			      (int32_t)pb_get(descriptor, THREAD_TID));
}

void decoder_old_thread(struct decoder *decoder, struct read_sequence *sequence, struct str thread)
{
	sequence->thread = find_thread(decoder, thread);
	sequence->last_us = pb_get(thread, THREAD_REFERENCE_US);
	set_text(decoder, &sequence->thread->name, pb_get_str(thread, THREAD_NAME));
}

static void read_tree_process(struct decoder *decoder, struct str task)
{
	int32_t pid = (int32_t)pb_get(task, TASK_ID);
	struct process *process = input_process(decoder->input, pid);

	process->parent_pid = (int32_t)pb_get(task, TASK_PARENT);
	pb_for_each (field, task)
		if (field.tag == TASK_COMMAND && !process->name.len)
			set_text(decoder, &process->name, pb_str(&field));
}

void decoder_process_tree(struct decoder *decoder, struct str tree)
{
	pb_for_each (field, tree) {
		struct str task = pb_str(&field);

		if (field.tag == TREE_PROCESS) {
			read_tree_process(decoder, task);
		} else if (field.tag == TREE_THREAD) {
			struct process *process =
				input_process(decoder->input, (int32_t)pb_get(task, TASK_PROCESS));
			struct track *thread =
				decoder_thread(decoder, process, (int32_t)pb_get(task, TASK_ID));

			set_text(decoder, &thread->name, pb_get_str(task, TASK_NAME));
		}
	}
}

static void read_rank(struct str descriptor, bool *has_sort_index, int32_t *sort_index)
{
	struct pb_field rank = pb_find(descriptor, TD_RANK);

	*has_sort_index = rank.tag;
	*sort_index = (int32_t)rank.value;
}

static struct process *process_at(const struct decoder *decoder, uint64_t uuid)
{
	const struct node *node = known_node(decoder, uuid);

	return node ? node->process : NULL;
}

static void restore_process(struct decoder *decoder, struct process *process, struct str extra)
{
	process->real_pid = (int32_t)pb_get(extra, EXTRA_REAL_ID);
	process->inner_pid = (int32_t)pb_get(extra, EXTRA_INNER_PID);
	process->parent_pid = (int32_t)pb_get(extra, EXTRA_PARENT_PID);
	process->is_device = pb_get(extra, EXTRA_DEVICE);
	struct process *owner = process_at(decoder, pb_get(extra, EXTRA_OWNER));

	if (owner && owner->index < process->index && !owner->owner)
		process->owner = owner;
	set_text(decoder, &process->label, pb_get_str(extra, EXTRA_LABEL));
	set_text(decoder, &process->cgroup, pb_get_str(extra, EXTRA_CGROUP));
}

/* As in Perfetto, a second uuid for one pid or tid means that the number was reused. */
static void describe_process(struct decoder *decoder, struct node *node, struct str descriptor,
			     struct str extra)
{
	struct str fields = pb_get_str(descriptor, TD_PROCESS);
	int32_t pid = (int32_t)pb_get(fields, PD_PID);

	if (!node->process) {
		node->process = input_process(decoder->input, pid);
		if (is_marked(&decoder->described, node->process))
			node->process = input_new_process(decoder->input, pid);
		mark(&decoder->described, node->process);
	}
	name_process(decoder, node->process, fields);
	read_rank(descriptor, &node->process->has_sort_index, &node->process->sort_index);
	if (extra.len)
		restore_process(decoder, node->process, extra);
}

/* Events may come before their descriptor; the track that they were given then becomes this one. */
static void bind_track(struct node *node, struct track *track)
{
	if (node->track && node->track != track) {
		uint32_t index = node->track->index;

		*node->track = *track;
		node->track->index = index;
	} else {
		node->track = track;
	}
}

static void describe_thread(struct decoder *decoder, struct node *node, struct str descriptor)
{
	struct str fields = pb_get_str(descriptor, TD_THREAD);
	int32_t tid = (int32_t)pb_get(fields, THREAD_TID);

	if (!node->described || !node->track) {
		struct track *thread = find_thread(decoder, fields);

		if (is_marked(&decoder->described, thread))
			thread = new_thread(decoder, thread->process, tid);
		bind_track(node, thread);
		map_put(&decoder->threads, tid, 0, node->track);
		mark(&decoder->described, node->track);
	}
	set_text(decoder, &node->track->name, pb_get_str(fields, THREAD_NAME));
}

static struct str track_name(struct str descriptor)
{
	struct str name = { 0 };

	pb_for_each (field, descriptor)
		if (field.tag == TD_NAME || field.tag == TD_STATIC_NAME ||
		    field.tag == TD_ATRACE_NAME)
			name = pb_str(&field);
	return name;
}

/* Tracks of one name are distinct here, so the trace files this one under its uuid. */
static struct track *new_track(struct decoder *decoder, const struct node *node,
			       enum track_kind kind, struct process *process, struct track *parent)
{
	uint64_t key[] = { node->uuid, decoder->part };
	struct track *track = input_track(decoder->input, kind, process, parent,
					  (struct str){ (const char *)key, sizeof(key) });

	track->name = (struct str){ 0 };
	return track;
}

static void read_details(struct decoder *decoder, struct node *node, struct str descriptor)
{
	const struct str units[] = COUNTER_UNITS;
	struct str counter = pb_get_str(descriptor, TD_COUNTER);
	uint64_t unit = pb_get(counter, COUNTER_UNIT);

	read_rank(descriptor, &node->track->has_sort_index, &node->track->sort_index);
	if (unit < COUNT_OF(units))
		node->track->unit = units[unit];
	set_text(decoder, &node->track->unit, pb_get_str(counter, COUNTER_UNIT_NAME));
	node->incremental = pb_get(counter, COUNTER_INCREMENTAL);
	node->multiplier = (int64_t)pb_get(counter, COUNTER_MULTIPLIER);
}

/* Refuses what weft never writes, since the sinks rely on each kind having what it needs. */
static bool restore_track(struct decoder *decoder, struct node *node, struct str descriptor,
			  struct str extra)
{
	uint64_t kind = pb_get(extra, EXTRA_KIND);
	struct process *process = process_at(decoder, pb_get(extra, EXTRA_OWNER));
	const struct node *above = known_node(decoder, pb_get(extra, EXTRA_PARENT));
	struct track *parent = above ? above->track : NULL;

	if (kind > TRACK_CPU || (parent && parent->parent && parent->parent->parent))
		return false;
	if (kind == TRACK_THREAD)
		node->track = input_idle_thread(decoder->input);
	else if (kind == TRACK_CPU)
		node->track = input_cpu(decoder->input, pb_get(extra, EXTRA_REAL_ID));
	else
		node->track = new_track(decoder, node, kind, process, parent);
	if (!pb_get(extra, EXTRA_UNNAMED))
		set_text(decoder, &node->track->name, track_name(descriptor));
	node->track->lane = pb_get(extra, EXTRA_LANE);
	return true;
}

/* Finds the nearest ancestor that is a thread or a process. */
static void find_owner(const struct decoder *decoder, const struct node *node,
		       struct process **process, struct track **thread)
{
	for (int i = 0; i < ANCESTORS_MAX && node && !*process; i++) {
		*thread = node->track && node->track->kind == TRACK_THREAD ? node->track : NULL;
		*process = *thread ? (*thread)->process : node->process;
		node = known_node(decoder, pb_get(node->descriptor, TD_PARENT));
	}
}

static void resolve(struct decoder *decoder, struct node *node, bool is_counter)
{
	struct process *process = NULL;
	struct track *thread = NULL;
	struct str old_name = node->track ? node->track->name : (struct str){ 0 };

	find_owner(decoder, node, &process, &thread);
	if (!process && !is_counter)
		process = input_device(decoder->input, NULL, STR("Global tracks"));
	bind_track(node, new_track(decoder, node, is_counter ? TRACK_COUNTER : TRACK_VIRTUAL,
				   process, is_counter ? thread : NULL));
	node->track->name = old_name;
	set_text(decoder, &node->track->name, track_name(node->descriptor));
	read_details(decoder, node, node->descriptor);
}

struct track *decoder_resolve(struct decoder *decoder, struct node *node, const struct event *event)
{
	if (event->kind == EVENT_INSTANT && (node->process || !node->uuid))
		return input_track(decoder->input, node->process ? TRACK_PROCESS : TRACK_HOST,
				   node->process, NULL, (struct str){ 0 });
	if (!node->track) {
		resolve(decoder, node,
			event->kind == EVENT_COUNTER || pb_find(node->descriptor, TD_COUNTER).tag);
		if (!node->track->name.len && event->site)
			set_text(decoder, &node->track->name, event->site->name);
	}
	return node->track;
}

void decoder_describe(struct decoder *decoder, const struct packet *packet, struct str descriptor)
{
	struct node *node = decoder_node(decoder, pb_get(descriptor, TD_UUID));

	if (pb_find(descriptor, TD_THREAD).tag) {
		describe_thread(decoder, node, descriptor);
		read_details(decoder, node, descriptor);
		if (packet->extra.len)
			node->track->real_tid = (int32_t)pb_get(packet->extra, EXTRA_REAL_ID);
	} else if (pb_find(descriptor, TD_PROCESS).tag) {
		describe_process(decoder, node, descriptor, packet->extra);
	} else if (node->described) {
		if (node->track)
			set_text(decoder, &node->track->name, track_name(descriptor));
	} else if (packet->extra.len && !node->track &&
		   restore_track(decoder, node, descriptor, packet->extra)) {
		read_details(decoder, node, descriptor);
	} else {
		node->descriptor = str_copy(descriptor);
		if (node->track)
			resolve(decoder, node, node->track->kind == TRACK_COUNTER);
	}
	node->described = true;
}

void decoder_free_tracks(struct decoder *decoder)
{
	map_for_each (entry, &decoder->nodes) {
		struct node *node = entry->value;

		free((void *)node->descriptor.text);
		free(node);
	}
	map_free(&decoder->nodes);
	free(decoder->counted_nodes.items);
	map_free(&decoder->threads);
	map_free(&decoder->described);
	map_free(&decoder->guessed);
	map_free(&decoder->running);
}
