#include "trace/replay/handover.h"

#define WAITING_MAX 4096 /* flows on one track */
#define EARLY_MAX 256	 /* at one time */

static uint64_t innermost_shown(const struct row *row)
{
	for (size_t i = row->frames.len; i--;)
		if (row->frames.items[i].shown)
			return row->frames.items[i].ordinal;
	return 0;
}

/* A chain's calls pass every filter of categories, and mean nothing without their spans. */
static bool is_call_in_hidden_span(const struct row *row, const struct event *flow)
{
	return row->top && !row->top->is_left_out && !row->depth &&
	       str_equal(flow->site->category, STR("weft"));
}

/* The span or instant on `row` that a flow lies in, made if there is none. Returns its ordinal,
 * or 0 if the filter leaves the flow out. */
static uint64_t find_owner(struct pass *pass, struct row *row, const struct event *flow)
{
	const struct frame *frame = row->top;
	const struct chain *chain = flow->chain;

	if (!chain && frame && frame->has_chain)
		chain = &frame->chain;
	if (!pass_shows(pass, row, flow->site, chain) || is_call_in_hidden_span(row, flow)) {
		pass->plan.replay->filtered++;
		return 0;
	}
	if (row->depth)
		return innermost_shown(row);
	if (row->instant && row->instant_ns == pass->now_ns)
		return row->instant;
	pass->stand_in.flags = flow->flags & EVENT_CARRIED;
	pass->stand_in.site = flow->site;
	pass->stand_in.args = flow->args;
	pass->stand_in.chain = chain;
	handover_instant(pass, row, &pass->stand_in);
	row->instant = 0; /* it stands for this flow alone */
	return pass->ordinal;
}

/* Lends the origin that `flow` joins until the next OUT; it is `matched` only if there is one. */
static const struct origin *join(struct pass *pass, const struct event *flow)
{
	struct input *input = flow->track->input;
	const struct origin *origin = NULL;

	if (flow->kind != EVENT_FLOW_OUT)
		origin = origins_join(pass->plan.origins, input,
				      pass->plan.offsets_ns[input->index], flow, pass->now_ns);
	pass->no_origin.ts_ns = pass->now_ns;
	return origin ? origin : &pass->no_origin;
}

void flows_forget_early(struct pass *pass)
{
	while (pass->early.len)
		held_free(pass->early.items[--pass->early.len].in);
}

/* A coarse clock gives both ends of an arrow one time, and then the IN may come first. */
static void keep_early(struct pass *pass, struct row *row, const struct event *in, uint64_t owner)
{
	if (pass->early_ns != pass->now_ns)
		flows_forget_early(pass);
	pass->early_ns = pass->now_ns;
	if (pass->early.len < EARLY_MAX)
		ARRAY_PUSH(pass->early, (struct early_flow){ held_new(in), row, owner });
}

static void join_early(struct pass *pass, const struct row *row, const struct event *out)
{
	for (size_t i = 0; i < pass->early.len; i++) {
		struct early_flow *early = &pass->early.items[i];
		const struct event *in = &early->in->event;

		/* On one track, an IN and then an OUT pass a flow on. */
		if (in->id != out->id || in->key != out->key || early->row == row ||
		    early->row->input != row->input || !early->owner ||
		    early->owner != innermost_shown(early->row))
			continue;

		const struct origin *origin = join(pass, in);

		if (origin->ordinal)
			handover_flow_in(pass, early->row, in, origin, early->owner);
		pass->plan.replay->repairs[REPAIR_UNMATCHED_FLOW] -= origin->matched;
		early->owner = 0;
	}
}

static void bind_flow(struct pass *pass, struct row *row, const struct event *flow,
		      const struct origin *origin)
{
	uint64_t owner = find_owner(pass, row, flow);

	if (owner && origin->ordinal)
		handover_flow_in(pass, row, flow, origin, owner);
	if (flow->kind == EVENT_FLOW_IN) {
		if (!origin->matched)
			pass_repair(pass, REPAIR_UNMATCHED_FLOW);
		if (!origin->matched && origin->ts_ns == pass->now_ns && owner && row->depth)
			keep_early(pass, row, flow, owner);
		return;
	}

	/* An OUT that is left out still hides the earlier ones of its id. */
	struct origin *out = origins_add(pass->plan.origins, flow->track->input, flow,
					 origin->matched || flow->flags & EVENT_MATCHED);

	out->ts_ns = pass->now_ns;
	out->track = flow->track->index;
	if (owner) {
		out->owner = owner;
		out->ordinal = ++pass->ordinal;
		handover_flow_out(pass, row, flow, out->ordinal);
	}
	if (pass->early_ns == pass->now_ns)
		join_early(pass, row, flow);
}

/* The lane whose span the flow was meant for, or else the flow's own track. */
static struct row *target_of(const struct pass *pass, struct row *row, const struct event *flow)
{
	struct row *lane = row->extra ? row->extra->last_lane : NULL;
	const struct frame *moved = lane ? lane->top : NULL;
	const struct frame *own = row->top;

	if (!moved || moved->ordinal != row->extra->last_lane_ordinal)
		return row;
	if (lane->track->kind == TRACK_ASYNC)
		return flow->lane.len ? lane : row;
	return moved->start_ns == pass->now_ns && (!own || own->ordinal < moved->ordinal) ? lane
											  : row;
}

void flows_add(struct pass *pass, struct row *row, const struct event *event)
{
	const struct origin *origin = join(pass, event);

	if (row->extra && row->extra->aims) {
		struct row *lane = lanes_find(pass, row->extra->aim_key, row->extra->aim_id);

		row->extra->aims = false;
		return bind_flow(pass, lane ? lane : row, event, origin);
	}
	if (!(event->flags & EVENT_BINDS_NEXT))
		return bind_flow(pass, target_of(pass, row, event), event, origin);

	struct row_extra *extra = row_extra(row);

	/* A whole span that ends at this very time does not enclose it. */
	spans_expire(pass, row);
	if (extra->waiting.len == WAITING_MAX)
		return pass_repair(pass, REPAIR_UNMATCHED_FLOW);

	struct held *held = held_new(event);

	held->origin = *origin;
	held->enclosing = row->top ? row->top->ordinal : 0;
	ARRAY_PUSH(extra->waiting, held);
}

static bool is_in_chain(const struct frame *span, const struct chain *chain)
{
	return !chain || (span->has_chain && span->chain.low == chain->low &&
			  span->chain.span == chain->span);
}

static bool waits_for(const struct held *held, const struct frame *span, enum binding occasion)
{
	const struct event *flow = &held->event;

	if (flow->lane.len)
		return occasion == BINDING_ASYNC_END;
	if (!(flow->flags & EVENT_OR_ENCLOSING))
		return occasion == BINDING_BEGIN;
	if (occasion == BINDING_BEGIN)
		return is_in_chain(span, flow->chain);
	return occasion == BINDING_END && span->ordinal == held->enclosing;
}

void flows_bind_waiting(struct pass *pass, struct row *row, struct row *target,
			enum binding occasion)
{
	struct row_extra *extra = row->extra;
	size_t kept = 0;

	for (size_t i = 0; i < extra->waiting.len; i++) {
		struct held *held = extra->waiting.items[i];

		if (waits_for(held, target->top, occasion)) {
			bind_flow(pass, target, &held->event, &held->origin);
			held_free(held);
		} else if (occasion == BINDING_BEGIN && held->event.flags & EVENT_OR_ENCLOSING &&
			   !held->enclosing) {
			/* The thread has left that chain, and recorded no span in it. */
			pass_repair(pass, REPAIR_UNMATCHED_FLOW);
			held_free(held);
		} else {
			extra->waiting.items[kept++] = held;
		}
	}
	extra->waiting.len = kept;
}
