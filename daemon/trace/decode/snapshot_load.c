#include "trace/decode/snapshot_load.h"

#include <errno.h>

#include "base/file.h"
#include "base/json.h"
#include "base/map.h"
#include "base/units.h"
#include "trace/decode/functions.h"
#include "trace/decode/kernel_load.h"
#include "trace/decode/metadata.h"
#include "trace/decode/points.h"
#include "trace/decode/snapshot_index.h"

/* Far above real use. They keep a client from making a dump take quadratic time. */
#define BLIND_KEYS_MAX 64 /* of one pool; further ones do not tell its gaps apart */

struct interval {
	int64_t from_ns, until_ns;
};

struct loader {
	struct chunk_file *file;
	struct snapshot_index index;
	size_t next_chunk;
	struct map lives;   /* for each pid and image, the latest indexed_process */
	struct map threads; /* for each process and tid, the pool that last had such a thread */
	struct map pids;    /* for each pid and uid, the latest indexed_process */
	struct map linked;  /* the pids and uids that have a pool of libweft's */
	bool is_linked;	    /* the one being loaded does */
	struct metadata metadata;
	int64_t first_ns;
	struct lives kernel_lives;
	ARRAY(struct indexed_chunk) kernel_chunks;
	struct symbols *symbols;
	/* Of the pool being loaded: when its events are missing. */
	ARRAY(struct interval) gaps;
};

/* What the heads of one thread's chunks say. */
struct thread_summary {
	struct wire_chunk latest;
	uint64_t events;
	bool timed;
};

/* The daemon's own sources know a process by its pid, and not always which life of it. */
static const struct indexed_process *find_earlier(struct loader *loader,
						  const struct stored_process *head)
{
	const struct indexed_process *latest = map_get(&loader->pids, head->pid, head->uid);
	const struct indexed_process *same =
		map_get(&loader->lives, head->pid, (uint32_t)head->life);

	if (head->is_emitted && !head->pid)
		return NULL;
	if (!latest || !(head->is_emitted || (latest->head.is_emitted && !same)))
		return same;
	return latest;
}

static struct chunk_pool *pool_of(const struct loader *loader,
				  const struct indexed_process *indexed)
{
	return loader->file->pools.items[indexed - loader->index.processes.items];
}

static struct process *new_process(struct loader *loader, const struct stored_process *head)
{
	const struct indexed_process *latest = map_get(&loader->pids, head->pid, head->uid);

	if (head->pid && latest && stored_same_process(&latest->head, head))
		return process_exec(pool_of(loader, latest)->process);
	return input_new_process(loader->file->input, head->pid);
}

static struct process *find_process(struct loader *loader, const struct indexed_process *indexed)
{
	const struct stored_process *head = &indexed->head;
	const struct indexed_process *earlier = find_earlier(loader, head);
	struct input *input = loader->file->input;
	int64_t end_ns =
		head->ended_ns == TIME_NEVER ? TIME_NEVER : MAX(0, MIN(head->ended_ns, TIME_LIMIT));
	struct process *process;

	map_put(&loader->lives, head->pid, (uint32_t)head->life, (void *)indexed);
	if (earlier && stored_same_process(&earlier->head, head)) {
		process = pool_of(loader, earlier)->process;
		process->end_ns = MAX(process->end_ns, end_ns);
		return process;
	}
	process = new_process(loader, head);
	process->uid = head->uid;
	process->inner_pid = head->inner_pid == head->pid ? 0 : head->inner_pid;
	process->parent_pid = head->parent_pid;
	process->name = trace_keep(input->trace, STORED_LABEL(head->name));
	process->cgroup = trace_keep(input->trace, STORED_LABEL(head->cgroup));
	process->end_ns = end_ns;
	return process;
}

static int64_t pool_time(const struct chunk_pool *pool, uint32_t era, uint64_t ticks)
{
	struct clock_line line =
		clock_line(&pool->file->clock, era, pool->monotonic_offset_ns, ticks);

	return clock_convert(&line, ticks);
}

/* Reads a chunk's head and the time with which it starts. */
static int survey_chunk(struct loader *loader, struct chunk_pool *pool, struct chunk_place place,
			struct thread_summary *summary)
{
	size_t head_size = stored_head_size(STORED_CHUNK), peek = MIN(place.size, 16);
	struct stored head;
	struct wire_view time = { 0 };
	int r = file_read_at(pool->file->fd, &head, head_size + peek, place.offset);

	if (r < 0)
		return r;
	wire_read((const char *)&head + head_size, peek, &time);

	const struct wire_chunk *wire = &head.chunk.wire;
	struct counts counts = stored_counts(&head);
	int64_t start_ns = pool_time(pool, wire->clock_era, time.value);
	if (counts.lost && wire->until)
		ARRAY_PUSH(loader->gaps,
			   (struct interval){ start_ns,
					      pool_time(pool, wire->clock_era, wire->until) });

	counts_add(&pool->process->counts, counts);
	counts_add(&pool->file->input->counts, counts);
	/* A thread that traces from a late destructor has forgotten the name that it chose. */
	if (wire->flags & WIRE_CHUNK_NAMED || !(summary->latest.flags & WIRE_CHUNK_NAMED))
		summary->latest = *wire;
	summary->events += counts.kept;
	summary->timed |= wire->flags & WIRE_CHUNK_TIMED;
	return 0;
}

static struct track *find_row(struct chunk_pool *pool, const struct wire_chunk *wire)
{
	struct buf name = { 0 };

	buf_add(&name, wire->name, STORED_LABEL(wire->name).len);
	if (!(wire->flags & WIRE_CHUNK_ROW))
		buf_printf(&name, "%s(text %d)", name.len ? " " : "", wire->tid);

	struct track *row =
		input_track(pool->file->input, TRACK_VIRTUAL, pool->process, NULL, buf_str(&name));
	buf_free(&name);
	return row;
}

static int32_t host_tid(const struct process *process, const struct wire_chunk *wire)
{
	if (!process->inner_pid || wire->flags & WIRE_CHUNK_HOST_TID)
		return wire->tid;
	if (wire->tid == process->inner_pid)
		return process->real_pid;
	return stored_stand_in_tid(wire->tid);
}

static struct track *find_thread(struct loader *loader, struct chunk_pool *pool,
				 const struct wire_chunk *wire)
{
	struct process *process = pool->process;
	int32_t tid = host_tid(process, wire);
	bool reused = map_get(&loader->threads, process->index, tid) == pool;
	struct track *thread =
		reused ? process_new_thread(process, tid) : process_thread(process, tid);

	map_put(&loader->threads, process->index, tid, pool);
	if (!thread->name.len || wire->flags & WIRE_CHUNK_NAMED)
		thread->name = trace_keep(pool->file->input->trace, STORED_LABEL(wire->name));
	thread->is_named |= wire->flags & WIRE_CHUNK_NAMED;
	return thread;
}

/* Events with the caller's own times go to the sorter. */
static int add_timed(struct input *input, struct stream *stream)
{
	uint64_t repairs[REPAIR_COUNT] = { 0 };
	struct event event = { 0 };
	int r = stream->open(stream, repairs);

	while (r >= 0 && (r = stream->next(stream, &event)) > 0)
		r = input_add(input, &event);
	stream->free(stream);
	return r;
}

static int add_stream(struct loader *loader, struct process *process, struct stream *stream)
{
	uint64_t repairs[REPAIR_COUNT] = { 0 };
	struct event event = { 0 };
	int r = stream->open(stream, repairs);

	if (r == 0)
		r = stream->next(stream, &event);
	stream->close(stream);
	if (r <= 0) {
		for (size_t i = 0; i < REPAIR_COUNT; i++)
			loader->file->input->repairs[i] += repairs[i];
		stream->free(stream);
		return r;
	}
	stream->start_ns = event.ts_ns;
	loader->first_ns = MIN(loader->first_ns, event.ts_ns);
	lives_add_traced(&loader->kernel_lives, process, event.ts_ns);
	input_add_stream(loader->file->input, stream);
	return 0;
}

static int load_thread(struct loader *loader, struct chunk_pool *pool)
{
	const struct indexed_chunk *chunks = &loader->index.chunks.items[loader->next_chunk];
	struct thread_summary summary = { 0 };
	ARRAY(struct chunk_place) places = { 0 };
	int r = 0;

	do {
		struct chunk_place place = chunks[places.len].place;

		ARRAY_PUSH(places, place);
		r = r < 0 ? r : survey_chunk(loader, pool, place, &summary);
	} while (++loader->next_chunk < loader->index.chunks.len &&
		 chunks[places.len].source == chunks->source &&
		 chunks[places.len].thread == chunks->thread);

	bool is_row = summary.latest.flags &
		      (WIRE_CHUNK_ROW | (loader->is_linked ? WIRE_CHUNK_APART : 0));
	struct track *thread = is_row ? find_row(pool, &summary.latest)
				      : find_thread(loader, pool, &summary.latest);
	size_t size = places.len * sizeof(*places.items);
	if (r == 0 && summary.timed)
		r = add_timed(pool->file->input,
			      chunk_stream_new(pool, thread, mem_copy(places.items, size),
					       places.len, true));
	if (r == 0) {
		struct stream *stream = chunk_stream_new(pool, thread, mem_copy(places.items, size),
							 places.len, false);

		stream->events = summary.events;
		r = add_stream(loader, pool->process, stream);
	}
	free(places.items);
	return r;
}

/* One gap that covers them all costs some arrows, but can give no false one. */
static void join_gaps(struct loader *loader)
{
	struct interval *all = loader->gaps.items;

	for (; loader->gaps.len > 1; loader->gaps.len--) {
		all->from_ns = MIN(all->from_ns, all[loader->gaps.len - 1].from_ns);
		all->until_ns = MAX(all->until_ns, all[loader->gaps.len - 1].until_ns);
	}
}

/* Tells the trace when this pool may have started flows of which nothing is left. */
static void add_blind_spots(struct loader *loader, const struct chunk_pool *pool,
			    const struct stored_process *head)
{
	struct input *input = loader->file->input;
	struct map keys = { 0 };

	if (head->evicted_ns)
		ARRAY_PUSH(loader->gaps, (struct interval){ head->began_ns, head->evicted_ns });
	for (size_t i = 0; i < pool->names.list.len; i++) {
		struct name *name = &pool->names.list.items[i];
		uint64_t key = points_flow_key(name);

		input->has_flows |= key || name->entry.kind == WEFT_KIND_FLOW_IN ||
				    name->entry.kind == WIRE_KIND_CHAIN_IN;
		/* A call's id is random and never used again, so it cannot be taken for another's.
		 */
		if (!key || name->entry.kind == WIRE_KIND_CHAIN_OUT || map_get(&keys, key, 0))
			continue;
		map_put(&keys, key, 0, name);
		if (keys.len > BLIND_KEYS_MAX)
			join_gaps(loader);
		for (size_t j = 0; j < loader->gaps.len; j++)
			input_add_blind_spot(input, key, loader->gaps.items[j].from_ns,
					     loader->gaps.items[j].until_ns);
	}
	map_free(&keys);
}

/* Its chunks wait until every process that they may name is known. */
static void put_off_kernel(struct loader *loader, uint64_t source)
{
	const struct indexed_chunk *chunks = loader->index.chunks.items;

	while (loader->next_chunk < loader->index.chunks.len &&
	       chunks[loader->next_chunk].source <= source)
		ARRAY_PUSH(loader->kernel_chunks, chunks[loader->next_chunk++]);
}

static void add_shortfall(struct shortfall *shortfall, const struct stored_process *head)
{
	shortfall->is_known = true;
	shortfall->horizon_ns = MAX(shortfall->horizon_ns, head->evicted_ns);
	shortfall->async_ns = MAX(shortfall->async_ns, MIN(head->evicted_ns, head->forgot_ns));
	shortfall->omitted += head->omitted;
}

static void add_pool(struct loader *loader, const struct indexed_process *indexed)
{
	struct chunk_file *file = loader->file;
	struct chunk_pool *pool = MEM_NEW(struct chunk_pool);
	struct counts counts =
		stored_counts(&(struct stored){ .kind = STORED_PROCESS, .process = indexed->head });

	ARRAY_PUSH(file->pools, pool);
	counts_add(&file->input->counts, counts);
	if (!indexed->head.is_emitted)
		map_put(&loader->linked, indexed->head.pid, indexed->head.uid, pool);
	if (indexed->head.uid == KERNEL_UID)
		return;
	pool->file = file;
	pool->monotonic_offset_ns = indexed->head.monotonic_offset_ns;
	pool->process = find_process(loader, indexed);
	add_shortfall(&pool->process->shortfall, &indexed->head);
	map_put(&loader->pids, indexed->head.pid, indexed->head.uid, (void *)indexed);
	counts_add(&pool->process->counts, counts);
}

static int load_pool(struct loader *loader, const struct indexed_process *indexed)
{
	struct chunk_file *file = loader->file;
	struct chunk_pool *pool = pool_of(loader, indexed);

	if (indexed->head.uid == KERNEL_UID) {
		put_off_kernel(loader, indexed->source);
		return 0;
	}
	loader->is_linked = map_get(&loader->linked, indexed->head.pid, indexed->head.uid);
	lives_add_traced(&loader->kernel_lives, pool->process, indexed->head.began_ns);

	int r = snapshot_read_names(file->fd, indexed, &pool->names);
	functions_name(file->input->trace, &pool->names, &loader->symbols,
		       file->input->trace->is_for_others ? indexed->head.uid : RIGHTS_OWN);
	for (size_t i = 0; i < pool->names.list.len; i++) {
		struct name *name = &pool->names.list.items[i];

		file->input->has_untold |= points_are_untold(name);
		if (name->entry.kind == WIRE_KIND_METADATA)
			metadata_add(&loader->metadata, name, indexed->head.uid);
	}
	if (r == 0)
		r = snapshot_read_open(&loader->index, indexed, pool);
	loader->gaps.len = 0;
	while (r == 0 && loader->next_chunk < loader->index.chunks.len &&
	       loader->index.chunks.items[loader->next_chunk].source <= indexed->source)
		r = load_thread(loader, pool);
	add_blind_spots(loader, pool, &indexed->head);
	return r;
}

static int mark_clock(struct loader *loader, int64_t ts_ns, struct str what, int64_t by_ns)
{
	struct input *input = loader->file->input;
	struct site site = { .level = LEVEL_INFO,
			     .category = STR(WIRE_OWN_CATEGORY),
			     .name = what };
	struct buf args = { 0 };

	if (!by_ns || ts_ns < loader->first_ns || ts_ns > loader->index.end_ns)
		return 0;
	args_add_int(&args, STR("by_ns"), by_ns);

	int r = input_add(input, &(struct event){ .kind = EVENT_INSTANT,
						  .ts_ns = ts_ns,
						  .track = input_track(input, TRACK_HOST, NULL,
								       NULL, (struct str){ 0 }),
						  .site = trace_site(input->trace, &site),
						  .args = buf_str(&args) });
	buf_free(&args);
	return r;
}

static int describe_clock(struct loader *loader)
{
	const struct clock_table *clock = &loader->file->clock;
	const struct clock_point *last = &clock->points[clock->len - 1], *since = clock->points;
	struct input *input = loader->file->input;
	int r = 0;

	for (const struct clock_point *point = clock->points + 1; r == 0 && point <= last;
	     point++) {
		r = mark_clock(loader, point->boot_ns, STR("resumed from suspend"),
			       clock_suspended_ns(point - 1, point));
		if (r == 0)
			r = mark_clock(loader, point->boot_ns, STR("wall clock stepped"),
				       clock_stepped_ns(point - 1, point));
		/* The oldest reading that still agrees, so that successive dumps give the same
		 * times. */
		if (llabs((since->unix_ns - since->boot_ns) - (last->unix_ns - last->boot_ns)) >
		    NS_PER_US)
			since = point;
	}
	input->has_wall_clock = input->has_end = true;
	input->wall_offset_ns = since->unix_ns - since->boot_ns;
	input->end_ns = loader->index.end_ns;
	if (!json_get(input->trace->metadata, "clock"))
		cJSON_AddStringToObject(input->trace->metadata, "clock", clock_name(last->clock));
	return r;
}

int snapshot_load(struct trace *trace, int fd)
{
	struct loader loader = { .metadata.trace = trace,
				 .file = MEM_NEW(struct chunk_file),
				 .first_ns = TIME_NEVER };

	loader.file->fd = fd;
	loader.file->references = 1;
	loader.file->input = trace_add_input(trace, STR("the daemon's buffer"));

	int r = snapshot_index_read(&loader.index, fd, &loader.file->clock);
	loader.file->input->counts = loader.index.gone;
	loader.kernel_lives.input = loader.file->input;
	for (size_t i = 0; i < loader.index.processes.len; i++)
		add_pool(&loader, &loader.index.processes.items[i]);
	for (size_t i = 0; r == 0 && i < loader.index.processes.len; i++)
		r = load_pool(&loader, &loader.index.processes.items[i]);
	if (r == 0)
		r = kernel_load(loader.file, &loader.kernel_lives, loader.kernel_chunks.items,
				loader.kernel_chunks.len);
	if (r == 0)
		r = describe_clock(&loader);

	chunk_file_release(loader.file);
	snapshot_index_free(&loader.index);
	metadata_finish(&loader.metadata);
	lives_free(&loader.kernel_lives);
	free(loader.kernel_chunks.items);
	symbols_free(loader.symbols);
	map_free(&loader.lives);
	map_free(&loader.pids);
	map_free(&loader.linked);
	map_free(&loader.threads);
	free(loader.gaps.items);
	return r;
}
