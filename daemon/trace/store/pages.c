#include "trace/store/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

#define MAGIC "weft store"
#define LINK_HEAD 0x80000000u
#define LINK_NONE 0x7fffffffu
#define BACKING_STEP ((uint32_t)(MIB / PAGES_PAGE_SIZE))
#define RUNS_MAX 64

struct identity {
	char magic[16];
	char boot_id[40];
	int64_t version, size;
};

/* The file: this, then a link to the next page for each page, then the pages. */
struct header {
	struct identity identity;
	uint64_t backed; /* pages that have disk blocks, so that writing them cannot be a SIGBUS */
	uint64_t journal_len;
	struct {
		uint64_t offset, value;
	} journal[3];
	struct clock_table clock;
};

struct pages {
	int fd;
	int disk_error;
	int64_t size;
	struct header *header;
	uint32_t *links;
	char *data;
	uint32_t count, backed, used;
	uint32_t cursor; /* the word of `taken` where the search for free pages goes on */
	uint64_t *taken; /* a bit for each page */
};

_Static_assert(sizeof(struct stored) <= PAGES_PAGE_SIZE, "a head lies within one page");

static struct identity own_identity(int64_t size)
{
	struct identity identity = { MAGIC, .version = STORED_VERSION, .size = size };
	struct buf id = { 0 };

	file_load("/proc/sys/kernel/random/boot_id", 64, &id);
	snprintf(identity.boot_id, sizeof(identity.boot_id), "%s", buf_text(&id));
	buf_free(&id);
	return identity;
}

int64_t pages_size_of(int fd)
{
	struct identity found;
	struct stat info;

	if (fstat(fd, &info) < 0 || file_read_at(fd, &found, sizeof(found), 0) < 0)
		return 0;

	struct identity own = own_identity(info.st_size);
	return memcmp(&found, &own, sizeof(own)) ? 0 : info.st_size;
}

static void apply_journal(struct pages *pages)
{
	struct header *header = pages->header;
	uint64_t start = pages->data - (char *)header;

	for (size_t i = 0; i < MIN(header->journal_len, COUNT_OF(header->journal)); i++) {
		uint64_t offset = header->journal[i].offset;

		if (offset % 8 == 0 && offset - start < (uint64_t)pages->backed * PAGES_PAGE_SIZE)
			*(uint64_t *)((char *)header + offset) = header->journal[i].value;
	}
	pages_commit(&header->journal_len, 0);
}

void pages_change(struct pages *pages, const struct pages_change *changes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		pages->header->journal[i].offset = (char *)changes[i].word - (char *)pages->header;
		pages->header->journal[i].value = changes[i].value;
	}
	pages_commit(&pages->header->journal_len, count);
	apply_journal(pages);
}

static int map_file(struct pages *pages)
{
	/* Whole words of `taken`, and a whole number of the system's pages before the data. */
	pages->count = (pages->size - sizeof(struct header) - 4 * KIB) /
		       (PAGES_PAGE_SIZE + sizeof(uint32_t)) / 64 * 64;
	size_t data_offset =
		(pages->size - (int64_t)pages->count * PAGES_PAGE_SIZE) & ~(4 * KIB - 1);
	bool fresh = pages_size_of(pages->fd) != pages->size;

	if (fresh && (ftruncate(pages->fd, 0) < 0 || ftruncate(pages->fd, pages->size) < 0))
		return -errno;

	int r = posix_fallocate(pages->fd, 0, (off_t)data_offset);
	if (r)
		return -r;

	void *memory = mmap(NULL, pages->size, PROT_READ | PROT_WRITE, MAP_SHARED, pages->fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	madvise(memory, pages->size, MADV_DONTFORK); /* so that starting a dump stays cheap */
	pages->header = memory;
	pages->links = (uint32_t *)(pages->header + 1);
	pages->data = (char *)memory + data_offset;
	if (fresh)
		pages->header->identity = own_identity(pages->size);
	return 0;
}

int pages_open(struct pages **out, int fd, int64_t size)
{
	struct pages *pages = MEM_NEW(struct pages);

	pages->fd = fd;
	pages->size = size;

	int r = map_file(pages);
	if (r < 0) {
		pages_close(pages);
		return r;
	}
	pages->taken = mem_zero(pages->count / 8);
	pages->backed = MIN(pages->header->backed, pages->count) / 64 * 64;
	if (!clock_is_sound(&pages->header->clock))
		pages->header->clock.len = 0;
	apply_journal(pages);
	*out = pages;
	return 0;
}

void pages_close(struct pages *pages)
{
	if (!pages)
		return;
	if (pages->header)
		munmap(pages->header, pages->size);
	close(pages->fd);
	free(pages->taken);
	free(pages);
}

struct clock_table *pages_clock(struct pages *pages)
{
	return &pages->header->clock;
}

uint32_t pages_capacity(const struct pages *pages)
{
	return pages->disk_error ? pages->backed : pages->count;
}

uint32_t pages_used(const struct pages *pages)
{
	return pages->used;
}

int pages_disk_error(const struct pages *pages)
{
	return pages->disk_error;
}

static struct stored *head_at(const struct pages *pages, uint32_t page)
{
	return (struct stored *)(pages->data + (size_t)page * PAGES_PAGE_SIZE);
}

static uint32_t first_page(const struct pages *pages, const struct extent *extent)
{
	return ((char *)extent->head - pages->data) / PAGES_PAGE_SIZE;
}

static uint32_t next_page(const struct pages *pages, uint32_t page)
{
	return pages->links[page] & ~LINK_HEAD;
}

static void take(struct pages *pages, struct extent *extent, uint32_t page)
{
	pages->taken[page / 64] |= UINT64_C(1) << page % 64;
	pages->used++;
	extent->last = page;
	extent->count++;
}

void pages_release(struct pages *pages, struct extent *extent)
{
	if (!extent->head)
		return;
	pages_commit(&extent->head->kind, STORED_NONE);
	for (uint32_t i = 0, page = first_page(pages, extent); i < extent->count; i++) {
		pages->taken[page / 64] &= ~(UINT64_C(1) << page % 64);
		page = next_page(pages, page);
	}
	pages->used -= extent->count;
	*extent = (struct extent){ 0 };
}

static bool is_free(const struct pages *pages, uint32_t page)
{
	return page < pages->backed && !(pages->taken[page / 64] >> page % 64 & 1);
}

bool pages_recover(struct pages *pages, enum stored_kind kind, uint32_t *cursor, struct extent *out)
{
	while (*cursor < pages->backed) {
		uint32_t first = (*cursor)++;
		struct extent extent = { .head = head_at(pages, first) };

		if (!(pages->links[first] & LINK_HEAD) || extent.head->kind != kind)
			continue;

		uint32_t count =
			pages_for(kind, MIN(stored_size(extent.head), (uint64_t)pages->size));
		for (uint32_t page = first; extent.count < count && is_free(pages, page) &&
					    (page == first || !(pages->links[page] & LINK_HEAD));
		     page = next_page(pages, page))
			take(pages, &extent, page);
		if (extent.count == count) {
			*out = extent;
			return true;
		}
		pages_release(pages, &extent);
	}
	return false;
}

static void back_more(struct pages *pages, uint32_t wanted)
{
	uint32_t more =
		MIN((wanted / BACKING_STEP + 1) * BACKING_STEP, pages->count - pages->backed);
	off_t offset = (char *)head_at(pages, pages->backed) - (char *)pages->header;

	do
		pages->disk_error =
			-posix_fallocate(pages->fd, offset, (off_t)more * PAGES_PAGE_SIZE);
	while (pages->disk_error == -EINTR && more <= BACKING_STEP);
	if (!pages->disk_error)
		pages->header->backed = pages->backed += more;
}

bool pages_grow(struct pages *pages, struct extent *extent, uint32_t count)
{
	uint32_t wanted = count > extent->count ? count - extent->count : 0;

	if (pages->backed - pages->used < wanted && pages->backed < pages->count)
		back_more(pages, wanted);
	if (pages->backed - pages->used < wanted)
		return false;

	/* Searching on from the last place keeps an item's pages next to each other. */
	while (extent->count < count) {
		while (!~pages->taken[pages->cursor])
			pages->cursor =
				pages->cursor + 1 < pages->backed / 64 ? pages->cursor + 1 : 0;

		uint32_t page = pages->cursor * 64 + __builtin_ctzll(~pages->taken[pages->cursor]);
		pages->links[page] = LINK_NONE;
		atomic_signal_fence(
			memory_order_seq_cst); /* a client's bytes never pass for a head */
		if (extent->head) {
			pages->links[extent->last] =
				(pages->links[extent->last] & LINK_HEAD) | page;
		} else {
			extent->head = memset(head_at(pages, page), 0, sizeof(struct stored));
			atomic_signal_fence(memory_order_seq_cst);
			pages->links[page] |= LINK_HEAD;
		}
		take(pages, extent, page);
	}
	return true;
}

static int transfer(const struct iovec *runs, int count, struct place *place, bool inward)
{
	size_t total = 0;

	for (int i = 0; i < count; total += runs[i++].iov_len)
		if (place->memory)
			memcpy(inward ? runs[i].iov_base : place->memory + place->offset + total,
			       inward ? place->memory + place->offset + total : runs[i].iov_base,
			       runs[i].iov_len);

	ssize_t done = place->memory
			       ? (ssize_t)total
			       : (inward ? preadv : pwritev)(place->fd, runs, count, place->offset);
	place->offset += (off_t)total;
	return done < 0 ? -errno : (size_t)done == total ? 0 : inward ? -EIO : -ENOSPC;
}

static int copy(struct pages *pages, const struct extent *extent, size_t offset, size_t size,
		struct place place, bool inward)
{
	struct iovec runs[RUNS_MAX];
	uint32_t page = first_page(pages, extent);
	int count = 0;

	for (; size && offset >= PAGES_PAGE_SIZE; offset -= PAGES_PAGE_SIZE)
		page = next_page(pages, page);
	for (; size; page = next_page(pages, page), offset = 0) {
		char *start = (char *)head_at(pages, page) + offset;
		size_t len = MIN(size, PAGES_PAGE_SIZE - offset);

		size -= len;
		if (count && (char *)runs[count - 1].iov_base + runs[count - 1].iov_len == start) {
			runs[count - 1].iov_len += len;
			continue;
		}
		if (count == RUNS_MAX) {
			int r = transfer(runs, count, &place, inward);
			if (r < 0)
				return r;
			count = 0;
		}
		runs[count++] = (struct iovec){ start, len };
	}
	return count ? transfer(runs, count, &place, inward) : 0;
}

int pages_copy_in(struct pages *pages, const struct extent *extent, size_t offset, size_t size,
		  struct place from)
{
	return copy(pages, extent, offset, size, from, true);
}

int pages_copy_out(struct pages *pages, const struct extent *extent, size_t offset, size_t size,
		   struct place to)
{
	return copy(pages, extent, offset, size, to, false);
}

const char *pages_view(struct pages *pages, const struct extent *extent, size_t offset, size_t size,
		       char *scratch)
{
	uint32_t page = first_page(pages, extent), last = page + extent->count - 1;

	while (page < last && next_page(pages, page) == page + 1)
		page++;
	if (page == last)
		return (const char *)extent->head + offset;
	pages_copy_out(pages, extent, offset, size, (struct place){ .memory = scratch });
	return scratch;
}
