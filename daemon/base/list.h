/* list.h - an intrusive, circular, doubly linked list. One thread at a time. */
#pragma once
#include <stdbool.h>

#include "base/mem.h"

struct list {
	struct list *next, *previous;
};

static inline void list_init(struct list *list)
{
	list->next = list->previous = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *list, struct list *node)
{
	*node = (struct list){ list, list->previous };
	list->previous->next = node;
	list->previous = node;
}

/* Harmless on a node that was initialised or removed before. */
static inline void list_remove(struct list *node)
{
	node->previous->next = node->next;
	node->next->previous = node->previous;
	list_init(node);
}

/* The body may remove `item`, but no other. */
#define list_for_each(type, item, list, member)                                   \
	for (type *item = CONTAINER_OF((list)->next, type, member), *item##_next; \
	     &item->member != (list) &&                                           \
	     (item##_next = CONTAINER_OF(item->member.next, type, member), true); \
	     item = item##_next)
