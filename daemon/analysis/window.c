#include "analysis/window.h"

#include "analysis/calls.h"

enum {
	CPUS_MAX = 65536,
	LINUX_STATE_MASK = 0xff, /* higher bits mean "preempted", in a place that varies */
	LINUX_UNINTERRUPTIBLE = 0x2,
	LINUX_NO_LOAD = 0x400,
};

void window_init(struct window *window, struct instance wanted, struct str name,
		 struct lexicon *names)
{
	*window = (struct window){
		.wanted = wanted,
		.name = name,
		.names = names,
		.stash.fd = -1,
		.limit_ns = durations_sum(wanted.start_ns + wanted.dur_ns,
					  window_slack_ns(wanted.dur_ns)),
	};
	journal_init(&window->journal);
}

struct window_track *window_track(struct window *window, uint32_t index)
{
	struct window_track **slot = ARRAY_AT(window->tracks, index);

	if (UNLIKELY(!*slot)) {
		*slot = MEM_NEW(struct window_track);
		(*slot)->index = index;
		/* No more, since each open async span has a track, and most of those never nest. */
		(*slot)->spans.items = MEM_NEW(struct open_span);
		(*slot)->spans.capacity = 1;
	}
	return *slot;
}

static struct window_cpu *cpu_of(struct window *window, uint32_t cpu)
{
	return ARRAY_AT(window->cpus, cpu % CPUS_MAX);
}

static bool is_inside(const struct window *window, int64_t ts_ns)
{
	return ts_ns >= window->wanted.start_ns;
}

static void begin_span(struct window *window, const struct event *event)
{
	struct window_track *track = window_track(window, event->track->index);

	ARRAY_RESERVE(track->spans, track->spans.len + 1);

	struct open_span *span = &track->spans.items[track->spans.len++];
	span->start_ns = track->active_ns = event->ts_ns;
	span->position = WINDOW_UNWRITTEN;
	span->name = lexicon_add_site(window->names, event->site);
	span->has_cause = span->has_chain = false;
	span->callers.len = 0;
	span->arrow = 0;
	span->args_at = track->args.len;
	buf_add(&track->args, event->args.text, event->args.len);
	if (event->track->kind == TRACK_CPU)
		cpu_of(window, event->track->real_tid)->interrupts++;
	if (!is_inside(window, event->ts_ns))
		return;
	calls_before_begin(window, track, event);
	span->position =
		journal_add(&window->journal, (struct entry){ ENTRY_BEGIN, track->index,
							      JOURNAL_NONE, event->ts_ns });
	calls_after_begin(window, track, event);
}

/* Lanes are dealt out anew in each replay, so a lane is known by its process only. */
static bool is_wanted(const struct window *window, const struct event *end)
{
	const struct instance *wanted = &window->wanted;
	bool on_lane = end->track->kind == TRACK_ASYNC || end->track->parent;

	return end->dur_ns == wanted->dur_ns && end->ts_ns - end->dur_ns == wanted->start_ns &&
	       (end->track == wanted->track ||
		(on_lane && end->track->process == wanted->track->process)) &&
	       lexicon_is_called(end->site, window->name);
}

static uint64_t write_end(struct window *window, const struct window_track *track, int64_t ts_ns,
			  struct str args)
{
	const struct open_span *span = &track->spans.items[track->spans.len - 1];
	uint64_t ticket = args.len ? stash_put(&window->stash, args) : 0;

	return journal_add(&window->journal,
			   (struct entry){ ENTRY_END, track->index, span->name, ts_ns,
					   span->start_ns, .args = ticket });
}

/* Lends the arguments that the innermost span began with, and forgets them. */
static struct str take_args(struct window_track *track)
{
	size_t at = track->spans.items[track->spans.len - 1].args_at, len = track->args.len - at;

	track->args.len = at;
	return (struct str){ len ? track->args.data + at : NULL, len };
}

static void end_span(struct window *window, const struct event *event)
{
	struct window_track *track = window_track(window, event->track->index);

	if (is_inside(window, event->ts_ns)) {
		calls_end(window, track, event);

		uint64_t position = write_end(window, track, event->ts_ns, event->args);
		if (is_wanted(window, event)) {
			span_instance_keep(&window->found, event);
			window->found_position = position;
		}
	}
	if (event->track->kind == TRACK_CPU)
		cpu_of(window, event->track->real_tid)->interrupts--;
	take_args(track);
	track->spans.len--;
	track->active_ns = event->ts_ns;
}

static void set_state(struct window *window, struct window_track *track, enum path_state state,
		      uint32_t cpu, int64_t ts_ns)
{
	if (is_inside(window, ts_ns))
		journal_add(&window->journal,
			    (struct entry){ ENTRY_STATE, track->index, track->state, ts_ns,
					    .cpu = track->cpu });
	track->state = state;
	track->cpu = cpu % CPUS_MAX;
}

static void set_holder(struct window *window, uint32_t number, uint32_t holder, int64_t ts_ns)
{
	struct window_cpu *cpu = cpu_of(window, number);

	if (is_inside(window, ts_ns))
		journal_add(&window->journal,
			    (struct entry){ ENTRY_CPU, number % CPUS_MAX, cpu->holder - 1, ts_ns });
	cpu->holder = holder + 1;
}

static bool is_thread(const struct track *track)
{
	return track && track->process;
}

static enum path_state state_after_switch(uint64_t linux_state)
{
	if (!(linux_state & LINUX_STATE_MASK))
		return PATH_RUNNABLE;
	if (linux_state & LINUX_UNINTERRUPTIBLE && !(linux_state & LINUX_NO_LOAD))
		return PATH_DISK;
	return PATH_SLEEPING;
}

static void add_switch(struct window *window, const struct event *event)
{
	window->has_scheduler = true;
	if (is_thread(event->track)) {
		struct window_track *track = window_track(window, event->track->index);

		/* It must have been running, even if its start was not seen. */
		if (track->state == PATH_WORKING) {
			track->state = PATH_RUNNING;
			cpu_of(window, event->cpu)->holder = track->index + 1;
		}
		set_state(window, track, state_after_switch(event->id), event->cpu, event->ts_ns);
	}
	if (is_thread(event->other))
		set_state(window, window_track(window, event->other->index), PATH_RUNNING,
			  event->cpu, event->ts_ns);
	set_holder(window, event->cpu, is_thread(event->other) ? event->other->index : JOURNAL_NONE,
		   event->ts_ns);
}

static void add_wakeup(struct window *window, const struct event *event)
{
	window->has_wakeups = true;
	if (!is_thread(event->other))
		return;

	struct window_track *woken = window_track(window, event->other->index);
	if (woken->state == PATH_RUNNING || woken->state == PATH_RUNNABLE)
		return;
	if (woken->state == PATH_WORKING)
		woken->state = PATH_SLEEPING;

	/* An interrupt borrows whichever thread was running, and a disk's helper is no culprit. */
	if (is_inside(window, event->ts_ns) && is_thread(event->track) &&
	    !cpu_of(window, event->cpu)->interrupts && woken->state == PATH_SLEEPING)
		calls_wake(window, window_track(window, event->track->index), woken, event->ts_ns);
	set_state(window, woken, PATH_RUNNABLE, event->id, event->ts_ns);
}

void window_add(struct window *window, const struct event *event)
{
	if (event->ts_ns > window->limit_ns)
		return;
	if (event->kind == EVENT_BEGIN)
		begin_span(window, event);
	else if (event->kind == EVENT_END)
		end_span(window, event);
	else if (event->kind == EVENT_SWITCH)
		add_switch(window, event);
	else if (event->kind == EVENT_WAKEUP)
		add_wakeup(window, event);
	else if (event->kind == EVENT_FLOW_OUT && is_inside(window, event->ts_ns))
		calls_send(window, window_track(window, event->track->index), event);
	else if (event->kind == EVENT_FLOW_IN && is_inside(window, event->ts_ns))
		calls_receive(window, window_track(window, event->track->index), event);
}

void window_close(struct window *window)
{
	for (size_t i = 0; i < window->tracks.len; i++) {
		struct window_track *track = window->tracks.items[i];

		if (!track)
			continue;
		for (; track->spans.len; track->spans.len--)
			write_end(window, track, TIME_NEVER, take_args(track));
		set_state(window, track, PATH_WORKING, 0, TIME_NEVER);
	}
	for (size_t i = 0; i < window->cpus.len; i++)
		set_holder(window, i, JOURNAL_NONE, TIME_NEVER);
}

void window_free(struct window *window)
{
	for (size_t i = 0; i < window->tracks.len; i++) {
		struct window_track *track = window->tracks.items[i];

		if (track) {
			free(track->spans.items);
			free(track->callees.items);
			buf_free(&track->args);
		}
		free(track);
	}
	free(window->tracks.items);
	free(window->cpus.items);
	calls_free(window);
	journal_free(&window->journal);
	stash_free(&window->stash);
	span_instance_free(&window->found);
}
