/* emitter_private.h - what emitter.c (processes, names, events) and emitter_thread.c (chunks and
 * their memory) share. */
#pragma once
#include <weft_encode.h>

#include "source/emitter.h"

struct emitter {
	struct emitters *emitters;
	struct stored_process process;
	struct source *source; /* NULL until it has a name to store */
	bool apart;
	struct buf names;
	size_t names_stored;
	struct map ids;	    /* of the entries in `names`, by hash */
	struct map threads; /* by their number */
	struct list all_threads;
	uint64_t sequence;
};

struct emitter_thread {
	struct emitter *emitter;
	struct emitter_account *account;
	struct list link, account_link, unflushed_link;
	unsigned idle_ticks;
	/* For each that is open, outermost first: an enum span_state, and above that for a timed
	 * one the id of an entry with its category. */
	ARRAY(uint32_t) spans;
	uint64_t too_deep; /* open beyond those */
	bool has_chain;
	struct chain chain;
	uint32_t capacity; /* of the encoder's bytes, which grow up to a whole chunk */
	struct wire_slot slot;
	struct encoder encoder;
};

static inline const struct wire_config *emitters_config(const struct emitters *emitters)
{
	return &emitters->page->configs[emitters->page->generation & 1];
}

void emitter_store_names(struct emitter *emitter);
void emitter_set_label(char label[WIRE_LABEL_SIZE], struct str text);

void emitter_thread_write(struct emitter_thread *thread, struct encoder_record record,
			  const struct chain *chain);
/* Without `seal` its last chunk stays open, as what the thread is doing now. */
void emitter_thread_free(struct emitter_thread *thread, bool seal);
