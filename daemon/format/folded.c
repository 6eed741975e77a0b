/* folded.c - folded stacks, "a;b;c 42", as flame graph tools read them: a trace's stack samples by
 * count or, if it has none, its spans by self time. Memory follows the distinct stacks. */
#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "format/format.h"

/* Nodes are known by their place in `nodes`. The first is the root, which is not written. */
struct node {
	uint32_t parent;
	uint32_t name_len;
	size_t name_at; /* in `names` */
	uint64_t self_ns, samples;
};

struct call {
	uint32_t parent, child;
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
	struct map children;	    /* by parent and name */
	ARRAY(struct node) nodes;   /* in order of first sight */
	ARRAY(struct call) calls;   /* by site index: the latest */
	ARRAY(struct stack) stacks; /* by track index */
	bool has_spans, has_samples;
	struct buf names, escaped, text;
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

static uint32_t child_of(struct folded *folded, uint32_t parent, struct str name)
{
	uint64_t hash = str_hash(name, 0);
	uintptr_t child = (uintptr_t)map_get(&folded->children, parent, hash);

	if (!child) {
		size_t name_at = folded->names.len;

		add_frame_name(folded, name);
		child = folded->nodes.len;
		ARRAY_PUSH(folded->nodes,
			   (struct node){ parent, folded->names.len - name_at, name_at });
		map_put(&folded->children, parent, hash, (void *)child);
	}
	return child;
}

/* Most trace points have one caller, so this seldom needs the name. */
static uint32_t child_at(struct folded *folded, uint32_t parent, const struct site *site)
{
	struct call *call = ARRAY_AT(folded->calls, site->index);

	if (call->parent != parent || !site->index)
		*call = (struct call){ parent, child_of(folded, parent, site->name) };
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

static void write_stack(const struct folded *folded, const struct node *leaf, uint64_t weight)
{
	const struct node *root = folded->nodes.items;
	struct buf *out = &folded->writer->buf;
	size_t len = 0;

	for (const struct node *node = leaf; node != root; node = root + node->parent)
		len += node->name_len + 1;

	char *end = buf_reserve(out, len) + len;
	for (const struct node *node = leaf; node != root; node = root + node->parent) {
		*--end = node == leaf ? ' ' : ';';
		end -= node->name_len;
		memcpy(end, folded->names.data + node->name_at, node->name_len);
	}
	out->len += len;
	buf_printf(out, "%" PRIu64 "\n", weight);
}

static int on_finish(struct sink *sink, UNUSED const struct replay *replay)
{
	struct folded *folded = CONTAINER_OF(sink, struct folded, sink);
	int r = 0;

	for (size_t i = 0; i < folded->nodes.len && r >= 0; i++) {
		const struct node *node = &folded->nodes.items[i];
		uint64_t weight = folded->has_samples ? node->samples : node->self_ns;

		if (weight)
			write_stack(folded, node, weight);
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
	map_free(&folded->children);
	free(folded->calls.items);
	buf_free(&folded->names);
	buf_free(&folded->escaped);
	buf_free(&folded->text);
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
