#include "analysis/journal.h"

#include "base/file.h"

/* Half a buffer is stored at a time, so that recent entries are still cheap to rewrite. */
#define BLOCK ((size_t)16384)
#define PACKED_ENTRY_MAX (5 * PACKED_MAX)
#define KIND_BITS 4

/* A packed entry starts with its kind, these, and its track. */
enum {
	HAS_SINCE = 1 << KIND_BITS,
	HAS_DETAIL = HAS_SINCE << 1,
	TRACK_UNIT = HAS_SINCE << 2
};

/* Times are packed as differences, which may wrap. */
static char *pack_entry(char *at, const struct entry *entry, uint64_t previous_ns)
{
	unsigned parts = (entry->since_ns ? HAS_SINCE : 0) | (entry->arrival_ns ? HAS_DETAIL : 0);

	at = pack_number(at, (uint64_t)entry->track * TRACK_UNIT | parts | entry->kind);
	at = pack_number(pack_number(at, entry->other + 1), entry->ts_ns - previous_ns);
	if (parts & HAS_SINCE)
		at = pack_number(at, (uint64_t)entry->ts_ns - entry->since_ns);
	return parts & HAS_DETAIL ? pack_number(at, entry->arrival_ns) : at;
}

static inline void unpack_entry(const char **at, struct entry *entry, uint64_t previous_ns)
{
	uint64_t head = unpack_number(at);

	entry->kind = head % HAS_SINCE;
	entry->track = head / TRACK_UNIT;
	entry->other = unpack_number(at) - 1;
	entry->ts_ns = (int64_t)(previous_ns + unpack_number(at));
	entry->since_ns = head & HAS_SINCE ? (int64_t)(entry->ts_ns - unpack_number(at)) : 0;
	entry->arrival_ns = head & HAS_DETAIL ? (int64_t)unpack_number(at) : 0;
}

void journal_init(struct journal *journal)
{
	*journal = (struct journal){ .fd = -1 };
	sorter_init(&journal->rewrites);
}

static void store_block(struct journal *journal)
{
	struct entry *entries = journal->newest.items;
	char *start = buf_reserve(&journal->packed, BLOCK * PACKED_ENTRY_MAX), *at = start;

	for (size_t i = 0; i < BLOCK; i++)
		at = pack_entry(at, &entries[i], i ? entries[i - 1].ts_ns : 0);
	if (journal->fd < 0 && !journal->error) {
		journal->fd = file_scratch(file_scratch_dir());
		journal->error = MIN(journal->fd, 0);
	}
	if (!journal->error)
		journal->error = file_write(journal->fd, start, at - start);
	ARRAY_PUSH(journal->block_sizes, at - start);
	journal->file_bytes += at - start;
	memcpy(entries, entries + BLOCK, BLOCK * sizeof(*entries));
	journal->newest.len = BLOCK;
	journal->stored += BLOCK;
}

uint64_t journal_add(struct journal *journal, struct entry entry)
{
	if (journal->newest.len == 2 * BLOCK)
		store_block(journal);
	ARRAY_PUSH(journal->newest, entry);
	return journal_len(journal) - 1;
}

void journal_rewrite(struct journal *journal, uint64_t position, struct entry entry)
{
	char packed[PACKED_ENTRY_MAX];

	if (position >= journal->stored)
		journal->newest.items[position - journal->stored] = entry;
	else if (!journal->error)
		journal->error =
			sorter_add(&journal->rewrites, -(int64_t)position, 0,
				   (struct str){ packed, pack_entry(packed, &entry, 0) - packed });
}

static int next_rewrite(struct journal *journal)
{
	journal->rewrite = NULL;
	return MIN(sorter_next(&journal->rewrites, &journal->rewrite), 0);
}

static int apply_rewrites(struct journal *journal)
{
	int r = journal->is_reading ? 0 : sorter_open(&journal->rewrites);

	if (!r && !journal->is_reading)
		r = next_rewrite(journal);
	journal->is_reading = true;
	while (!r && journal->rewrite && (uint64_t)-journal->rewrite->key >= journal->stored) {
		const char *at = journal->rewrite->bytes.text;

		unpack_entry(&at, &journal->newest.items[-journal->rewrite->key - journal->stored],
			     0);
		r = next_rewrite(journal);
	}
	return r;
}

static int load_block(struct journal *journal)
{
	struct entry *entries = journal->newest.items;
	size_t size = journal->block_sizes.items[--journal->block_sizes.len];
	const char *at = journal->packed.data;

	journal->file_bytes -= size;

	int r = file_read_at(journal->fd, journal->packed.data, size, (off_t)journal->file_bytes);

	if (r < 0)
		return r;
	for (size_t i = 0; i < BLOCK; i++)
		unpack_entry(&at, &entries[i], i ? entries[i - 1].ts_ns : 0);
	journal->stored -= BLOCK;
	journal->newest.len = BLOCK;
	return apply_rewrites(journal);
}

bool journal_pop(struct journal *journal, struct entry *entry)
{
	if (!journal->newest.len && journal->stored && !journal->error)
		journal->error = load_block(journal);
	if (!journal->newest.len || journal->error)
		return false;
	*entry = journal->newest.items[--journal->newest.len];
	return true;
}

void journal_free(struct journal *journal)
{
	free(journal->newest.items);
	free(journal->block_sizes.items);
	buf_free(&journal->packed);
	sorter_free(&journal->rewrites);
	file_close(&journal->fd);
}
