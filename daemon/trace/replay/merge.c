#include "trace/replay/merge.h"

#define NO_EVENT_NS (TIME_LIMIT + 1)
#define NO_KEY UINT64_MAX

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

static int64_t time_of(const struct merge *merge, uint64_t key)
{
	return key == NO_KEY ? NO_EVENT_NS : merge->base_ns + (int64_t)(key >> merge->slot_bits);
}

void merge_find_rival(struct merge *merge)
{
	uint64_t rival = merge->regroup_key;

	for (size_t at = merge->slots + merge->top->slot; at > 1; at /= 2)
		rival = MIN(rival, merge->tree[at ^ 1]);
	merge->rival_ns = time_of(merge, rival);
}

static int64_t next_start_ns(const struct merge *merge)
{
	const struct waiting *waiting = merge->waiting.items;

	return merge->waiting.len ? waiting[merge->waiting.len - 1].start_ns : NO_EVENT_NS;
}

/* Makes all keys anew, counting from the earliest event that can still come. */
static void rebuild(struct merge *merge)
{
	uint64_t *tree = merge->tree;
	struct cursor **cursors = merge->cursors;

	merge->base_ns = next_start_ns(merge);
	for (size_t i = 0; i < merge->slots; i++)
		if (cursors[i])
			merge->base_ns = MIN(merge->base_ns, cursors[i]->ts_ns);
	merge->far_ns = time_add(merge->base_ns, TIME_LIMIT >> merge->slot_bits) + 1;
	for (size_t i = 0; i < merge->slots; i++)
		tree[merge->slots + i] =
			cursors[i] ? merge_key(merge, cursors[i]->ts_ns, i) : NO_KEY;
	for (size_t i = merge->slots; --i;)
		tree[i] = MIN(tree[2 * i], tree[2 * i + 1]);
}

static void grow(struct merge *merge)
{
	size_t old = merge->slots;

	merge->slot_bits += old != 0;
	merge->slots = (size_t)1 << merge->slot_bits;
	merge->cursors =
		mem_grow(merge->cursors, &(size_t){ old }, merge->slots, sizeof(*merge->cursors));
	merge->tree = mem_resize(merge->tree, 2 * merge->slots * sizeof(*merge->tree));
	for (size_t i = merge->slots; i-- > old;)
		ARRAY_PUSH(merge->free_slots, i);
	rebuild(merge);
}

/* Enters the cursor's new event, or drops the cursor if its stream returned none. */
static int settle(struct merge *merge, struct cursor *cursor, int r)
{
	uint32_t slot = cursor->slot;

	if (r > 0) {
		int64_t ts_ns = time_add(cursor->event.ts_ns, cursor->offset_ns);

		merge->repairs[REPAIR_OUT_OF_ORDER] += ts_ns < cursor->ts_ns;
		cursor->ts_ns = MAX(cursor->ts_ns, ts_ns);
		merge_play(merge, slot, merge_key(merge, cursor->ts_ns, slot));
		return 0;
	}
	if (!r && merge->drained)
		merge->drained(merge, cursor);
	merge_play(merge, slot, NO_KEY);
	ARRAY_PUSH(merge->free_slots, slot);
	merge->cursors[slot] = NULL;
	cursor_free(cursor);
	return r;
}

static int open_next(struct merge *merge)
{
	if (!merge->free_slots.len)
		grow(merge);

	const struct waiting *waiting = &merge->waiting.items[--merge->waiting.len];
	struct stream *stream = waiting->stream;
	struct cursor *cursor = MEM_NEW(struct cursor);
	uint32_t slot = merge->free_slots.items[--merge->free_slots.len];

	merge->cursors[slot] = cursor;
	cursor->stream = stream;
	cursor->input = waiting->input;
	cursor->offset_ns = merge->offsets_ns[waiting->input->index];
	cursor->ts_ns = waiting->start_ns;
	cursor->slot = slot;

	int r = stream->open ? stream->open(stream, merge->repairs) : 0;

	return settle(merge, cursor, r < 0 ? r : stream->next(stream, &cursor->event));
}

/* Of the open streams; exact unless a waiting stream starts earlier. */
static int64_t next_event_ns(struct merge *merge)
{
	if (!merge->slots || merge->tree[1] == NO_KEY)
		return NO_EVENT_NS;
	if (MIN(time_of(merge, merge->tree[1]), next_start_ns(merge)) >= merge->far_ns)
		rebuild(merge);
	return time_of(merge, merge->tree[1]);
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
	merge->top = merge->cursors[merge->tree[1] & (merge->slots - 1)];
	merge->regroup_key = merge_key(merge, next_start_ns(merge), 0);
	merge_find_rival(merge);
	return 1;
}
