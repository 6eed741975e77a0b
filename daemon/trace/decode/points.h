/* points.h - what each kind of trace point means: from a record and its name to an event.
 * One thread; part of the decoder in chunks.c. */
#pragma once
#include "trace/decode/chunks.h"

/* What an event borrows until the next one is made. */
struct point_scratch {
	struct buf args;
	struct site site;
	struct name_options options;
};

/* The key of the flows that start at this trace point, or 0 if none does. */
uint64_t points_flow_key(const struct name *name);

/* Whether its events are EVENT_UNTOLD. */
bool points_are_untold(const struct name *name);

const struct site *points_site(struct chunk_pool *pool, struct name *name,
			       struct point_scratch *scratch);

/* Reads a record's arguments into `scratch`, and points `event` at them and at its site.
 * `name` is NULL if the table lacks it. */
static inline bool points_describe(struct chunk_pool *pool, struct name *name,
				   const struct wire_view *view, struct point_scratch *scratch,
				   struct event *event)
{
	scratch->options = (struct name_options){ 0 };
	scratch->args.len = 0;

	bool sound = !view->args_len || names_read_args(name, view->args, view->args_len,
							&scratch->args, &scratch->options);
	event->args = buf_str(&scratch->args);
	event->site = name && name->interned && !scratch->options.has_name
			      ? name->interned
			      : points_site(pool, name, scratch);
	return sound;
}

/* Completes a described WIRE_EVENT or WIRE_REAL, whose track is its thread and whose time is when
 * it was written. Returns false for a kind that this version does not know. */
bool points_interpret(struct chunk_pool *pool, struct name *name, const struct wire_view *view,
		      const struct point_scratch *scratch, struct event *event);
