#include "format/chrome/nesting.h"

static int end_spans(struct chrome_stack *stack, struct input *input, struct track *track,
		     size_t depth)
{
	static const struct event blank = { .kind = EVENT_END };
	int r = 0;

	while (stack->ends_ns.len > depth && r >= 0) {
		struct event end = blank;

		end.track = track;
		end.ts_ns = stack->ends_ns.items[--stack->ends_ns.len];
		r = input_add(input, &end);
	}
	return r;
}

static size_t depth_at(const struct chrome_stack *stack, int64_t ts_ns, int64_t inside)
{
	const int64_t *ends_ns = stack->ends_ns.items;
	size_t depth = stack->ends_ns.len;

	while (depth && ends_ns[depth - 1] <= ts_ns)
		depth--;
	for (; inside > 0 && depth < stack->ends_ns.len && ends_ns[depth] == ts_ns; inside--)
		depth++;
	return depth;
}

int chrome_nesting_add(struct chrome_nesting *nesting, struct input *input, struct event *event,
		       int64_t inside)
{
	struct chrome_stack *stack = ARRAY_AT(nesting->stacks, event->track->index);

	if (UNLIKELY(event->ts_ns < stack->now_ns))
		return input_add(input, event);
	stack->now_ns = event->ts_ns;

	size_t depth = depth_at(stack, event->ts_ns, inside);
	int r = end_spans(stack, input, event->track, depth);
	if (r < 0)
		return r;

	int64_t end_ns = event->ts_ns + event->dur_ns;
	if (event->kind != EVENT_COMPLETE) {
		event->dur_ns = 0;
	} else if (depth < EVENT_DEPTH_MAX &&
		   (!depth || end_ns <= stack->ends_ns.items[depth - 1])) {
		ARRAY_PUSH(stack->ends_ns, end_ns);
		event->kind = EVENT_BEGIN;
	}
	return input_add(input, event);
}

int chrome_nesting_finish(struct chrome_nesting *nesting, struct input *input)
{
	int r = 0;

	for (size_t i = 0; i < nesting->stacks.len && r >= 0; i++)
		r = end_spans(&nesting->stacks.items[i], input, input->trace->tracks.items[i], 0);
	return r;
}

void chrome_nesting_free(struct chrome_nesting *nesting)
{
	for (size_t i = 0; i < nesting->stacks.len; i++)
		free(nesting->stacks.items[i].ends_ns.items);
	free(nesting->stacks.items);
}
