#include "trace/sorter.h"

#include "base/file.h"

#define HEAD_MAX (3 * PACKED_MAX)
#define RESTING_BYTES ((size_t)256 << 10)
#define READ_BYTES_ALL ((size_t)8 << 20)
#define READ_BYTES_MIN ((size_t)4 << 10)
#define READ_BYTES_MAX ((size_t)128 << 10)
#define INSERTION_MAX 12

/* A record is its key less the key before it, its negated rank, its length and its bytes. */
struct sorter_run {
	uint64_t start, end; /* in the file */
	int64_t base_key;    /* what its first record's key is relative to */
	/* While it is read. */
	uint64_t offset;
	struct buf window;
	const char *at, *stop;
	struct sorter_record record;
};

void sorter_init(struct sorter *sorter)
{
	*sorter = (struct sorter){ .fd = -1, .in_order = true };
}

void sorter_free(struct sorter *sorter)
{
	sorter_close(sorter);
	file_close(&sorter->fd);
	buf_free(&sorter->buffer);
	free(sorter->runs.items);
	sorter_init(sorter);
}

static inline bool is_before(int64_t key, uint64_t rank, const struct sorter_record *other)
{
	return key < other->key || (key == other->key && rank < other->rank);
}

static inline void encode(struct buf *buf, int64_t previous, int64_t key, uint64_t rank,
			  struct str bytes)
{
	uint64_t step = (uint64_t)key - (uint64_t)previous;
	char *at = buf_reserve(buf, HEAD_MAX + bytes.len);

	at = pack_number(at, step << 1 ^ -(step >> 63));
	at = pack_str(pack_number(at, -rank), bytes);
	buf->len = at - buf->data;
}

/* Turns `record` into the one after it, and returns where that one's bytes start. */
static inline const char *decode(const char *at, struct sorter_record *record)
{
	uint64_t step = unpack_number(&at);

	record->key = (int64_t)((uint64_t)record->key + (step >> 1 ^ -(step & 1)));
	record->rank = -unpack_number(&at);
	record->bytes.len = unpack_number(&at);
	record->bytes.text = at;
	return at;
}

static void insertion_sort(struct heap_entry *entries, size_t len)
{
	for (size_t i = 1; i < len; i++) {
		struct heap_entry entry = entries[i];
		size_t at = i;

		for (; at && heap_before(&entry, &entries[at - 1]); at--)
			entries[at] = entries[at - 1];
		entries[at] = entry;
	}
}

/* Only the entries where the two sorted halves overlap move, so nearly sorted input is cheap. */
static void merge_halves(struct heap_entry *entries, size_t half, size_t len,
			 struct heap_entry *spare)
{
	size_t out = half, right = half;

	while (out && heap_before(&entries[half], &entries[out - 1]))
		out--;

	size_t moved = half - out;

	memcpy(spare, entries + out, moved * sizeof(*spare));
	for (size_t left = 0; left < moved;) {
		if (right < len && heap_before(&entries[right], &spare[left]))
			entries[out++] = entries[right++];
		else
			entries[out++] = spare[left++];
	}
}

static void sort_entries(struct heap_entry *entries, size_t len, struct heap_entry *spare)
{
	for (size_t at = 0; at < len; at += INSERTION_MAX)
		insertion_sort(entries + at, MIN(INSERTION_MAX, len - at));
	for (size_t half = INSERTION_MAX; half < len; half *= 2)
		for (size_t at = 0; at + half < len; at += 2 * half)
			merge_halves(entries + at, half, MIN(2 * half, len - at), spare);
}

static void sort_buffer(struct sorter *sorter)
{
	if (sorter->in_order)
		return;

	size_t len = sorter->buffered;
	struct heap_entry *entries = mem_resize(NULL, 2 * len * sizeof(*entries));
	struct sorter_record record = { .key = sorter->spilled.key };
	struct buf sorted = { 0 };
	char *at = sorter->buffer.data;

	for (size_t i = 0; i < len; i++) {
		size_t head = decode(at, &record) - at;

		entries[i] = (struct heap_entry){ record.key, record.rank, at };
		at += head + record.bytes.len;
	}
	sort_entries(entries, len, entries + len);
	buf_reserve(&sorted, sorter->buffer.len);
	sorter->last = sorter->spilled;
	for (size_t i = 0; i < len; i++) {
		decode(entries[i].value, &record);
		encode(&sorted, sorter->last.key, entries[i].major, entries[i].minor, record.bytes);
		sorter->last = (struct sorter_record){ entries[i].major, entries[i].minor };
		if (!i)
			sorter->first = sorter->last;
	}
	buf_free(&sorter->buffer);
	sorter->buffer = sorted;
	sorter->in_order = true;
	free(entries);
}

static int write_run(struct sorter *sorter)
{
	if (sorter->fd < 0)
		sorter->fd = file_scratch(file_scratch_dir());
	if (sorter->fd < 0)
		return sorter->fd;
	sort_buffer(sorter);
	if (!sorter->runs.len || is_before(sorter->first.key, sorter->first.rank, &sorter->spilled))
		ARRAY_PUSH(sorter->runs, (struct sorter_run){ .start = sorter->file_bytes,
							      .base_key = sorter->spilled.key });
	sorter->file_bytes += sorter->buffer.len;
	sorter->runs.items[sorter->runs.len - 1].end = sorter->file_bytes;
	sorter->spilled = sorter->last;
	return file_write(sorter->fd, sorter->buffer.data, sorter->buffer.len);
}

static void spill(struct sorter *sorter)
{
	if (!sorter->error && sorter->buffered)
		sorter->error = write_run(sorter);
	sorter->buffer.len = sorter->buffered = 0;
}

int sorter_add(struct sorter *sorter, int64_t key, uint64_t rank, struct str bytes)
{
	if (UNLIKELY(!sorter->buffered++))
		sorter->first = (struct sorter_record){ key, rank };
	else if (is_before(key, rank, &sorter->last))
		sorter->in_order = false;
	encode(&sorter->buffer, sorter->last.key, key, rank, bytes);
	sorter->last.key = key;
	sorter->last.rank = rank;
	if (UNLIKELY(sorter->buffered == SORTER_BUFFER_RECORDS ||
		     sorter->buffer.len >= SORTER_BUFFER_BYTES))
		spill(sorter);
	return sorter->error;
}

void sorter_rest(struct sorter *sorter)
{
	if (sorter->runs.len || sorter->buffer.len > RESTING_BYTES) {
		spill(sorter);
		buf_free(&sorter->buffer);
	}
}

/* Reads on until the window holds `size` bytes, or the rest of the run. */
static int refill(struct sorter *sorter, struct sorter_run *run, size_t size)
{
	size_t share = MAX(READ_BYTES_MIN, MIN(READ_BYTES_MAX, READ_BYTES_ALL / sorter->runs.len));
	size_t kept = run->stop - run->at;

	/* Runs of nearly sorted input take turns, so only one of them needs its whole share. */
	if (run->offset == run->start)
		share = READ_BYTES_MIN;

	size_t more = MIN(MAX(size, share) - kept, run->end - run->offset);

	if (kept)
		memmove(run->window.data, run->at, kept);
	run->window.len = kept;

	int r = file_read_at(sorter->fd, buf_reserve(&run->window, more), more, (off_t)run->offset);

	run->offset += more;
	run->at = run->window.data;
	run->stop = run->at + kept + more;
	return r;
}

static inline int advance(struct sorter *sorter, struct sorter_run *run)
{
	int r;

	if (UNLIKELY((size_t)(run->stop - run->at) < HEAD_MAX)) {
		if (run->offset < run->end && (r = refill(sorter, run, HEAD_MAX)) < 0)
			return r;
		if (run->at == run->stop)
			return 0;
	}
	run->at = decode(run->at, &run->record);
	if (UNLIKELY((size_t)(run->stop - run->at) < run->record.bytes.len)) {
		r = refill(sorter, run, run->record.bytes.len);
		if (r < 0)
			return r;
		run->record.bytes.text = run->at;
	}
	run->at += run->record.bytes.len;
	return 1;
}

static struct heap_entry entry_of(struct sorter_run *run)
{
	return (struct heap_entry){ run->record.key, run->record.rank, run };
}

int sorter_open(struct sorter *sorter)
{
	sorter_close(sorter);
	if (sorter->runs.len)
		sorter_rest(sorter);
	if (sorter->error)
		return sorter->error;
	if (sorter->buffered) {
		/* All of it fits in memory: the buffer is read as a run that needs no refill. */
		sort_buffer(sorter);
		ARRAY_RESERVE(sorter->runs, 1);
		sorter->top = sorter->runs.items;
		*sorter->top =
			(struct sorter_run){ .at = sorter->buffer.data,
					     .stop = sorter->buffer.data + sorter->buffer.len };
	}
	for (size_t i = 0; i < sorter->runs.len; i++) {
		struct sorter_run *run = &sorter->runs.items[i];

		run->offset = run->start;
		run->at = run->stop = NULL;
		run->record.key = run->base_key;

		int r = advance(sorter, run);
		if (r < 0)
			return r;
		heap_push(&sorter->heap, entry_of(run));
	}
	return 0;
}

int sorter_next(struct sorter *sorter, const struct sorter_record **record)
{
	struct heap *heap = &sorter->heap;
	struct sorter_run *top = sorter->top;
	int r = top ? advance(sorter, top) : 0;

	if (UNLIKELY(r <= 0)) {
		if (r < 0 || !heap->len)
			return r;
		if (top)
			buf_free(&top->window);
		top = heap_pop(heap).value;
	} else if (heap->len) {
		struct heap_entry entry = entry_of(top);

		if (heap_before(heap->items, &entry)) {
			top = heap->items[0].value;
			heap_replace(heap, entry);
		}
	}
	sorter->top = top;
	*record = &top->record;
	return 1;
}

void sorter_close(struct sorter *sorter)
{
	for (size_t i = 0; i < sorter->runs.len; i++)
		buf_free(&sorter->runs.items[i].window);
	free(sorter->heap.items);
	sorter->heap = (struct heap){ 0 };
	sorter->top = NULL;
}
