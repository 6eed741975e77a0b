/* places.h - a trace point for each instrumented function, found by where its hook is called from.
 * Any thread. Functions are described by file and address only; the CLI names them later. */
#pragma once
#include <stdatomic.h>
#include <weft.h>

#define PLACES_BUCKETS 65536

/* One call of the entry hook in the program's code. An inlined function has one for each copy. */
struct place {
	_Atomic uintptr_t code; /* 0 once its file has been unloaded */
	struct place *next;
	uint32_t slot_offset; /* from the function's stack pointer to its return address */
	weft_site site;
};

extern struct place *_Atomic places[PLACES_BUCKETS];

static inline struct place *_Atomic *places_bucket(uintptr_t code)
{
	return &places[(code ^ code >> 16) % PLACES_BUCKETS];
}

/* NULL if memory has run out. Preserves errno. */
struct place *places_add(uintptr_t code, void *function);

static inline struct place *places_get(uintptr_t code, void *function)
{
	struct place *place = atomic_load_explicit(places_bucket(code), memory_order_acquire);

	while (place && atomic_load_explicit(&place->code, memory_order_relaxed) != code)
		place = place->next;
	return place ? place : places_add(code, function);
}
