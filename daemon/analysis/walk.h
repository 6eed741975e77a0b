/* walk.h - reads a window's journal backwards, and gives each moment to one span. One thread.
 *
 * Going backwards, the walk meets the end of a wait before the work that was waited for. It then
 * follows that work until it reaches the start of the wait, and returns to the waiter. Waits nest,
 * so it keeps a stack of legs. The time between two entries goes to the top leg, which is why the
 * parts add up exactly. */
#pragma once
#include "analysis/window.h"

/* Empties the journal of a closed window into `path`, whose span is set. Returns 0 or -errno. */
int walk_window(struct path *path, struct window *window, const struct trace *trace);
