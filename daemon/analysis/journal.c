#include "analysis/journal.h"

#include "base/file.h"

/* Half a buffer is stored at a time, so that recent entries are still cheap to rewrite. */
#define BLOCK ((size_t)32768)
#define BLOCK_BYTES (BLOCK * sizeof(struct entry))

static off_t offset_of(uint64_t position)
{
	return (off_t)(position * sizeof(struct entry));
}

static void store_block(struct journal *journal)
{
	if (journal->fd < 0 && !journal->error) {
		journal->fd = file_scratch(file_scratch_dir());
		journal->error = MIN(journal->fd, 0);
	}
	if (!journal->error)
		journal->error = file_write_at(journal->fd, journal->newest.items, BLOCK_BYTES,
					       offset_of(journal->stored));
	memcpy(journal->newest.items, journal->newest.items + BLOCK, BLOCK_BYTES);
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
	if (position >= journal->stored)
		journal->newest.items[position - journal->stored] = entry;
	else if (!journal->error)
		journal->error =
			file_write_at(journal->fd, &entry, sizeof(entry), offset_of(position));
}

bool journal_pop(struct journal *journal, struct entry *entry)
{
	if (!journal->newest.len && journal->stored && !journal->error) {
		journal->stored -= BLOCK;
		journal->newest.len = BLOCK;
		journal->error = file_read_at(journal->fd, journal->newest.items, BLOCK_BYTES,
					      offset_of(journal->stored));
	}
	if (!journal->newest.len || journal->error)
		return false;
	*entry = journal->newest.items[--journal->newest.len];
	return true;
}

void journal_free(struct journal *journal)
{
	free(journal->newest.items);
	file_close(&journal->fd);
}
