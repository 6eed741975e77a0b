/* folded.c - folded stacks, "a;b;c 42", as flame graph tools read them: a trace's stack samples by
 * count or, if it has none, its spans by self time. Memory follows the distinct stacks. */
#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "format/format.h"

struct node {
	struct node *parent;
	uint64_t self_ns, samples;
	struct str name;
};

struct frame {
	struct node *node;
	int64_t children_ns;
};

struct stack {
	struct node *base; /* the frames of its process and thread */
	ARRAY(struct frame) open;
};

struct folded {
	struct sink sink;
	struct writer *writer;
	struct map children;	    /* by parent and name */
	ARRAY(struct node *) nodes; /* in order of first sight */
	ARRAY(struct stack) stacks; /* by track index */
	bool has_spans, has_samples;
	struct buf text;
};

/* A name stays one frame. A number after its last blank could pass for a count. */
static struct str escape(struct str name)
{
	size_t size = name.len * TEXT_ESCAPE_GROWTH + 1;
	char *safe = text_escape(mem_zero(size), size, name);
	const char *blank = strrchr(safe, ' ');
	struct buf out = { 0 };

	for (const char *c = *safe ? safe : "?"; *c; c++) {
		if (*c == ';' || (c == blank && !c[1 + strspn(c + 1, "0123456789.")]))
			buf_printf(&out, "%s", *c == ';' ? "\\x3b" : "_");
		else
			buf_add(&out, c, 1);
	}
	free(safe);
	return (struct str){ mem_resize(out.data, out.len), out.len };
}

static struct node *child_of(struct folded *folded, struct node *parent, struct str name)
{
	uint64_t hash = str_hash(name, 0);
	struct node *node = map_get(&folded->children, (uintptr_t)parent, hash);

	if (!node) {
		node = MEM_NEW(struct node);
		*node = (struct node){ .parent = parent, .name = escape(name) };
		map_put(&folded->children, (uintptr_t)parent, hash, node);
		ARRAY_PUSH(folded->nodes, node);
	}
	return node;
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
	stack->base = child_of(folded, NULL, buf_str(&folded->text));
	if (track->kind == TRACK_ASYNC)
		stack->base = child_of(folded, stack->base, STR("(async)"));
	else if (track->name.len && !str_equal(track->name, buf_str(&folded->text)))
		stack->base = child_of(folded, stack->base, track->name);
	return stack;
}

static void begin_span(struct folded *folded, const struct event *event)
{
	struct stack *stack = stack_of(folded, event->track);
	struct node *parent =
		stack->open.len ? stack->open.items[stack->open.len - 1].node : stack->base;

	ARRAY_PUSH(stack->open, (struct frame){ child_of(folded, parent, event->site->name) });
	folded->has_spans = true;
}

static void end_span(struct folded *folded, const struct event *event)
{
	struct stack *stack = stack_of(folded, event->track);
	struct frame *frame = &stack->open.items[--stack->open.len];

	frame->node->self_ns += event->dur_ns - frame->children_ns;
	if (stack->open.len)
		frame[-1].children_ns += event->dur_ns;
}

static void add_sample(struct folded *folded, const struct event *event)
{
	struct node *node = stack_of(folded, event->track)->base;
	struct arg frame;

	for (struct str frames = event->args; args_next(&frames, &frame);) {
		folded->text.len = 0;
		args_format_value(&folded->text, &frame);
		node = child_of(folded, node, buf_str(&folded->text));
	}
	node->samples++;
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

static void write_stack(struct buf *out, const struct node *leaf, uint64_t weight)
{
	size_t len = 0;

	for (const struct node *node = leaf; node; node = node->parent)
		len += node->name.len + 1;

	char *end = buf_reserve(out, len) + len;
	for (const struct node *node = leaf; node; node = node->parent) {
		*--end = node == leaf ? ' ' : ';';
		end -= node->name.len;
		memcpy(end, node->name.text, node->name.len);
	}
	out->len += len;
	buf_printf(out, "%" PRIu64 "\n", weight);
}

static int on_finish(struct sink *sink, UNUSED const struct replay *replay)
{
	struct folded *folded = CONTAINER_OF(sink, struct folded, sink);
	int r = 0;

	for (size_t i = 0; i < folded->nodes.len && r >= 0; i++) {
		const struct node *node = folded->nodes.items[i];
		uint64_t weight = folded->has_samples ? node->samples : node->self_ns;

		if (weight)
			write_stack(&folded->writer->buf, node, weight);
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

	for (size_t i = 0; i < folded->nodes.len; i++) {
		free((char *)folded->nodes.items[i]->name.text);
		free(folded->nodes.items[i]);
	}
	for (size_t i = 0; i < folded->stacks.len; i++)
		free(folded->stacks.items[i].open.items);
	free(folded->nodes.items);
	free(folded->stacks.items);
	map_free(&folded->children);
	buf_free(&folded->text);
	free(folded);
}

static struct sink *new_sink(struct writer *writer)
{
	struct folded *folded = MEM_NEW(struct folded);

	folded->sink = (struct sink){ .event = on_event, .finish = on_finish, .free = on_free };
	folded->writer = writer;
	return &folded->sink;
}

const struct format format_folded = {
	.name = "folded",
	.extensions = "folded collapsed",
	.viewer = "open it at https://www.speedscope.app or give it to flamegraph.pl",
	.new_sink = new_sink,
};
