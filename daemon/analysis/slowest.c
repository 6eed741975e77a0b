#include "analysis/slowest.h"

#include "analysis/durations.h"
#include "analysis/lexicon.h"
#include "trace/fields.h"

enum {
	ARG_TEXT_MAX = 1024,
	ARGS_MAX = 4096,
	CANDIDATES_MIN = 16
};

struct slow_name {
	int64_t least_ns;
	size_t kept; /* while settling */
};

void span_args_add_cut(struct buf *out, struct str args)
{
	size_t limit = out->len + ARGS_MAX;

	if (args.len <= ARG_TEXT_MAX)
		return buf_add(out, args.text, args.len);
	for (struct arg arg; out->len < limit && args_next(&args, &arg);) {
		if (arg.text.len > ARG_TEXT_MAX) {
			arg.text.len = ARG_TEXT_MAX;
			arg.type = ARG_TEXT; /* JSON that is cut is no longer JSON */
		}
		args_add(out, &arg);
	}
}

void span_instance_keep(struct span_instance *instance, const struct event *end)
{
	char hex[FIELDS_HEX_MAX];

	instance->track = end->track;
	instance->start_ns = end->ts_ns - end->dur_ns;
	instance->dur_ns = end->dur_ns;
	instance->cut_short = end->flags & (EVENT_UNFINISHED | EVENT_TRUNCATED);
	instance->name.len = instance->args.len = 0;
	buf_add(&instance->name, end->site->name.text, end->site->name.len);
	if (!str_equal(lexicon_name_of(end->site), end->site->name))
		args_add(&instance->args, &(struct arg){ .key = STR("name"),
							 .type = ARG_TEXT,
							 .text = end->site->name });
	span_args_add_cut(&instance->args, end->args);
	if (end->chain)
		args_add_text(&instance->args, STR("chain_id"),
			      fields_hex(hex, end->chain->high, end->chain->low));
}

void span_instance_free(struct span_instance *instance)
{
	buf_free(&instance->name);
	buf_free(&instance->args);
}

static int slowest_first(const void *left, const void *right)
{
	const struct slow_span *a = left, *b = right;
	int order = durations_compare(a->span.dur_ns, b->span.dur_ns);

	return order ? order : durations_compare(b->span.start_ns, a->span.start_ns);
}

/* The spans that drop out move behind the others, where their buffers are used again. */
void slowest_settle(struct slowest *slowest)
{
	struct slow_span *spans = slowest->spans.items;
	size_t len = 0;

	if (slowest->spans.len)
		qsort(spans, slowest->spans.len, sizeof(*spans), slowest_first);
	for (size_t i = 0; i < slowest->spans.len && len < slowest->wanted; i++) {
		struct slow_span span = spans[i];
		struct slow_name *name = &slowest->names.items[span.name];

		if (name->kept == SLOWEST_PER_NAME)
			continue;
		spans[i] = spans[len];
		spans[len++] = span;
		if (++name->kept == SLOWEST_PER_NAME)
			name->least_ns = durations_sum(span.span.dur_ns, 1);
		if (len == slowest->wanted)
			slowest->least_ns = durations_sum(span.span.dur_ns, 1);
	}
	for (size_t i = 0; i < len; i++)
		slowest->names.items[spans[i].name].kept = 0;
	slowest->spans.len = slowest->settled = len;
}

void slowest_add(struct slowest *slowest, uint32_t name, const struct event *end)
{
	if (!slowest->wanted || end->dur_ns < slowest->least_ns ||
	    LIKELY(end->dur_ns < ARRAY_AT(slowest->names, name)->least_ns))
		return;

	size_t len = slowest->spans.len;
	struct slow_span *slot = ARRAY_AT(slowest->spans, len);

	slot->name = name;
	span_instance_keep(&slot->span, end);
	if (len >= 2 * slowest->settled + CANDIDATES_MIN)
		slowest_settle(slowest);
}

void slowest_free(struct slowest *slowest)
{
	for (size_t i = 0; i < slowest->spans.capacity; i++)
		span_instance_free(&slowest->spans.items[i].span);
	free(slowest->spans.items);
	free(slowest->names.items);
}
