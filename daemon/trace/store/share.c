#include "trace/store/share.h"

#define SMALL_PAGES 128

void shares_init(struct shares *shares)
{
	for (size_t i = 0; i < SHARE_CLASSES; i++)
		list_init(&shares->classes[i]);
	list_init(&shares->small.oldest_first);
	list_init(&shares->large.oldest_first);
}

void share_init(struct share *share)
{
	list_init(&share->by_size);
	list_init(&share->by_death);
}

static unsigned class_of(uint32_t pages)
{
	if (pages < 8)
		return pages;

	unsigned shift = 28 - __builtin_clz(pages);
	return 8 * shift + (pages >> shift);
}

static void exhume(struct share *share)
{
	if (share->graveyard)
		share->graveyard->pages -= share->pages;
	share->graveyard = NULL;
	list_remove(&share->by_death);
}

void share_bury(struct shares *shares, struct share *share)
{
	exhume(share);
	share->graveyard = share->pages > SMALL_PAGES ? &shares->large : &shares->small;
	share->graveyard->pages += share->pages;
	list_append(&share->graveyard->oldest_first, &share->by_death);
}

void share_resize(struct shares *shares, struct share *share, uint32_t pages, bool evictable)
{
	if (share->graveyard)
		share->graveyard->pages += (uint64_t)pages - share->pages;
	share->pages = pages;
	list_remove(&share->by_size);
	if (evictable) {
		list_append(&shares->classes[class_of(pages)], &share->by_size);
		shares->top = MAX(shares->top, class_of(pages));
	}
}

void share_remove(struct share *share)
{
	exhume(share);
	list_remove(&share->by_size);
}

struct share *shares_victim(struct shares *shares, uint32_t all_pages)
{
	struct graveyard *fuller =
		shares->small.pages > shares->large.pages ? &shares->small : &shares->large;

	while (shares->top && list_empty(&shares->classes[shares->top]))
		shares->top--;
	if (!shares->top)
		return NULL;

	struct share *largest =
		CONTAINER_OF(shares->classes[shares->top].next, struct share, by_size);
	bool flooded = largest->pages > (largest->graveyard ? fuller->pages : all_pages) / 2;
	if (flooded || shares->small.pages + shares->large.pages <= all_pages / 2)
		return largest;
	return CONTAINER_OF(fuller->oldest_first.next, struct share, by_death);
}
