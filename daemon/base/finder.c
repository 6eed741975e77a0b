#include "base/finder.h"

#include "base/mem.h"

static void place(struct finder *finder, struct finder_slot slot)
{
	size_t mask = finder->capacity - 1, at = slot.hash & mask;

	while (finder->slots[at].number)
		at = (at + 1) & mask;
	finder->slots[at] = slot;
}

static void grow(struct finder *finder)
{
	struct finder old = *finder;

	finder->capacity = old.capacity ? 2 * old.capacity : 16;
	finder->slots = mem_zero(finder->capacity * sizeof(*finder->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].number)
			place(finder, old.slots[i]);
	free(old.slots);
}

void finder_add(struct finder *finder, uint32_t hash, uint32_t number)
{
	if (2 * ++finder->len > finder->capacity)
		grow(finder);
	place(finder, (struct finder_slot){ hash, number });
}

void finder_clear(struct finder *finder)
{
	for (size_t i = 0; i < finder->capacity; i++)
		finder->slots[i] = (struct finder_slot){ 0 };
	finder->len = 0;
}

void finder_remove(struct finder *finder, uint32_t hash, uint32_t number)
{
	struct finder_slot *slots = finder->slots;
	size_t mask = finder->capacity - 1, hole = hash & mask;

	if (!finder->len)
		return;
	for (; slots[hole].number != number; hole = (hole + 1) & mask)
		if (!slots[hole].number)
			return;
	/* Pull back each follower that the hole would cut off from its home. */
	for (size_t i = (hole + 1) & mask; slots[i].number; i = (i + 1) & mask) {
		if (((i - slots[i].hash) & mask) >= ((i - hole) & mask)) {
			slots[hole] = slots[i];
			hole = i;
		}
	}
	slots[hole].number = 0;
	finder->len--;
}

void finder_free(struct finder *finder)
{
	free(finder->slots);
	*finder = (struct finder){ 0 };
}
