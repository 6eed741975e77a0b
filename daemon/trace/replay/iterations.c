#include "trace/replay/iterations.h"

/* A step, and the time of the nearest to it in the whole capture: times shift by a few ns as more
 * readings of the clock come in. */
struct edge {
	int64_t seen_ns, ns;
	uint64_t step;
};

/* One process's loop. */
struct rank {
	struct str loop;
	int64_t passed, taken; /* iterations before the first, and since */
	struct edge from, until;
	bool is_over;
};

struct search {
	struct sink sink;
	struct iterations *iterations;
	void (*step)(struct iterations *iterations, struct rank *rank, const struct event *event);
};

void iterations_free(struct iterations *iterations)
{
	map_for_each (entry, &iterations->ranks) {
		free((char *)((struct rank *)entry->value)->loop.text);
		free(entry->value);
	}
	map_free(&iterations->ranks);
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct search *search = CONTAINER_OF(sink, struct search, sink);
	struct iterations *iterations = search->iterations;
	const struct track *track = event->track;

	if (track->kind != TRACK_STEPS || event->kind != EVENT_BEGIN ||
	    (iterations->loop && !str_equal(track->name, str_from(iterations->loop))))
		return 0;

	struct rank *rank = map_get(&iterations->ranks, track->process->real_pid, 0);
	if (!rank) {
		rank = MEM_NEW(struct rank);
		rank->loop = str_copy(track->name);
		map_put(&iterations->ranks, track->process->real_pid, 0, rank);
		iterations->busy++;
	}
	if (str_equal(rank->loop, track->name))
		search->step(iterations, rank, event);
	return 0;
}

static int search_steps(struct search search, struct trace *trace)
{
	search.sink.event = on_event;
	return replay_run(trace, NULL, &search.sink, NULL, NULL);
}

static void end_rank(struct iterations *iterations, struct rank *rank)
{
	iterations->busy -= !rank->is_over;
	rank->is_over = true;
}

static void count_step(struct iterations *iterations, struct rank *rank, const struct event *event)
{
	struct edge edge = { .seen_ns = event->ts_ns, .ns = TIME_NEVER, .step = event->id };

	if (rank->is_over || (!rank->taken && (rank->passed++ < iterations->warmup ||
					       event->integer < iterations->from_step)))
		return;
	if (!rank->taken) {
		rank->from = edge;
		iterations->begun++;
		iterations->latest_first_step = MAX(iterations->latest_first_step, event->integer);
	}
	if (rank->taken++ == iterations->count) {
		rank->until = edge;
		iterations->ended++;
		end_rank(iterations, rank);
	}
}

int iterations_follow(struct iterations *iterations, struct trace *trace)
{
	int r = search_steps((struct search){ .iterations = iterations, .step = count_step },
			     trace);

	for (size_t i = 0; i < trace->processes.len; i++) {
		const struct process *process = trace->processes.items[i];
		struct rank *rank = map_get(&iterations->ranks, process->real_pid, 0);

		if (rank && !process->is_device && process->end_ns != TIME_NEVER)
			end_rank(iterations, rank);
	}
	return r;
}

static void approach(struct edge *edge, const struct event *event)
{
	if (edge->seen_ns && event->id == edge->step &&
	    llabs(event->ts_ns - edge->seen_ns) < llabs(edge->ns - edge->seen_ns))
		edge->ns = event->ts_ns;
}

static void place_step(struct iterations *iterations UNUSED, struct rank *rank,
		       const struct event *event)
{
	approach(&rank->from, event);
	approach(&rank->until, event);
}

static struct period period_of(const struct rank *rank)
{
	return (struct period){ rank->from.seen_ns ? rank->from.ns : TIME_NEVER,
				rank->until.seen_ns ? rank->until.ns : TIME_NEVER };
}

int iterations_cut(struct iterations *iterations, struct trace *trace, struct filter *filter)
{
	int r = search_steps((struct search){ .iterations = iterations, .step = place_step },
			     trace);

	filter->by_period = true;
	filter->period = (struct period){ TIME_NEVER, 0 };
	map_for_each (entry, &iterations->ranks) {
		struct period period = period_of(entry->value);

		filter->period.from_ns = MIN(filter->period.from_ns, period.from_ns);
		if (period.from_ns != TIME_NEVER)
			filter->period.until_ns = MAX(filter->period.until_ns, period.until_ns);
	}
	for (size_t i = 0; i < trace->processes.len; i++) {
		struct process *process = trace->processes.items[i];
		const struct process *owner = process->owner ? process->owner : process;
		const struct rank *rank = map_get(&iterations->ranks, owner->real_pid, 0);

		process->period = rank ? period_of(rank) : filter->period;
	}
	return r;
}
