/* gate.h - shares out each chunk between the flight recorder and the captures. One thread.
 *
 * Programs write whatever any consumer wants. While the recorder wants all of that, chunks go into
 * the store as they are. Otherwise the store gets a sifted copy, packed as tightly as if the
 * captures were not there. Records are judged when they are drained, so drain the pools before
 * changing what anybody wants. */
#pragma once
#include "trace/store/sieve.h"

#define GATE_EVERYONE (-1)
/* A chunk is stored under its sequence, shifted by this. The numbers in between are for sifted
 * copies, which thus keep their order and are never taken for the chunk itself. */
#define GATE_PART_BITS 14

/* A capture's place at the gate. */
struct gate_outlet {
	struct list link;
	int64_t uid; /* whose processes, or GATE_EVERYONE */
	struct interest interest;
	/* Returns its judge for that process, or NULL to pass the chunk by. */
	struct sieve_judge *(*admit)(struct gate_outlet *outlet, struct source *source,
				     const struct wire_slot *slot, bool final);
	/* Gets the chunk that it admitted, sifted. */
	void (*take)(struct gate_outlet *outlet, struct source *source, const struct sieve *sieve);
};

struct gate *gate_new(void);
void gate_free(struct gate *gate);

const struct interest *gate_recorder(const struct gate *gate);

void gate_add(struct gate *gate, struct gate_outlet *outlet);
void gate_remove(struct gate *gate, struct gate_outlet *outlet);

/* Goes on sifting that user's chunks for a while, as after a capture. */
void gate_echo(struct gate *gate, int64_t uid);

/* Offers a stored chunk to the captures again, for the sake of its open spans. */
void gate_repeat(const struct item *item);
/* Sifts a stored chunk down to the spans that are open at its end. The result lasts until the gate
 * is next used. */
const struct sieve *gate_outline(const struct item *item);

/* For the store. */
bool gate_set_recorder(struct gate *gate, const struct interest *interest); /* true if changed */
/* Do its chunks go to the store as they are, and nowhere else? */
bool gate_is_plain(const struct gate *gate, const struct source *source);
void gate_forget(struct gate *gate, const struct source *source);
void gate_tick(struct gate *gate);

static inline bool gate_is_changed(const struct wire_slot *slot)
{
	return slot->chunk.commit != slot->taken || slot->chunk.lost != slot->taken_lost;
}
