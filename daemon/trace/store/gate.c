#include "trace/store/gate.h"

#include <errno.h>

#include "base/file.h"
#include "trace/kernel/record.h"
#include "trace/kernel/sources.h"
#include "trace/store/store_private.h"

/* How long after a capture its events may still be on their way. */
#define ECHO_TICKS 3

struct gate {
	struct interest recorder;
	struct list outlets;
	struct map echoes;   /* ticks left, by uid */
	struct map passages; /* by source */
	struct sieve sieve;
	char records[WIRE_CHUNK_SIZE];
};

/* What is kept for a process while its chunks are sifted. */
struct passage {
	struct sieve_judge judge; /* the recorder's */
	struct map strands;	  /* by thread */
};

/* A thread whose events reach the store sifted. */
struct strand {
	ARRAY(struct sieve_frame) frames;
	uint64_t key;	/* of its latest item in the store */
	bool is_sifted; /* that item is, so more may be added to it */
	uint64_t input; /* the sequence of the chunk that last added to it */
	uint64_t shown; /* the open spans at its end */
	struct sieve_context context;
};

/* One call of store_put_chunk(). */
struct delivery {
	struct gate *gate;
	struct source *source;
	struct wire_slot slot;
	bool final;
	struct place records;
	struct passage *passage; /* set once the records are in the gate's memory */
};

struct gate *gate_new(void)
{
	struct gate *gate = MEM_NEW(struct gate);

	gate->recorder = (struct interest){ true, LEVEL_DEBUG, mem_copy("", 0), ~0u };
	list_init(&gate->outlets);
	return gate;
}

static void strand_free(struct strand *strand)
{
	free(strand->frames.items);
	free(strand);
}

static void passage_free(struct passage *passage)
{
	if (!passage)
		return;
	map_for_each (entry, &passage->strands)
		strand_free(entry->value);
	map_free(&passage->strands);
	free(passage->judge.verdicts.items);
	free(passage);
}

void gate_free(struct gate *gate)
{
	map_for_each (entry, &gate->passages)
		passage_free(entry->value);
	map_for_each (entry, &gate->echoes)
		free(entry->value);
	map_free(&gate->passages);
	map_free(&gate->echoes);
	free((char *)gate->recorder.categories);
	free(gate);
}

const struct interest *gate_recorder(const struct gate *gate)
{
	return &gate->recorder;
}

bool gate_set_recorder(struct gate *gate, const struct interest *interest)
{
	bool has_changed = interest->is_on != gate->recorder.is_on ||
			   interest->level != gate->recorder.level ||
			   strcmp(interest->categories, gate->recorder.categories) != 0;

	free((char *)gate->recorder.categories);
	gate->recorder = *interest;
	gate->recorder.categories = mem_printf("%s", interest->categories);
	map_for_each (entry, &gate->passages) {
		struct sieve_judge *judge = &((struct passage *)entry->value)->judge;

		free(judge->verdicts.items);
		*judge = (struct sieve_judge){ .interest = &gate->recorder };
	}
	return has_changed;
}

/* May the capture turn on something that the recorder does not want? */
static bool widens(const struct gate *gate, const struct interest *capture)
{
	const struct interest *recorder = &gate->recorder;

	return !recorder->is_on || capture->level < recorder->level ||
	       (*recorder->categories && strcmp(recorder->categories, capture->categories) != 0);
}

void gate_add(struct gate *gate, struct gate_outlet *outlet)
{
	list_append(&gate->outlets, &outlet->link);
}

void gate_remove(struct gate *gate, struct gate_outlet *outlet)
{
	list_remove(&outlet->link);
	if (widens(gate, &outlet->interest))
		gate_echo(gate, outlet->uid);
}

void gate_echo(struct gate *gate, int64_t uid)
{
	int *ticks = map_get(&gate->echoes, uid, 0);

	if (!ticks)
		map_put(&gate->echoes, uid, 0, ticks = MEM_NEW(int));
	*ticks = ECHO_TICKS;
}

void gate_forget(struct gate *gate, const struct source *source)
{
	passage_free(map_remove(&gate->passages, (uintptr_t)source, 0));
}

void gate_tick(struct gate *gate)
{
	ARRAY(uint64_t) gone = { 0 };

	map_for_each (entry, &gate->echoes)
		if (!--*(int *)entry->value)
			ARRAY_PUSH(gone, entry->a);
	while (gone.len)
		free(map_remove(&gate->echoes, gone.items[--gone.len], 0));
	map_for_each (entry, &gate->passages)
		if (list_empty(&gate->outlets) && !((struct passage *)entry->value)->strands.len)
			ARRAY_PUSH(gone, entry->a);
	while (gone.len)
		passage_free(map_remove(&gate->passages, gone.items[--gone.len], 0));
	free(gone.items);
}

static bool concerns(const struct gate_outlet *outlet, const struct source *source)
{
	return outlet->uid == GATE_EVERYONE || outlet->uid == source->user->uid;
}

static bool is_mixed(const struct gate *gate, const struct source *source)
{
	list_for_each (struct gate_outlet, outlet, &gate->outlets, link)
		if (concerns(outlet, source) && widens(gate, &outlet->interest))
			return true;
	return gate->echoes.len && (map_get(&gate->echoes, GATE_EVERYONE, 0) ||
				    map_get(&gate->echoes, source->user->uid, 0));
}

static struct item *item_of(const struct delivery *delivery, uint64_t key)
{
	struct source *source = delivery->source;

	return map_get(&store_of(source)->items, source->names.head->source, key);
}

/* Copies the records to where their writer cannot change them. */
static int fetch(struct delivery *delivery)
{
	struct gate *gate = delivery->gate;
	struct source *source = delivery->source;
	struct place from = delivery->records;
	uint32_t size = (uint32_t)delivery->slot.chunk.commit;

	if (delivery->passage)
		return 0;

	struct passage *passage = map_get(&gate->passages, (uintptr_t)source, 0);
	if (!passage) {
		passage = MEM_NEW(struct passage);
		passage->judge.interest = &gate->recorder;
		map_put(&gate->passages, (uintptr_t)source, 0, passage);
	}
	delivery->passage = passage;
	source->copied_bytes += size;
	if (from.memory)
		return 0;
	delivery->records = (struct place){ .memory = gate->records };
	return file_read_at(from.fd, gate->records, size, from.offset);
}

static struct sieve *prepare_sieve(const struct delivery *delivery, struct sieve_judge *judge)
{
	struct sieve *sieve = &delivery->gate->sieve;

	memset(sieve, 0, offsetof(struct sieve, frames));
	sieve->slot = &delivery->slot;
	sieve->records = delivery->records.memory + delivery->records.offset;
	sieve->source = delivery->source;
	sieve->judge = judge;
	return sieve;
}

static bool is_kernels(const struct delivery *delivery)
{
	return delivery->source->user->uid == KERNEL_UID;
}

/* The kernel's events are shared out by whole lanes. */
static bool wants_lane(const struct interest *interest, const struct delivery *delivery)
{
	static const unsigned sources[KERNEL_LANES] = {
		[KERNEL_LANE_CPUS] = KERNEL_SOURCE_SCHED | KERNEL_SOURCE_IRQ,
		[KERNEL_LANE_LIVES] = KERNEL_SOURCE_SCHED,
		[KERNEL_LANE_COUNTERS] = KERNEL_SOURCE_MEM | KERNEL_SOURCE_IO,
		[KERNEL_LANE_STACKS] = KERNEL_SOURCE_STACKS,
	};

	return interest->is_on &&
	       interest->kernel_sources & sources[delivery->slot.chunk.thread % KERNEL_LANES];
}

static int serve_outlets(struct delivery *delivery)
{
	list_for_each (struct gate_outlet, outlet, &delivery->gate->outlets, link) {
		if (!concerns(outlet, delivery->source) ||
		    (is_kernels(delivery) && !wants_lane(&outlet->interest, delivery)))
			continue;

		struct sieve_judge *judge =
			outlet->admit(outlet, delivery->source, &delivery->slot, delivery->final);
		if (!judge)
			continue;

		int r = fetch(delivery);
		if (r < 0)
			return r;

		struct sieve *sieve = prepare_sieve(delivery, judge);
		(is_kernels(delivery) ? sieve_pass_all : sieve_run)(sieve);
		outlet->take(outlet, delivery->source, sieve);
	}
	return 0;
}

/* The recorder's sifted copy. */

static bool may_extend(const struct strand *strand, const struct item *item,
		       const struct wire_chunk *now)
{
	const struct stored_chunk *had = item ? &item->extent.head->chunk : NULL;

	/* A chunk's losses come after all of its records. */
	return had && strand->is_sifted && !had->sealed && had->wire.clock_era == now->clock_era &&
	       (!had->wire.lost || strand->input == now->sequence);
}

static int extend(const struct delivery *delivery, const struct item *item, struct sieve *sieve)
{
	const struct wire_chunk *had = &item->extent.head->chunk.wire;
	struct wire_slot slot = { .chunk = sieve->chunk };

	slot.chunk.sequence = had->sequence;
	slot.chunk.commit += had->commit;
	slot.chunk.lost += had->lost;
	slot.chunk.flags |= had->flags & WIRE_CHUNK_TIMED;
	return store_keep_chunk(
		delivery->source, &slot, false,
		(struct place){ .memory = sieve->bytes, .offset = -(off_t)(uint32_t)had->commit });
}

static void seal_latest(const struct delivery *delivery, const struct strand *strand)
{
	struct item *item = item_of(delivery, strand->key);

	if (item && !item->extent.head->chunk.sealed) {
		item->extent.head->chunk.wire.flags |= delivery->slot.chunk.flags & WIRE_CHUNK_LAST;
		store_seal_item(item);
	}
}

static int start_part(const struct delivery *delivery, struct strand *strand, struct sieve *sieve)
{
	struct wire_slot slot = { .chunk = sieve->chunk, .taken = sieve->opening };

	seal_latest(delivery, strand);
	slot.chunk.sequence += 1 + (uint32_t)delivery->slot.taken / 4;
	while (item_of(delivery, slot.chunk.sequence))
		slot.chunk.sequence++;
	strand->key = slot.chunk.sequence;
	strand->is_sifted = true;
	return store_keep_chunk(delivery->source, &slot, false,
				(struct place){ .memory = sieve->bytes });
}

static int store_sifted(const struct delivery *delivery, struct strand *strand, bool shows_open)
{
	struct sieve *sieve = prepare_sieve(delivery, &delivery->passage->judge);
	struct item *item = item_of(delivery, strand->key);

	sieve->known = strand->frames.items;
	sieve->known_len = strand->frames.len;
	sieve->shows_open = shows_open;
	sieve->after = may_extend(strand, item, &delivery->slot.chunk) ? &strand->context : NULL;
	sieve_run(sieve);
	if (sieve->after && sieve_has_news(sieve) &&
	    (sieve->shown_before != strand->shown ||
	     stored_size(item->extent.head) + sieve_size(sieve) > WIRE_CHUNK_SIZE)) {
		sieve->after = NULL;
		sieve_run(sieve);
	}
	strand->frames.len = 0;
	for (uint32_t i = 0; i < sieve->depth; i++)
		ARRAY_PUSH(strand->frames, sieve->frames[i]);
	if (!sieve_has_news(sieve))
		return 0;
	strand->input = delivery->slot.chunk.sequence;
	strand->shown = sieve->shown_after;
	strand->context = sieve->written;
	return sieve->after ? extend(delivery, item, sieve) : start_part(delivery, strand, sieve);
}

static bool hides_a_span(const struct strand *strand)
{
	for (size_t i = 0; i < strand->frames.len; i++)
		if (!strand->frames.items[i].is_shown)
			return true;
	return false;
}

/* A thread returns to the plain path between two chunks, once it has nothing left to hide. */
static int sift_for_recorder(struct delivery *delivery, struct strand *strand, bool mixed)
{
	const struct wire_chunk *now = &delivery->slot.chunk;
	bool was_plain = !strand && item_of(delivery, now->sequence);
	int r = fetch(delivery);

	if (r < 0)
		return r;
	if (!strand) {
		strand = MEM_NEW(struct strand);
		strand->key = now->sequence;
		delivery->source->process->was_sifted = true;
		map_put(&delivery->passage->strands, now->thread, 0, strand);
	}
	r = store_sifted(delivery, strand, was_plain);
	if (delivery->final && (now->flags & WIRE_CHUNK_LAST || !(mixed || hides_a_span(strand)))) {
		seal_latest(delivery, strand);
		strand_free(map_remove(&delivery->passage->strands, now->thread, 0));
	}
	return r;
}

/* Can the chunk itself be stored, without repeating what was counted or sifted before? */
static bool is_in_step(const struct delivery *delivery)
{
	const struct wire_slot *slot = &delivery->slot;

	if (!slot->taken && !slot->taken_lost)
		return true;

	const struct item *item = item_of(delivery, slot->chunk.sequence);
	const struct wire_chunk *had = item ? &item->extent.head->chunk.wire : NULL;
	return had ? had->commit >= slot->taken && had->lost >= slot->taken_lost
		   : !delivery->source->process->was_sifted;
}

static int serve_recorder(struct delivery *delivery)
{
	struct gate *gate = delivery->gate;
	struct passage *passage = map_get(&gate->passages, (uintptr_t)delivery->source, 0);
	struct strand *strand =
		passage ? map_get(&passage->strands, delivery->slot.chunk.thread, 0) : NULL;
	bool mixed = is_mixed(gate, delivery->source);

	if (!strand && !mixed && is_in_step(delivery))
		return store_keep_chunk(delivery->source, &delivery->slot, delivery->final,
					delivery->records);
	return delivery->final || gate_is_changed(&delivery->slot)
		       ? sift_for_recorder(delivery, strand, mixed)
		       : 0;
}

/* After a stretch that the recorder did not want, the chunk goes on as a new item. */
static int keep_lane(struct delivery *delivery)
{
	struct wire_slot *slot = &delivery->slot;
	uint64_t sequence = slot->chunk.sequence;

	slot->chunk.sequence += (uint32_t)slot->taken / 4;
	list_for_each (struct item, item, &delivery->source->open, link) {
		const struct wire_chunk *had = &item->extent.head->chunk.wire;

		if (had->sequence >= sequence && had->commit == slot->taken &&
		    had->lost == slot->taken_lost)
			slot->chunk.sequence = had->sequence;
		else
			store_seal_item(item);
	}
	return store_keep_chunk(delivery->source, slot, delivery->final, delivery->records);
}

bool gate_is_plain(const struct gate *gate, const struct source *source)
{
	list_for_each (struct gate_outlet, outlet, &gate->outlets, link)
		if (concerns(outlet, source))
			return false;
	return !is_mixed(gate, source) && !map_get(&gate->passages, (uintptr_t)source, 0);
}

/* Of a stored chunk, with nothing new in it. */
static struct delivery redeliver(const struct item *item)
{
	const struct wire_chunk *wire = &item->extent.head->chunk.wire;

	return (struct delivery){ .gate = store_of(item->source)->gate,
				  .source = item->source,
				  .slot = { *wire, wire->commit, wire->lost },
				  .records.memory = (char *)store_records(item) };
}

void gate_repeat(const struct item *item)
{
	struct delivery delivery = redeliver(item);

	serve_outlets(&delivery);
}

const struct sieve *gate_outline(const struct item *item)
{
	struct delivery delivery = redeliver(item);
	struct sieve_judge judge = { .interest = &(struct interest){ 0 } };
	struct sieve *sieve = prepare_sieve(&delivery, &judge);

	sieve->shows_open = true;
	sieve_run(sieve);
	return sieve;
}

int store_put_chunk(struct source *source, const struct wire_slot *slot, bool final,
		    struct place records)
{
	struct delivery delivery = { store_of(source)->gate, source, *slot, final, records };

	delivery.slot.chunk.sequence <<= GATE_PART_BITS;
	if (!delivery.slot.chunk.sequence ||
	    !store_follows(&slot->chunk, slot->taken, slot->taken_lost))
		return -EBADMSG;
	/* An earlier daemon counted it, and died before it could free it. */
	if (slot->chunk.sequence == source->process->passed_over)
		return 0;

	source->user->extent.head->user.written += (slot->chunk.commit >> 32) -
						   (slot->taken >> 32) + slot->chunk.lost -
						   slot->taken_lost;

	int r = serve_outlets(&delivery);
	if (r < 0 || !is_kernels(&delivery))
		return r < 0 ? r : serve_recorder(&delivery);
	return wants_lane(&delivery.gate->recorder, &delivery) ? keep_lane(&delivery) : 0;
}
