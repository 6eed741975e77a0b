#include <inttypes.h>
#include <stdio.h>

#include "trace/replay/handover.h"

/* The lanes of one owner and name. */
struct lane_pool {
	const struct track *first; /* for its parent and name */
	ARRAY(struct row *) lanes;
	struct row *returned;	    /* last, and so still in the cache */
	ARRAY(uint64_t) idle;	    /* a bit for each lane */
	ARRAY(uint64_t) idle_words; /* a bit for each word of `idle` that is not 0 */
};

static uint64_t bit_of(size_t number)
{
	return UINT64_C(1) << number % 64;
}

/* The lowest, or NULL if all are in use. */
static struct row *take_idle(struct lane_pool *pool)
{
	for (size_t i = 0; i < pool->idle_words.len; i++) {
		if (!pool->idle_words.items[i])
			continue;

		size_t word = 64 * i + __builtin_ctzll(pool->idle_words.items[i]);
		size_t lane = 64 * word + __builtin_ctzll(pool->idle.items[word]);

		pool->idle.items[word] &= ~bit_of(lane);
		if (!pool->idle.items[word])
			pool->idle_words.items[i] &= ~bit_of(word);
		return pool->returned->track->lane == lane ? pool->returned
							   : pool->lanes.items[lane];
	}
	return NULL;
}

/* Ids often count up, so four that follow each other share a line of the cache. */
static uint32_t async_hash(const struct pass *pass, uint64_t key, uint64_t id)
{
	return map_mix(map_mix(key ^ (uintptr_t)pass) ^ id >> 2) + 2 * (id & 3);
}

struct row *lanes_find(const struct pass *pass, uint64_t key, uint64_t id)
{
	uint32_t hash = async_hash(pass, key, id);

	finder_for_each (number, &pass->async_rows, hash) {
		struct row *lane = pass->rows.items[number - 1];

		row_prefetch_lane(lane);
		__builtin_prefetch(pass->plan.replay->trace->tracks.items[number - 1]);

		if (lane->extra->async_key == key && lane->extra->async_id == id)
			return lane;
	}
	return NULL;
}

/* The overflow of `parent`, or without one, async lanes. */
static struct lane_pool *find_pool(struct pass *pass, const struct track *source,
				   struct track *parent, struct str name)
{
	uintptr_t owner = source->process ? (uintptr_t)source->process : (uintptr_t)source->input;
	uint64_t key = str_hash(name, (uintptr_t)parent);
	struct lane_pool *pool = map_get(&pass->lane_pools, owner, key);

	if (!pool) {
		pool = MEM_NEW(struct lane_pool);
		map_put(&pass->lane_pools, owner, key, pool);
	}
	return pool;
}

/* The lowest free lane for a span of `row`. */
static struct row *take_lane(struct pass *pass, struct row *row, struct track *parent,
			     struct str name)
{
	const struct track *source = row->track;
	struct lane_pool *pool = row_extra(row)->last_pool;

	if (!pool || pool->first->parent != parent || !str_equal(pool->first->name, name))
		pool = row->extra->last_pool = find_pool(pass, source, parent, name);

	struct row *lane = take_idle(pool);

	if (lane)
		return lane;
	lane = pass_row(pass, input_lane(source->input, parent ? TRACK_VIRTUAL : TRACK_ASYNC,
					 source->process, parent, name, pool->lanes.len));
	row_extra(lane)->pool = pool;
	if (!pool->first)
		pool->first = lane->track;
	return ARRAY_PUSH(pool->lanes, lane);
}

static void return_lane(struct row *lane)
{
	struct lane_pool *pool = lane->extra->pool;
	size_t word = lane->track->lane / 64;

	pool->returned = lane;
	*ARRAY_AT(pool->idle, word) |= bit_of(lane->track->lane);
	*ARRAY_AT(pool->idle_words, word / 64) |= bit_of(word);
}

void lanes_release(struct pass *pass, struct row *lane)
{
	struct row_extra *extra = lane->extra;

	if (lane->track->kind == TRACK_ASYNC)
		finder_remove(&pass->async_rows,
			      async_hash(pass, extra->async_key, extra->async_id),
			      lane->track->index + 1);
	extra->ghosts.len = extra->nameless_ghosts = 0;
	return_lane(lane);
}

void lanes_free(struct pass *pass)
{
	map_for_each (entry, &pass->lane_pools) {
		struct lane_pool *pool = entry->value;

		free(pool->lanes.items);
		free(pool->idle.items);
		free(pool->idle_words.items);
		free(pool);
	}
	map_free(&pass->lane_pools);
	finder_free(&pass->async_rows);
}

/* Flows on `row` may then follow the span that begins next to `lane`. */
static void lead_to(struct pass *pass, struct row *row, struct row *lane)
{
	row_extra(row)->last_lane = lane;
	row->extra->last_lane_ordinal = pass->ordinal + 1;
}

struct row *lanes_overflow(struct pass *pass, struct row *row)
{
	struct track *track = row->track;
	struct buf *name = &pass->args;

	pass_expire_all(pass);
	name->len = 0;
	if (track->name.len)
		buf_printf(name, "%.*s (overlap)", STR_FORMAT(track->name));
	else
		buf_printf(name, "%" PRId32 " (overlap)", track->real_tid);

	struct row *lane = take_lane(pass, row, track, buf_str(name));

	lead_to(pass, row, lane);
	return lane;
}

static struct row *find_async(struct pass *pass, const struct event *event)
{
	return lanes_find(pass, scoped_key(event->track->input, event->key), event->id);
}

static struct row *take_async_lane(struct pass *pass, struct row *row, const struct event *event)
{
	/* Past the cap on names, a lane for each name would make tracks without bound. */
	struct str name = event->site->index ? event->site->name : STR("async");

	return take_lane(pass, row, NULL, event->lane.len ? event->lane : name);
}

void lanes_begin_async(struct pass *pass, struct row *row, const struct event *event)
{
	struct row *lane = find_async(pass, event);
	struct event begin = *event;

	if (!lane) {
		lane = take_async_lane(pass, row, event);
		lane->extra->async_key = scoped_key(event->track->input, event->key);
		lane->extra->async_id = event->id;
		finder_add(&pass->async_rows, async_hash(pass, lane->extra->async_key, event->id),
			   lane->track->index + 1);
	}
	if (!begin.other && event->track->kind == TRACK_THREAD)
		begin.other = event->track;
	lead_to(pass, row, lane);
	spans_begin(pass, lane, &begin);
	if (UNLIKELY(event->flags & EVENT_DOUBTFUL) && doubts_is_endless(pass->plan.doubts, event))
		spans_end(pass, lane,
			  &(struct event){ .kind = EVENT_END, .flags = EVENT_TRUNCATED });
}

void lanes_end_async(struct pass *pass, struct row *row, const struct event *event)
{
	struct row *lane = find_async(pass, event);
	struct event end = *event;

	end.other = event->track->kind == TRACK_THREAD ? event->track : NULL;
	if (row->extra && row->extra->waiting.len)
		flows_bind_waiting(pass, row, lane ? lane : row, BINDING_ASYNC_END);
	if (lane)
		spans_end(pass, lane, &end);
	else if (!pass->plan.carry || !carry_takes_end(pass->plan.carry, event))
		pass_repair(pass, REPAIR_STRAY_END);
	else if (pass->plan.fills_carry)
		carry_end(pass->plan.carry, event);
}

void lanes_instant(struct pass *pass, struct row *row, const struct event *event)
{
	struct row *lane = find_async(pass, event);

	if (event->flags & EVENT_AIMS) {
		row_extra(row)->aims = true;
		row->extra->aim_key = scoped_key(event->track->input, event->key);
		row->extra->aim_id = event->id;
		return;
	}
	if (!lane) {
		lane = take_async_lane(pass, row, event);
		return_lane(lane);
	}
	handover_instant(pass, lane, event);
}

void lanes_step(struct pass *pass, struct row *row, const struct event *event)
{
	const struct track *thread = row->track;
	struct row *steps = pass_row(pass, input_track(thread->input, TRACK_STEPS, thread->process,
						       NULL, event->site->name));
	struct site site = *event->site;
	struct event begin = *event;
	char name[40];

	if (steps->frames.len)
		spans_end(pass, steps, &(struct event){ .kind = EVENT_END });
	snprintf(name, sizeof(name), "ProfilerStep#%" PRIu64, event->id);
	site.category = STR("user_annotation");
	site.name = str_from(name);
	begin.site = trace_site(pass->plan.replay->trace, &site);
	spans_begin(pass, steps, &begin);
	row_extra(steps)->counts_ops = thread->process;
	row_extra(steps)->ops_before = thread->process ? thread->process->spans_begun : 0;
}
