#include "analysis/path.h"

#include <errno.h>

#include "analysis/walk.h"

struct collector {
	struct sink sink;
	struct replay *replay;
	struct window windows[2];
	size_t count; /* 1 when the chosen span is the median too */
};

static int on_start(struct sink *sink, const struct replay *replay)
{
	*CONTAINER_OF(sink, struct collector, sink)->replay = *replay;
	return 0;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct collector *collector = CONTAINER_OF(sink, struct collector, sink);
	struct window *windows = collector->windows;

	for (size_t i = 0; i < collector->count; i++)
		window_add(&windows[i], event);
	return event->ts_ns > MAX(windows[0].limit_ns, windows[1].limit_ns) ? -ECANCELED : 0;
}

static uint64_t key_of(uint32_t process, uint32_t name)
{
	return (uint64_t)process << 32 | name;
}

struct path_part *path_part(struct path *path, uint32_t process, uint32_t name,
			    enum path_state state)
{
	struct path_part *part = map_get(&path->by_key, key_of(process, name), state);

	if (!part) {
		part = mem_copy(&(struct path_part){ process, name, state }, sizeof(*part));
		map_put(&path->by_key, key_of(process, name), state, part);
		ARRAY_PUSH(path->parts, part);
	}
	return part;
}

int64_t path_time_of(const struct path *path, const struct path_part *part)
{
	const struct path_part *found =
		map_get(&path->by_key, key_of(part->process, part->name), part->state);

	return found ? found->ns : 0;
}

static int largest_first(const void *left, const void *right)
{
	const struct path_part *a = *(struct path_part *const *)left;
	const struct path_part *b = *(struct path_part *const *)right;
	int order = durations_compare(a->ns, b->ns);

	return order ? order : (int)a->name - (int)b->name;
}

static int finish(struct path *path, struct window *window, const struct trace *trace)
{
	if (!window->found.track)
		return -ENOENT;
	window_close(window);
	path->span = window->found;
	window->found = (struct span_instance){ 0 };

	int r = walk_window(path, window, trace);
	for (size_t i = 0; i < path->parts.len && r >= 0; i++) {
		struct path_part *part = path->parts.items[i];

		if (part->ticket)
			r = stash_get(&window->stash, part->ticket, &part->args);
	}
	if (path->parts.len)
		qsort(path->parts.items, path->parts.len, sizeof(void *), largest_first);
	return r;
}

static bool is_same(const struct instance *a, const struct instance *b)
{
	return a->track == b->track && a->start_ns == b->start_ns && a->dur_ns == b->dur_ns;
}

int paths_find(struct paths *paths, struct trace *trace, const struct filter *filter,
	       struct str name, const struct instances *instances)
{
	struct collector collector = {
		.sink = { .needs_flows = true, .start = on_start, .event = on_event },
		.replay = &paths->replay,
		.count = is_same(&instances->ranked, &instances->median) ? 1 : 2,
	};
	struct window *windows = collector.windows;
	/* A process or a chain picks the span, but its path may lead anywhere. */
	struct filter wide = *filter;

	wide.pids.len = wide.names.len = 0;
	wide.has_chain = false;
	*paths = (struct paths){ .chosen = &paths->found[0],
				 .median = &paths->found[collector.count - 1] };
	window_init(&windows[0], instances->ranked, name, &paths->names);
	window_init(&windows[1], instances->median, name, &paths->names);

	int r = replay_run(trace, &wide, &collector.sink, NULL, NULL);
	if (r == -ECANCELED)
		r = 0;
	for (size_t i = 0; i < collector.count && r >= 0; i++)
		r = finish(&paths->found[i], &windows[i], trace);
	paths->has_scheduler = windows[0].has_scheduler || windows[1].has_scheduler;
	paths->has_wakeups = windows[0].has_wakeups || windows[1].has_wakeups;
	window_free(&windows[0]);
	window_free(&windows[1]);
	return r;
}

static void free_path(struct path *path)
{
	for (size_t i = 0; i < path->parts.len; i++) {
		buf_free(&path->parts.items[i]->args);
		free(path->parts.items[i]);
	}
	free(path->parts.items);
	map_free(&path->by_key);
	span_instance_free(&path->span);
}

void paths_free(struct paths *paths)
{
	free_path(&paths->found[0]);
	free_path(&paths->found[1]);
	lexicon_free(&paths->names);
}
