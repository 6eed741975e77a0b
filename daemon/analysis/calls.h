/* calls.h - works out who asked whom, from arrows, chains and async spans. Only for window.c.
 * The span that an event begins or ends is the last of track->spans. */
#pragma once
#include "analysis/window.h"

/* Before and after the span's own entry is written. */
void calls_before_begin(struct window *window, struct window_track *track,
			const struct event *event);
void calls_after_begin(struct window *window, struct window_track *track,
		       const struct event *event);
void calls_end(struct window *window, struct window_track *track, const struct event *event);

void calls_send(struct window *window, struct window_track *track, const struct event *event);
void calls_receive(struct window *window, struct window_track *track, const struct event *event);
void calls_wake(struct window *window, struct window_track *track, const struct window_track *woken,
		int64_t ts_ns);
void calls_free(struct window *window);
