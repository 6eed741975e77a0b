/* glossary.h - looks up one process's names in the store, through a copy of its table that is made
 * when it is first needed. One thread. The bytes are a client's, and may be anything. */
#pragma once
#include "trace/names.h"

struct source;

/* All zeros knows nothing. */
struct glossary {
	struct buf table;
	bool has_halves;	   /* some trace point is one half of a span; see halves.h */
	bool has_steps;		   /* known only if it has no halves */
	ARRAY(uint64_t) half_keys; /* halves.c's, by id */
};

/* `name` lasts until the source's names change. */
bool glossary_find(struct source *source, uint32_t id, struct name *name);

/* For the store: the table has changed from this offset on. */
void glossary_update(struct source *source, size_t from);
/* Gives back its memory. It can still be used. */
void glossary_free(struct glossary *glossary);
