#include "trace/merge.h"

struct waiting {
	int64_t start_ns;
	uint64_t order;
	struct stream *stream;
	struct input *input;
};

static int latest_first(const void *first, const void *second)
{
	const struct waiting *a = first, *b = second;

	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns ? 1 : -1;
	return a->order < b->order ? 1 : -1;
}

void merge_init(struct merge *merge, struct trace *trace, const int64_t *offsets_ns,
		uint64_t *repairs)
{
	*merge = (struct merge){ .offsets_ns = offsets_ns };
	merge->repairs = repairs;
	for (size_t i = 0; i < trace->inputs.len; i++) {
		struct source *source = source_of(trace->inputs.items[i]);

		for (size_t j = 0; j < source->streams.len; j++) {
			struct stream *stream = source->streams.items[j];
			struct waiting waiting = { time_add(stream->start_ns, offsets_ns[i]),
						   merge->waiting.len, stream, &source->input };

			ARRAY_PUSH(merge->waiting, waiting);
		}
	}
	if (merge->waiting.len)
		qsort(merge->waiting.items, merge->waiting.len, sizeof(struct waiting),
		      latest_first);
}

static void cursor_free(struct cursor *cursor)
{
	if (cursor && cursor->stream->close)
		cursor->stream->close(cursor->stream);
	free(cursor);
}

void merge_free(struct merge *merge)
{
	cursor_free(merge->top);
	for (size_t i = 0; i < merge->open.len; i++)
		cursor_free(merge->open.items[i].value);
	free(merge->open.items);
	free(merge->waiting.items);
}

/* Gives the cursor the time of its new event. */
static inline struct heap_entry stamp(struct merge *merge, struct cursor *cursor)
{
	int64_t ts_ns = time_add(cursor->event.ts_ns, cursor->offset_ns);

	if (UNLIKELY(ts_ns < cursor->ts_ns))
		merge->repairs[REPAIR_OUT_OF_ORDER]++;
	else
		cursor->ts_ns = ts_ns;
	return (struct heap_entry){ cursor->ts_ns, cursor->order, cursor };
}

/* Queues the cursor, or drops it if its stream returned no event. */
static int settle(struct merge *merge, struct cursor *cursor, int r)
{
	if (r > 0) {
		heap_push(&merge->open, stamp(merge, cursor));
		return 0;
	}
	if (!r && merge->drained)
		merge->drained(merge, cursor);
	cursor_free(cursor);
	return r;
}

static int open_next(struct merge *merge)
{
	const struct waiting *waiting = &merge->waiting.items[--merge->waiting.len];
	struct stream *stream = waiting->stream;
	struct cursor *cursor = MEM_NEW(struct cursor);

	cursor->stream = stream;
	cursor->input = waiting->input;
	cursor->offset_ns = merge->offsets_ns[waiting->input->index];
	cursor->ts_ns = waiting->start_ns;
	cursor->order = waiting->order;

	int r = stream->open ? stream->open(stream, merge->repairs) : 0;

	return settle(merge, cursor, r < 0 ? r : stream->next(stream, &cursor->event));
}

static inline int64_t next_start_ns(const struct merge *merge)
{
	const struct waiting *waiting = merge->waiting.items;

	return merge->waiting.len ? waiting[merge->waiting.len - 1].start_ns : TIME_LIMIT + 1;
}

static inline int64_t next_open_ns(const struct merge *merge)
{
	return merge->open.len ? merge->open.items[0].major : TIME_LIMIT + 1;
}

/* For when a stream starts or ends. */
static int regroup(struct merge *merge, int r)
{
	struct cursor *top = merge->top;

	merge->top = NULL;
	if (top)
		r = settle(merge, top, r);
	while (!r && merge->waiting.len && next_start_ns(merge) <= next_open_ns(merge))
		r = open_next(merge);
	if (r < 0 || !merge->open.len)
		return r;
	merge->top = heap_pop(&merge->open).value;
	merge->rival_ns = MIN(next_open_ns(merge), next_start_ns(merge));
	return 1;
}

int merge_switch(struct merge *merge, int r)
{
	int64_t start_ns = next_start_ns(merge);

	if (UNLIKELY(r <= 0 || next_open_ns(merge) >= start_ns))
		return regroup(merge, r);

	struct heap_entry entry = stamp(merge, merge->top);

	if (heap_before(merge->open.items, &entry)) {
		merge->top = merge->open.items[0].value;
		heap_replace(&merge->open, entry);
		merge->rival_ns = MIN(next_open_ns(merge), start_ns);
	}
	return 1;
}
