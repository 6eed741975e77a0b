#include "trace/decode/points.h"

#define CHAIN_FLOW_KEY 1

static uint64_t category_key(const struct name *name)
{
	return str_hash(name->site.category, 0) | 2;
}

uint64_t points_flow_key(const struct name *name)
{
	if (name->entry.kind == WEFT_KIND_FLOW_OUT || name->entry.kind == WEFT_KIND_FLOW_STEP)
		return category_key(name);
	return name->entry.kind == WIRE_KIND_CHAIN_OUT ? CHAIN_FLOW_KEY : 0;
}

bool points_are_untold(const struct name *name)
{
	unsigned kind = name->entry.kind;

	return kind == WEFT_KIND_ASYNC_BEGIN || kind == WEFT_KIND_ASYNC_END ||
	       kind == WEFT_KIND_STEP || (kind >= WIRE_KIND_BEGIN && kind <= WIRE_KIND_NESTED_END);
}

static bool is_flow(const struct name *name)
{
	return name->entry.kind >= WEFT_KIND_FLOW_OUT && name->entry.kind <= WEFT_KIND_FLOW_IN;
}

const struct site *points_site(struct chunk_pool *pool, struct name *name,
			       struct point_scratch *scratch)
{
	scratch->site = name ? name->site
			     : (struct site){ .level = LEVEL_INFO,
					      .category = STR(WIRE_OWN_CATEGORY),
					      .name = STR("(its name was not stored)") };
	if (scratch->options.has_name)
		scratch->site.name = scratch->options.name;
	else if (name && is_flow(name) && !name->site.name.len)
		scratch->site.name = name->site.category;

	const struct site *site = trace_site(pool->file->input->trace, &scratch->site);
	if (name && site->index && !scratch->options.has_name)
		name->interned = site;
	return site;
}

static struct name *track_name(struct chunk_pool *pool, uint32_t id)
{
	struct name *name = id ? names_get(&pool->names, id) : NULL;

	return name && name->entry.kind == WIRE_KIND_TRACK ? name : NULL;
}

static struct track *virtual_track(struct chunk_pool *pool, struct name *name)
{
	struct input *input = pool->file->input;
	struct process *owner = pool->process;

	if (name->track)
		return name->track;
	if (name->site.category.len) {
		owner = input_device(input, owner, name->site.category);
		if (name->site.file.len)
			owner->label = trace_keep(input->trace, name->site.file);
		if (name->entry.other) {
			owner->has_sort_index = true;
			owner->sort_index = name->entry.other;
		}
	}
	name->track = input_track(input, TRACK_VIRTUAL, owner, NULL, name->site.name);
	if (name->entry.number) {
		name->track->has_sort_index = true;
		name->track->sort_index = (int32_t)name->entry.number;
	}
	return name->track;
}

static struct track *counter_track(struct chunk_pool *pool, struct name *name, bool named,
				   bool on_row, const struct event *event)
{
	struct input *input = pool->file->input;
	bool own_row = name->entry.scope == WEFT_SCOPE_OF_THREAD || on_row;
	struct track *parent = own_row ? event->track : NULL;

	if (name->track && name->track->parent == parent && !named)
		return name->track;

	struct process *owner =
		!own_row && name->entry.scope == WEFT_SCOPE_OF_HOST ? NULL : event->track->process;
	struct track *track = input_track(input, TRACK_COUNTER, owner, parent, event->site->name);
	if (name->unit.len && !track->unit.len)
		track->unit = trace_keep(input->trace, name->unit);
	name->track = named ? NULL : track;
	return track;
}

static struct track *instant_track(struct chunk_pool *pool, const struct name *name,
				   struct track *track)
{
	struct input *input = pool->file->input;

	if (name->entry.scope == WEFT_SCOPE_OF_PROCESS)
		return input_track(input, TRACK_PROCESS, track->process, NULL, (struct str){ 0 });
	if (name->entry.scope == WEFT_SCOPE_OF_HOST)
		return input_track(input, TRACK_HOST, NULL, NULL, (struct str){ 0 });
	return track;
}

/* The same in every snapshot, so that an async span can begin in one and end in the next. */
static uint64_t seed_of(const struct process *process)
{
	return process->real_pid ? (uint64_t)process->real_pid << 32 : 1 + process->index;
}

static uint64_t async_key(struct chunk_pool *pool, struct name *name, bool named,
			  const struct event *event)
{
	if (name->key && !named)
		return name->key;

	uint64_t key = str_hash(event->site->name, seed_of(pool->process));
	name->key = named ? 0 : key;
	return key;
}

static void interpret_nested(const struct chunk_pool *pool, const struct name *name,
			     const struct name *row, struct event *event)
{
	static const enum event_kind kinds[] = { EVENT_ASYNC_BEGIN, EVENT_ASYNC_END,
						 EVENT_INSTANT };

	bool aims = name->entry.kind == WEFT_KIND_TASK_AIM;

	event->kind = aims ? EVENT_INSTANT : kinds[name->entry.kind - WIRE_KIND_NESTED_BEGIN];
	if (event->kind == EVENT_INSTANT)
		event->flags = EVENT_ON_LANE | (aims ? EVENT_AIMS : 0);
	event->lane = row ? row->site.name : (struct str){ 0 };
	event->key = ~str_hash(row ? event->lane : name->site.category, seed_of(pool->process));
}

bool points_interpret(struct chunk_pool *pool, struct name *name, const struct wire_view *view,
		      const struct point_scratch *scratch, struct event *event)
{
	static const enum event_kind flow_kinds[] = { EVENT_FLOW_OUT, EVENT_FLOW_STEP,
						      EVENT_FLOW_IN };
	const struct name_options *options = &scratch->options;
	struct name *row = track_name(pool, options->track);
	unsigned kind = name ? name->entry.kind : WIRE_KIND_TRIGGER;

	event->id = view->value;
	event->flags = name && points_are_untold(name) ? EVENT_UNTOLD : 0;
	if (options->has_time)
		event->ts_ns = clock_from_monotonic(
			&pool->file->clock,
			(int64_t)((uint64_t)options->time_ns - pool->monotonic_offset_ns));
	if (kind == WEFT_KIND_ASYNC_BEGIN || kind == WEFT_KIND_ASYNC_END) {
		event->kind = kind == WEFT_KIND_ASYNC_BEGIN ? EVENT_ASYNC_BEGIN : EVENT_ASYNC_END;
		event->key = async_key(pool, name, options->has_name, event);
		event->lane = row ? row->site.name : (struct str){ 0 };
		return true;
	}
	if ((kind >= WIRE_KIND_NESTED_BEGIN && kind <= WIRE_KIND_NESTED_INSTANT) ||
	    kind == WEFT_KIND_TASK_AIM) {
		interpret_nested(pool, name, row, event);
		return true;
	}
	if (row)
		event->track = virtual_track(pool, row);

	switch (kind) {
	case WEFT_KIND_INSTANT:
		event->track = instant_track(pool, name, event->track);
		/* fall through */
	case WIRE_KIND_TRIGGER:
		event->kind = EVENT_INSTANT;
		return true;
	case WEFT_KIND_COUNTER:
		event->kind = EVENT_COUNTER;
		event->flags = view->type == WIRE_REAL ? EVENT_REAL : 0;
		event->track = counter_track(pool, name, options->has_name, row, event);
		event->chain = NULL;
		return true;
	case WEFT_KIND_COMPLETE:
		event->kind = EVENT_COMPLETE;
		event->dur_ns = MAX(0, MIN((int64_t)view->value, TIME_LIMIT / 4));
		event->id = 0;
		return options->has_time;
	case WEFT_KIND_FLOW_OUT:
	case WEFT_KIND_FLOW_STEP:
	case WEFT_KIND_FLOW_IN:
		event->kind = flow_kinds[kind - WEFT_KIND_FLOW_OUT];
		event->key = name->key = name->key ? name->key : category_key(name);
		return true;
	case WIRE_KIND_FLOW_TO_NEXT:
		event->kind = EVENT_FLOW_IN;
		event->flags = EVENT_BINDS_NEXT;
		event->key = category_key(name);
		return true;
	case WIRE_KIND_BEGIN:
	case WIRE_KIND_END:
		event->kind = kind == WIRE_KIND_BEGIN ? EVENT_BEGIN : EVENT_END;
		return true;
	case WIRE_KIND_CHAIN_OUT:
	case WIRE_KIND_CHAIN_IN:
		event->kind = kind == WIRE_KIND_CHAIN_OUT ? EVENT_FLOW_OUT : EVENT_FLOW_IN;
		event->flags =
			kind == WIRE_KIND_CHAIN_IN ? EVENT_BINDS_NEXT | EVENT_OR_ENCLOSING : 0;
		event->key = CHAIN_FLOW_KEY;
		return true;
	case WEFT_KIND_STEP:
		event->kind = EVENT_STEP;
		return true;
	default:
		return false;
	}
}
