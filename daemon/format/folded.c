/* folded.c - folded stacks, "a;b;c 42", as flame graph tools read them: a trace's stack samples by
 * count or, if it has none, its spans by self time. Memory follows the distinct stacks. */
#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "format/format.h"

/* A frame's name as it is written. Labels are known by their place in `labels`, from 1. */
struct label {
	size_t at, len; /* in `names` */
};

/* Nodes are known by their place in `nodes`. The first is the root, which is not written. */
struct node {
	uint32_t parent, label;
	uint32_t first_child; /* most have no other; those are in `later_children` */
	uint32_t depth;
	uint64_t self_ns, samples;
};

struct call {
	uint32_t label;
	uint32_t parent, child; /* the latest */
};

/* One frame of the line that was written last. */
struct step {
	uint32_t node;
	size_t end; /* in `line` */
};

struct frame {
	uint32_t node;
	int64_t children_ns;
};

struct stack {
	uint32_t base;		/* the frames of its process and thread */
	struct frame outermost; /* kept here, since most async lanes never have another */
	ARRAY(struct frame) inner;
};

struct folded {
	struct sink sink;
	struct writer *writer;
	struct map labelled;	   /* by name */
	struct map later_children; /* by parent and label */
	ARRAY(struct label) labels;
	ARRAY(struct node) nodes;   /* in order of first sight */
	ARRAY(struct call) calls;   /* by site index */
	ARRAY(struct step) steps;   /* by depth */
	ARRAY(struct stack) stacks; /* by track index */
	bool has_spans, has_samples;
	struct buf names, escaped, text, line;
};

/* Appends a name so that it stays one frame. A number after its last blank could pass for a count.
 */
static void add_frame_name(struct folded *folded, struct str name)
{
	size_t size = name.len * TEXT_ESCAPE_GROWTH + 1;
	char *safe = text_escape(buf_reserve(&folded->escaped, size), size, name);
	char *blank = strrchr(safe, ' ');

	if (blank && !blank[1 + strspn(blank + 1, "0123456789.")])
		*blank = '_';
	if (!*safe)
		buf_add(&folded->names, "?", 1);
	for (const char *part; (part = strsep(&safe, ";"));) {
		buf_add(&folded->names, part, strlen(part));
		if (safe)
			buf_add(&folded->names, "\\x3b", 4);
	}
}

static uint32_t label_of(struct folded *folded, struct str name)
{
	uint64_t hash = str_hash(name, 0);
	uintptr_t label = (uintptr_t)map_get(&folded->labelled, hash, name.len);

	if (!label) {
		size_t at = folded->names.len;

		add_frame_name(folded, name);
		ARRAY_PUSH(folded->labels, (struct label){ at, folded->names.len - at });
		label = folded->labels.len;
		map_put(&folded->labelled, hash, name.len, (void *)label);
	}
	return label;
}

static uint32_t child_with(struct folded *folded, uint32_t parent, uint32_t label)
{
	struct node *node = &folded->nodes.items[parent];
	uintptr_t child = node->first_child;

	if (child && folded->nodes.items[child].label != label)
		child = (uintptr_t)map_get(&folded->later_children, parent, label);
	if (child)
		return child;

	struct node added = { parent, label, .depth = node->depth + 1 };
	child = folded->nodes.len;
	if (node->first_child)
		map_put(&folded->later_children, parent, label, (void *)child);
	else
		node->first_child = child;
	ARRAY_PUSH(folded->nodes, added);
	return child;
}

static uint32_t child_of(struct folded *folded, uint32_t parent, struct str name)
{
	return child_with(folded, parent, label_of(folded, name));
}

/* Most trace points have one caller, so this seldom needs a search. */
static uint32_t child_at(struct folded *folded, uint32_t parent, const struct site *site)
{
	struct call *call = ARRAY_AT(folded->calls, site->index);

	if (!call->label || !site->index)
		*call = (struct call){ label_of(folded, site->name) };
	if (call->parent != parent) {
		call->parent = parent;
		call->child = child_with(folded, parent, call->label);
	}
	return call->child;
}

static struct stack *stack_of(struct folded *folded, const struct track *track)
{
	struct stack *stack = ARRAY_AT(folded->stacks, track->index);
	const struct process *process = track->process;

	if (stack->base)
		return stack;
	folded->text.len = 0;
	if (process && process->name.len)
		buf_add(&folded->text, process->name.text, process->name.len);
	else if (process)
		buf_printf(&folded->text, "pid-%d", process->pid);
	else
		buf_printf(&folded->text, "kernel");
	stack->base = child_of(folded, 0, buf_str(&folded->text));
	if (track->kind == TRACK_ASYNC)
		stack->base = child_of(folded, stack->base, STR("(async)"));
	else if (track->name.len && !str_equal(track->name, buf_str(&folded->text)))
		stack->base = child_of(folded, stack->base, track->name);
	return stack;
}

static struct frame *frame_at(struct stack *stack, unsigned depth)
{
	return depth ? ARRAY_AT(stack->inner, depth - 1) : &stack->outermost;
}

static void begin_span(struct folded *folded, const struct event *event)
{
	struct stack *stack = stack_of(folded, event->track);
	uint32_t parent = event->depth ? frame_at(stack, event->depth - 1)->node : stack->base;

	*frame_at(stack, event->depth) = (struct frame){ child_at(folded, parent, event->site) };
	folded->has_spans = true;
}

static void end_span(struct folded *folded, const struct event *event)
{
	struct stack *stack = stack_of(folded, event->track);
	struct frame *frame = frame_at(stack, event->depth);

	folded->nodes.items[frame->node].self_ns += event->dur_ns - frame->children_ns;
	if (event->depth)
		frame_at(stack, event->depth - 1)->children_ns += event->dur_ns;
}

static void add_sample(struct folded *folded, const struct event *event)
{
	uint32_t node = stack_of(folded, event->track)->base;
	struct arg frame;

	for (struct str frames = event->args; args_next(&frames, &frame);) {
		folded->text.len = 0;
		args_format_value(&folded->text, &frame);
		node = child_of(folded, node, buf_str(&folded->text));
	}
	folded->nodes.items[node].samples++;
	folded->has_samples = true;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct folded *folded = CONTAINER_OF(sink, struct folded, sink);

	if (event->kind == EVENT_BEGIN)
		begin_span(folded, event);
	else if (event->kind == EVENT_END)
		end_span(folded, event);
	else if (event->kind == EVENT_SAMPLE)
		add_sample(folded, event);
	return 0;
}

/* Makes `line` the node's frames, each with a semicolon. It keeps those of the line before. */
static void lead_to(struct folded *folded, uint32_t leaf)
{
	const struct node *nodes = folded->nodes.items;
	uint32_t known = folded->steps.len, depth = nodes[leaf].depth, kept = depth;

	ARRAY_RESERVE(folded->steps, depth + 1);
	folded->steps.len = depth + 1;

	struct step *steps = folded->steps.items;
	for (uint32_t node = leaf; kept && (kept >= known || steps[kept].node != node);
	     node = nodes[node].parent)
		steps[kept--].node = node;
	folded->line.len = steps[kept].end;
	while (kept++ < depth) {
		struct label label = folded->labels.items[nodes[steps[kept].node].label - 1];

		buf_add(&folded->line, folded->names.data + label.at, label.len);
		buf_add(&folded->line, ";", 1);
		steps[kept].end = folded->line.len;
	}
}

static void write_stack(struct folded *folded, uint32_t leaf, uint64_t weight)
{
	struct buf *out = &folded->writer->buf;

	lead_to(folded, leaf);
	buf_add(out, folded->line.data, folded->line.len - 1);
	buf_printf(out, " %" PRIu64 "\n", weight);
}

static int on_finish(struct sink *sink, UNUSED const struct replay *replay)
{
	struct folded *folded = CONTAINER_OF(sink, struct folded, sink);
	int r = 0;

	for (size_t i = 0; i < folded->nodes.len && r >= 0; i++) {
		const struct node *node = &folded->nodes.items[i];
		uint64_t weight = folded->has_samples ? node->samples : node->self_ns;

		if (weight)
			write_stack(folded, i, weight);
		r = writer_done(folded->writer);
	}
	if (folded->has_samples && folded->has_spans)
		buf_printf(
			&folded->writer->remark,
			"folded the stack samples and not the spans (record without stacks to fold those)");
	else if (!folded->has_samples && !folded->has_spans)
		buf_printf(&folded->writer->remark, "there is no span or stack sample to fold");
	return r;
}

static void on_free(struct sink *sink)
{
	struct folded *folded = CONTAINER_OF(sink, struct folded, sink);

	for (size_t i = 0; i < folded->stacks.len; i++)
		free(folded->stacks.items[i].inner.items);
	free(folded->nodes.items);
	free(folded->stacks.items);
	map_free(&folded->labelled);
	map_free(&folded->later_children);
	free(folded->labels.items);
	free(folded->steps.items);
	free(folded->calls.items);
	buf_free(&folded->names);
	buf_free(&folded->escaped);
	buf_free(&folded->text);
	buf_free(&folded->line);
	free(folded);
}

static struct sink *new_sink(struct writer *writer)
{
	struct folded *folded = MEM_NEW(struct folded);

	folded->sink = (struct sink){ .event = on_event, .finish = on_finish, .free = on_free };
	folded->writer = writer;
	ARRAY_PUSH(folded->nodes, (struct node){ 0 });
	return &folded->sink;
}

const struct format format_folded = {
	.name = "folded",
	.extensions = "folded collapsed",
	.viewer = "open it at https://www.speedscope.app or give it to flamegraph.pl",
	.new_sink = new_sink,
};
