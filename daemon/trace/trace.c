#include <stdarg.h>
#include <stdio.h>

#include "trace/registry.h"

#define ID_BITS 22		/* Linux has no pid beyond these */
#define MADE_UP_BASE 0x70000000 /* from here on, ids derive from no real one */

/* Kinds of key in `objects`. */
enum {
	KEY_PROCESS,
	KEY_DEVICE,
	KEY_THREAD,
	KEY_RENAMED,
	KEY_IDLE,
	KEY_CPU,
	KEY_TRACK
};

struct trace *trace_new(void)
{
	struct registry *registry = MEM_NEW(struct registry);

	registry->sites = mem_reserve(SITES_MAX * sizeof(*registry->sites));
	registry->trace.metadata = cJSON_CreateObject();
	return &registry->trace;
}

static void source_free(struct source *source)
{
	for (size_t i = 0; i < source->streams.len; i++)
		if (source->streams.items[i]->free)
			source->streams.items[i]->free(source->streams.items[i]);
	free(source->streams.items);
	free(source->blind_spots.items);
}

void trace_free(struct trace *trace)
{
	if (!trace)
		return;

	struct registry *registry = registry_of(trace);

	for (size_t i = 0; i < trace->inputs.len; i++)
		source_free(source_of(trace->inputs.items[i]));
	for (size_t i = 0; i < trace->notes.len; i++)
		free(trace->notes.items[i]);
	cJSON_Delete(trace->metadata);
	free(trace->inputs.items);
	free(trace->processes.items);
	free(trace->tracks.items);
	free(trace->notes.items);
	arena_free(&registry->arena);
	mem_unreserve(registry->sites, SITES_MAX * sizeof(*registry->sites));
	finder_free(&registry->site_finder);
	map_free(&registry->objects);
	map_free(&registry->pids);
	map_free(&registry->tids);
	free(registry);
}

void trace_note(struct trace *trace, const char *format, ...)
{
	va_list arguments;
	char *note;

	va_start(arguments, format);
	if (vasprintf(&note, format, arguments) >= 0)
		ARRAY_PUSH(trace->notes, note);
	va_end(arguments);
}

/* Zeroed memory that lasts as long as the trace. */
static void *allocate(struct trace *trace, size_t size)
{
	return arena_zero(&registry_of(trace)->arena, size);
}

/* Copies `text` and a NUL to *at, which is zeroed, and moves *at past them. */
static struct str place_text(char **at, struct str text)
{
	struct str copy = { *at, text.len };

	if (text.len)
		memcpy(*at, text.text, text.len);
	*at += text.len + 1;
	return copy;
}

struct str trace_keep(struct trace *trace, struct str text)
{
	return arena_copy(&registry_of(trace)->arena, text);
}

static size_t site_text_size(const struct site *site)
{
	return site->category.len + site->name.len + site->file.len + 3;
}

static struct site *place_site(struct site *copy, char *at, const struct site *site)
{
	*copy = *site;
	copy->category = place_text(&at, site->category);
	copy->name = place_text(&at, site->name);
	copy->file = place_text(&at, site->file);
	return copy;
}

struct site *site_copy(const struct site *site)
{
	struct site *copy = mem_zero(sizeof(*site) + site_text_size(site));

	return place_site(copy, (char *)(copy + 1), site);
}

static uint32_t hash_site(const struct site *site, uint64_t seed)
{
	uint64_t hash = str_hash(site->name, seed + ((uint64_t)site->line << 2 | site->level));

	return hash ^
	       str_hash(site->category, site->file.len ? str_hash(site->file, ~seed) : ~seed);
}

static bool is_same_site(const struct site *a, const struct site *b)
{
	return a->line == b->line && a->level == b->level && str_equal(a->name, b->name) &&
	       str_equal(a->category, b->category) && str_equal(a->file, b->file);
}

const struct site *trace_site(struct trace *trace, struct site *like)
{
	struct registry *registry = registry_of(trace);
	uint32_t hash = hash_site(like, (uintptr_t)registry);

	finder_for_each (index, &registry->site_finder, hash)
		if (is_same_site(&registry->sites[index - 1], like))
			return &registry->sites[index - 1];

	size_t text = site_text_size(like);

	if (registry->site_count == SITES_MAX || registry->site_text + text > SITE_TEXT_MAX) {
		like->index = 0;
		return like;
	}

	struct site *site =
		place_site(&registry->sites[registry->site_count], allocate(trace, text), like);

	site->index = ++registry->site_count;
	registry->site_text += text;
	finder_add(&registry->site_finder, hash, site->index);
	return site;
}

struct input *trace_add_input(struct trace *trace, struct str name)
{
	struct source *source = allocate(trace, sizeof(*source));

	if (trace->inputs.len)
		spool_rest(source_of(trace->inputs.items[trace->inputs.len - 1])->spool);
	source->input = (struct input){ .trace = trace,
					.index = trace->inputs.len,
					.name = trace_keep(trace, name) };
	return ARRAY_PUSH(trace->inputs, &source->input);
}

/* Objects are at least 8 bytes apart, which leaves room for the kind in their address. */
static void *find(struct input *input, unsigned kind, const void *owner, uint64_t key)
{
	return map_get(&registry_of(input->trace)->objects, (uintptr_t)owner | kind, key);
}

static void *remember(struct input *input, unsigned kind, const void *owner, uint64_t key,
		      void *object)
{
	map_put(&registry_of(input->trace)->objects, (uintptr_t)owner | kind, key, object);
	return object;
}

static bool is_unused(const struct registry *registry, int32_t id)
{
	return !map_get(&registry->pids, id, 0) && !map_get(&registry->tids, id, 0);
}

/* Takes `id` in `ids`, the pids or the tids, unless it is taken. */
static bool claim(struct map *ids, int32_t id)
{
	if (map_get(ids, id, 0))
		return false;
	map_put(ids, id, 0, ids);
	return true;
}

static int32_t make_up_id(struct registry *registry, struct map *ids)
{
	int32_t id;

	do
		id = MADE_UP_BASE + registry->made_up_ids++;
	while (!is_unused(registry, id));
	claim(ids, id);
	return id;
}

/* A free id that still shows `real` in its low bits, while there are such. */
static int32_t derive_id(struct registry *registry, struct map *ids, int32_t real)
{
	int32_t low = real & ((1 << ID_BITS) - 1);
	int32_t *last = map_get(ids, low, 1);

	if (!last) {
		last = allocate(&registry->trace, sizeof(*last));
		*last = low;
		map_put(ids, low, 1, last);
	}
	while (*last + (1 << ID_BITS) < MADE_UP_BASE) {
		*last += 1 << ID_BITS;
		if (is_unused(registry, *last) && claim(ids, *last))
			return *last;
	}
	return make_up_id(registry, ids);
}

static struct process *add_process(struct input *input, int32_t pid, int32_t real_pid)
{
	struct trace *trace = input->trace;
	struct process *process = allocate(trace, sizeof(*process));

	*process = (struct process){ .index = trace->processes.len,
				     .pid = pid,
				     .real_pid = real_pid,
				     .input_pid = real_pid,
				     .end_ns = TIME_NEVER,
				     .input = input,
				     .selected = true };
	return ARRAY_PUSH(trace->processes, process);
}

struct process *input_process(struct input *input, int32_t pid)
{
	struct process *process = find(input, KEY_PROCESS, input, pid);

	return process ? process : input_new_process(input, pid);
}

struct process *input_new_process(struct input *input, int32_t pid)
{
	struct registry *registry = registry_of(input->trace);
	int32_t id = claim(&registry->pids, pid) ? pid : derive_id(registry, &registry->pids, pid);

	if (find(input, KEY_PROCESS, input, pid))
		input->repairs[REPAIR_REUSED_PID]++;
	return remember(input, KEY_PROCESS, input, pid, add_process(input, id, pid));
}

struct process *process_exec(struct process *before)
{
	struct input *input = before->input;
	struct registry *registry = registry_of(input->trace);
	struct process *after = add_process(input, before->pid, before->real_pid);

	before->pid = derive_id(registry, &registry->pids, before->real_pid);
	return remember(input, KEY_PROCESS, input, after->real_pid, after);
}

struct process *input_find_process(struct input *input, int32_t pid)
{
	return find(input, KEY_PROCESS, input, pid);
}

struct process *input_device(struct input *input, struct process *owner, struct str name)
{
	struct registry *registry = registry_of(input->trace);
	const void *scope = owner ? (void *)owner : input;
	uint64_t key = str_hash(name, 0);
	struct process *device = find(input, KEY_DEVICE, scope, key);

	if (device)
		return device;

	int32_t id = make_up_id(registry, &registry->pids);

	device = add_process(input, id, id);
	device->is_device = true;
	device->owner = owner;
	device->name = trace_keep(input->trace, name);
	return remember(input, KEY_DEVICE, scope, key, device);
}

static struct track *add_track(struct input *input, enum track_kind kind, struct process *process)
{
	struct trace *trace = input->trace;
	struct track *track = allocate(trace, sizeof(*track));

	*track = (struct track){
		.index = trace->tracks.len, .kind = kind, .process = process, .input = input
	};
	return ARRAY_PUSH(trace->tracks, track);
}

struct track *process_thread(struct process *process, int32_t tid)
{
	struct track *thread = find(process->input, KEY_THREAD, process, tid);

	return thread ? thread : process_new_thread(process, tid);
}

struct track *process_find_thread(struct process *process, int32_t tid)
{
	return find(process->input, KEY_THREAD, process, tid);
}

static bool had_tid(struct input *input, int32_t tid)
{
	return map_get(&registry_of(input->trace)->tids, tid, 0) == input ||
	       find(input, KEY_RENAMED, input, tid);
}

struct track *process_new_thread(struct process *process, int32_t tid)
{
	struct input *input = process->input;
	struct registry *registry = registry_of(input->trace);
	struct track *thread = add_track(input, TRACK_THREAD, process);

	thread->real_tid = thread->input_tid = tid;
	thread->tid = tid == process->real_pid ? process->pid : tid;
	if (thread->tid && !map_get(&registry->tids, thread->tid, 0)) {
		map_put(&registry->tids, thread->tid, 0, input);
	} else {
		thread->tid = derive_id(registry, &registry->tids, tid);
		input->repairs[REPAIR_REUSED_TID] += had_tid(input, tid);
	}
	if (thread->tid != tid)
		remember(input, KEY_RENAMED, input, tid, thread);
	return remember(input, KEY_THREAD, process, tid, thread);
}

struct track *input_idle_thread(struct input *input)
{
	struct track *idle = find(input, KEY_IDLE, input, 0);

	if (idle)
		return idle;
	idle = add_track(input, TRACK_THREAD, NULL);
	idle->name = STR("swapper");
	return remember(input, KEY_IDLE, input, 0, idle);
}

struct track *input_cpu(struct input *input, uint32_t cpu)
{
	struct track *track = find(input, KEY_CPU, input, cpu);
	char name[32];

	if (track)
		return track;
	snprintf(name, sizeof(name), "CPU %u", cpu);
	track = add_track(input, TRACK_CPU, NULL);
	track->real_tid = (int32_t)cpu;
	track->name = trace_keep(input->trace, str_from(name));
	return remember(input, KEY_CPU, input, cpu, track);
}

/* Lanes of one name come in runs, and there may be very many. */
static struct str share_name(struct registry *registry, struct str name)
{
	if (!registry->lane_name.text || !str_equal(registry->lane_name, name))
		registry->lane_name = trace_keep(&registry->trace, name);
	return registry->lane_name;
}

struct track *input_lane(struct input *input, enum track_kind kind, struct process *process,
			 struct track *parent, struct str name, uint32_t lane)
{
	struct registry *registry = registry_of(input->trace);

	if (!process && parent)
		process = parent->process;

	const void *owner = process ? (void *)process : input;
	uint64_t key = str_hash(name, map_mix((uint64_t)lane << 8 | kind));

	if (parent)
		owner = parent;

	struct track *track = find(input, KEY_TRACK, owner, key);

	if (track)
		return track;
	track = add_track(input, kind, process);
	track->parent = parent;
	track->lane = lane;
	track->name = lane ? share_name(registry, name) : trace_keep(input->trace, name);
	if (kind == TRACK_VIRTUAL || kind == TRACK_STEPS)
		track->tid = track->real_tid = make_up_id(registry, &registry->tids);
	return remember(input, KEY_TRACK, owner, key, track);
}

struct track *input_track(struct input *input, enum track_kind kind, struct process *process,
			  struct track *parent, struct str name)
{
	return input_lane(input, kind, process, parent, name, 0);
}

void input_add_stream(struct input *input, struct stream *stream)
{
	ARRAY_PUSH(source_of(input)->streams, stream);
}

void input_add_blind_spot(struct input *input, uint64_t key, int64_t from_ns, int64_t until_ns)
{
	ARRAY_PUSH(source_of(input)->blind_spots, (struct blind_spot){ key, from_ns, until_ns });
}
