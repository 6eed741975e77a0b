#include "analysis/stash.h"

#include "analysis/slowest.h"
#include "base/file.h"

#define NEWEST_BYTES ((size_t)256 << 10)
#define LEN_BITS 20 /* a ticket is an offset, and then a length */

static void store(struct stash *stash)
{
	if (stash->fd < 0 && !stash->error) {
		stash->fd = file_scratch(file_scratch_dir());
		stash->error = MIN(stash->fd, 0);
	}
	if (!stash->error)
		stash->error = file_write(stash->fd, stash->newest.data, stash->newest.len);
	stash->file_bytes += stash->newest.len;
	stash->newest.len = 0;
}

uint64_t stash_put(struct stash *stash, struct str args)
{
	if (stash->newest.len >= NEWEST_BYTES)
		store(stash);

	size_t start = stash->newest.len;

	span_args_add_cut(&stash->newest, args);
	return (stash->file_bytes + start) << LEN_BITS | (stash->newest.len - start);
}

int stash_get(const struct stash *stash, uint64_t ticket, struct buf *args)
{
	uint64_t offset = ticket >> LEN_BITS;
	size_t len = ticket % (1 << LEN_BITS);
	int r = stash->error;

	if (offset >= stash->file_bytes)
		buf_add(args, stash->newest.data + (offset - stash->file_bytes), len);
	else if (!r && !(r = file_read_at(stash->fd, buf_reserve(args, len), len, (off_t)offset)))
		args->len = len;
	return r;
}

void stash_free(struct stash *stash)
{
	buf_free(&stash->newest);
	file_close(&stash->fd);
}
