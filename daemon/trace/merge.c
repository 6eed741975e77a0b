#include "trace/merge.h"

#define NO_EVENT_NS (TIME_LIMIT + 1)
#define SLOT_BITS 32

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
	for (size_t i = 0; i < merge->slots; i++)
		cursor_free(merge->cursors[i]);
	free(merge->cursors);
	free(merge->tree);
	free(merge->free_slots.items);
	free(merge->waiting.items);
}

void merge_find_rival(struct merge *merge)
{
	merge->rival_ns = merge->start_ns;
	for (size_t at = merge->slots + (uint32_t)merge->top->tag; at > 1; at /= 2)
		merge->rival_ns = MIN(merge->rival_ns, merge->tree[at ^ 1].ts_ns);
}

static void grow(struct merge *merge)
{
	size_t old = merge->slots;

	merge->cursors = mem_grow(merge->cursors, &(size_t){ old }, old ? 2 * old : 1,
				  sizeof(*merge->cursors));
	merge->slots = old ? 2 * old : 1;
	merge->tree = mem_resize(merge->tree, 2 * merge->slots * sizeof(*merge->tree));
	for (size_t i = 0; i < 2 * merge->slots; i++)
		merge->tree[i] = (struct contender){ NO_EVENT_NS };
	for (size_t i = 0; i < old; i++)
		merge_play(merge,
			   (struct contender){ merge->cursors[i]->ts_ns, merge->cursors[i]->tag });
	for (size_t i = merge->slots; i-- > old;)
		ARRAY_PUSH(merge->free_slots, i);
}

/* Enters the cursor's new event, or drops the cursor if its stream returned none. */
static int settle(struct merge *merge, struct cursor *cursor, int r)
{
	uint32_t slot = (uint32_t)cursor->tag;

	if (r > 0) {
		int64_t ts_ns = time_add(cursor->event.ts_ns, cursor->offset_ns);

		merge->repairs[REPAIR_OUT_OF_ORDER] += ts_ns < cursor->ts_ns;
		cursor->ts_ns = MAX(cursor->ts_ns, ts_ns);
		merge_play(merge, (struct contender){ cursor->ts_ns, cursor->tag });
		return 0;
	}
	if (!r && merge->drained)
		merge->drained(merge, cursor);
	merge_play(merge, (struct contender){ NO_EVENT_NS, slot });
	ARRAY_PUSH(merge->free_slots, slot);
	merge->cursors[slot] = NULL;
	cursor_free(cursor);
	return r;
}

static int open_next(struct merge *merge)
{
	const struct waiting *waiting = &merge->waiting.items[--merge->waiting.len];
	struct stream *stream = waiting->stream;
	struct cursor *cursor = MEM_NEW(struct cursor);

	if (!merge->free_slots.len)
		grow(merge);

	uint32_t slot = merge->free_slots.items[--merge->free_slots.len];

	merge->cursors[slot] = cursor;
	cursor->stream = stream;
	cursor->input = waiting->input;
	cursor->offset_ns = merge->offsets_ns[waiting->input->index];
	cursor->ts_ns = waiting->start_ns;
	cursor->tag = waiting->order << SLOT_BITS | slot;

	int r = stream->open ? stream->open(stream, merge->repairs) : 0;

	return settle(merge, cursor, r < 0 ? r : stream->next(stream, &cursor->event));
}

static int64_t next_start_ns(const struct merge *merge)
{
	const struct waiting *waiting = merge->waiting.items;

	return merge->waiting.len ? waiting[merge->waiting.len - 1].start_ns : NO_EVENT_NS;
}

static int64_t next_event_ns(const struct merge *merge)
{
	return merge->slots ? merge->tree[1].ts_ns : NO_EVENT_NS;
}

int merge_regroup(struct merge *merge, int r)
{
	struct cursor *top = merge->top;

	merge->top = NULL;
	if (top)
		r = settle(merge, top, r);
	while (!r && merge->waiting.len && next_start_ns(merge) <= next_event_ns(merge))
		r = open_next(merge);
	if (r < 0 || next_event_ns(merge) == NO_EVENT_NS)
		return r;
	merge->top = merge->cursors[(uint32_t)merge->tree[1].tag];
	merge->start_ns = next_start_ns(merge);
	merge_find_rival(merge);
	return 1;
}
