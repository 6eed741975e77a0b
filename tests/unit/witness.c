#include "witness.h"

#include <inttypes.h>
#include <stdio.h>

/* ck_assert() makes a system call even when it holds. */
#define PROMISE(condition)                                              \
	do {                                                            \
		if (!(condition))                                       \
			ck_abort_msg("broken promise: %s", #condition); \
	} while (0)

struct witness_track {
	ARRAY(size_t) open;
	size_t last;
};

static uint64_t sum(const uint64_t *arrows, size_t len)
{
	uint64_t total = 0;

	for (size_t i = 0; i < len; i++)
		total += map_mix(arrows[i]);
	return total;
}

static void see_start(struct witness *witness, struct witness_track *track,
		      const struct event *event)
{
	struct sighting sighting = { .kind = event->kind,
				     .track = event->track,
				     .other = event->other,
				     .ts_ns = event->ts_ns,
				     .dur_ns = event->dur_ns,
				     .id = event->id,
				     .flags = event->flags,
				     .depth = event->depth,
				     .args_hash = str_hash(event->args, 0),
				     .leaving = sum(event->flows_out, event->flows_out_len),
				     .reaching = sum(event->flows_in, event->flows_in_len) };

	if (event->site)
		snprintf(sighting.name, sizeof(sighting.name), "%.*s",
			 STR_FORMAT(event->site->name));
	PROMISE(event->depth == track->open.len);
	track->last = witness->seen.len;
	if (event->kind == EVENT_BEGIN)
		ARRAY_PUSH(track->open, witness->seen.len);
	PROMISE(track->open.len <= EVENT_DEPTH_MAX);
	ARRAY_PUSH(witness->seen, sighting);
}

static void see_end(struct witness *witness, struct witness_track *track, const struct event *event)
{
	PROMISE(track->open.len);

	struct sighting *span = &witness->seen.items[track->open.items[--track->open.len]];

	PROMISE(event->depth == span->depth && event->id == span->id);
	PROMISE(event->ts_ns - event->dur_ns == span->ts_ns);
	PROMISE(str_starts(event->site->name, str_from(span->name)));
	if (witness->sink.needs_ends) {
		PROMISE(span->dur_ns == event->dur_ns && span->flags == event->flags);
		PROMISE(span->args_hash == str_hash(event->args, 0));
	} else {
		PROMISE(span->args_hash ==
			str_hash((struct str){ event->args.text, event->begin_args_len }, 0));
	}
	span->dur_ns = event->dur_ns;
	span->flags = event->flags;
	span->ender = event->ender;
	span->args_hash = str_hash(event->args, 0);
	span->reaching += sum(event->flows_in, event->flows_in_len);
}

static void see_flow(struct witness *witness, const struct witness_track *track,
		     const struct event *event)
{
	size_t owner = track->open.len ? track->open.items[track->open.len - 1] : track->last;
	struct link *tail = ARRAY_AT(witness->tails, event->id);

	PROMISE(witness->sink.needs_flows && event->id && owner < witness->seen.len);

	struct sighting *sighting = &witness->seen.items[owner];

	PROMISE(sighting->track == event->track);
	PROMISE(track->open.len ||
		(sighting->kind == EVENT_INSTANT && sighting->ts_ns == event->ts_ns));
	if (event->kind == EVENT_FLOW_OUT) {
		PROMISE(!tail->from);
		*tail = (struct link){ .from = owner + 1, .out_ns = event->ts_ns };
		sighting->leaving -= map_mix(event->id);
		return;
	}
	PROMISE(tail->from && !tail->to);
	tail->to = owner + 1;
	sighting->reaching -= map_mix(event->id);
	ARRAY_PUSH(witness->links,
		   (struct link){ tail->from - 1, owner, tail->out_ns, event->ts_ns });
}

static int on_start(struct sink *sink, const struct replay *replay)
{
	PROMISE(replay->start_ns >= 0);
	CONTAINER_OF(sink, struct witness, sink)->now_ns = replay->start_ns;
	return 0;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct witness *witness = CONTAINER_OF(sink, struct witness, sink);
	struct witness_track *track = ARRAY_AT(witness->tracks, event->track->index);

	PROMISE(event->ts_ns >= witness->now_ns);
	PROMISE(event->kind < EVENT_COMPLETE && (event->site || event->kind >= EVENT_SWITCH));
	witness->now_ns = event->ts_ns;
	witness->events++;
	if (event->kind == EVENT_END)
		see_end(witness, track, event);
	else if (event->kind == EVENT_FLOW_OUT || event->kind == EVENT_FLOW_IN)
		see_flow(witness, track, event);
	else
		see_start(witness, track, event);
	return 0;
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	struct witness *witness = CONTAINER_OF(sink, struct witness, sink);

	PROMISE(replay->end_ns >= witness->now_ns && replay->events >= witness->events);
	PROMISE(replay->events == witness->events || !sink->needs_flows);
	for (size_t i = 0; i < witness->tracks.len; i++)
		PROMISE(!witness->tracks.items[i].open.len);
	for (size_t i = 0; i < witness->seen.len; i++)
		PROMISE(!witness->seen.items[i].leaving && !witness->seen.items[i].reaching);
	for (size_t i = 0; i < witness->tails.len; i++)
		PROMISE(!witness->tails.items[i].from == !witness->tails.items[i].to);
	return 0;
}

void witness_replay(struct witness *witness, struct trace *trace, const struct filter *filter,
		    bool foresight)
{
	witness_free(witness);
	witness->now_ns = TIME_NEVER; /* no event comes before the start */
	witness->sink = (struct sink){ foresight, foresight, on_start, on_event, on_finish };
	ck_assert_int_eq(replay_run(trace, filter, &witness->sink, NULL, &witness->result), 0);
}

static void describe(struct buf *text, const struct sighting *seen)
{
	const struct track *track = seen->track;

	buf_printf(text, " %s:%" PRId64, seen->name, seen->ts_ns);
	if (seen->kind == EVENT_BEGIN)
		buf_printf(text, "-%" PRId64 "%s%s", seen->ts_ns + seen->dur_ns,
			   seen->flags & EVENT_UNFINISHED ? "..." : "",
			   seen->flags & EVENT_TRUNCATED ? "!" : "");
	if (seen->kind == EVENT_COUNTER)
		buf_printf(text, "=%" PRIu64, seen->id);
	else if (track->kind != TRACK_THREAD)
		buf_printf(text, "@%s/%u", track->name.text, track->lane);
	else if (track->real_tid != 1)
		buf_printf(text, "@%d", track->real_tid);
}

const char *witness_text(struct witness *witness)
{
	const struct sighting *seen = witness->seen.items;
	struct buf *text = &witness->text;

	text->len = 0;
	for (size_t i = 0; i < witness->seen.len; i++)
		describe(text, &seen[i]);
	for (size_t i = 0; i < witness->links.len; i++)
		buf_printf(text, " %s>%s", seen[witness->links.items[i].from].name,
			   seen[witness->links.items[i].to].name);
	return text->len ? buf_text(text) + 1 : "";
}

void witness_free(struct witness *witness)
{
	for (size_t i = 0; i < witness->tracks.len; i++)
		free(witness->tracks.items[i].open.items);
	free(witness->tracks.items);
	free(witness->seen.items);
	free(witness->links.items);
	free(witness->tails.items);
	buf_free(&witness->text);
	*witness = (struct witness){ 0 };
}
