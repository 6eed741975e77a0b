#include "trace/store/pending.h"

#include <weft_encode.h>

#include "trace/store/sieve.h"

#define SAME_ID_MAX 64

/* A begin, or an end that has come before its begin. */
struct waiter {
	struct list link;
	struct waiter *next; /* with the same key */
	uint64_t key, pair;
	int64_t ts_ns, taken_ns;
	struct stored_spot spot;
	struct stored_spot
		end; /* of a span that ended when only its remnant was left; else zeros */
	uint32_t id;
	uint32_t size; /* of the remnant; 0 for an end */
	char remnant[];
};

struct pending {
	struct source *source;
	int64_t *account;
	struct list all;
	struct map waiting; /* all but the ended */
	uint32_t len;
	int64_t second_ns; /* when the present second began */
	uint32_t taken;	   /* in that */
	int64_t blind_ns;  /* an end from this time was dropped, so no earlier begin is sure */
	struct clock_line line;
};

static struct pending *pending_new(struct source *source, int64_t *account)
{
	struct pending *pending = MEM_NEW(struct pending);

	pending->source = source;
	pending->account = account;
	list_init(&pending->all);
	return pending;
}

static void enlist(struct pending *pending, struct waiter *waiter)
{
	waiter->next = map_get(&pending->waiting, waiter->key, waiter->pair);
	map_put(&pending->waiting, waiter->key, waiter->pair, waiter);
	list_append(&pending->all, &waiter->link);
	pending->len++;
	*pending->account += (int64_t)sizeof(*waiter) + waiter->size;
}

static void stop_waiting(struct pending *pending, const struct waiter *waiter)
{
	struct waiter *at = map_get(&pending->waiting, waiter->key, waiter->pair);

	if (at != waiter) {
		while (at->next != waiter)
			at = at->next;
		at->next = waiter->next;
	} else if (waiter->next) {
		map_put(&pending->waiting, waiter->key, waiter->pair, waiter->next);
	} else {
		map_remove(&pending->waiting, waiter->key, waiter->pair);
	}
}

static void drop(struct pending *pending, struct waiter *waiter)
{
	if (!waiter->end.sequence)
		stop_waiting(pending, waiter);
	list_remove(&waiter->link);
	pending->len--;
	*pending->account -= (int64_t)sizeof(*waiter) + waiter->size;
	free(waiter);
}

void pending_doubt(struct source *source)
{
	if (source->process->halves_thread || source->glossary.has_halves)
		source->process->forgot_ns = units_now_ns(CLOCK_BOOTTIME);
}

/* A capture's copy speaks only for itself. */
static void miss_begin(const struct pending *pending, int64_t before_ns)
{
	struct stored_process *process = pending->source->process;

	if (pending == pending->source->pending)
		process->forgot_ns = MAX(process->forgot_ns, before_ns);
}

void pending_free(struct pending **pending)
{
	if (!*pending)
		return;
	pending_forget(*pending, NULL);
	map_free(&(*pending)->waiting);
	free(*pending);
	*pending = NULL;
}

/* With `pin`, is it also in that snapshot? */
static bool is_stored(const struct pending *pending, struct stored_spot spot, uint64_t pin)
{
	const struct source *source = pending->source;
	const struct item *item =
		map_get(&store_of(source)->items, source->names.head->source, spot.sequence);
	const struct stored_chunk *chunk = item ? &item->extent.head->chunk : NULL;

	return chunk && spot.at >= (uint32_t)chunk->skip &&
	       (!pin || !chunk->sealed || item->pins & pin);
}

/* Taking halves in. */

static void start_second(struct pending *pending, int64_t now_ns)
{
	pending->second_ns = now_ns;
	pending->taken = 0;
	list_for_each (struct waiter, waiter, &pending->all, link) {
		bool is_stray = !waiter->size && now_ns - waiter->taken_ns > HALVES_SKEW_NS;

		if (is_stray)
			pending->blind_ns = MAX(pending->blind_ns, waiter->ts_ns);
		if (is_stray || (waiter->end.sequence && !is_stored(pending, waiter->end, 0)))
			drop(pending, waiter);
	}
}

static int64_t time_of(struct pending *pending, const struct halves *halves,
		       const struct half *half, const struct wire_view *view)
{
	const struct clock_table *clock = pages_clock(store_of(pending->source)->pages);
	int64_t offset_ns = pending->source->process->monotonic_offset_ns;
	struct name_options options = { 0 };

	if (view->args_len)
		names_read_args(NULL, view->args, view->args_len, NULL, &options);
	if (options.has_time)
		return clock_from_monotonic(clock,
					    (int64_t)((uint64_t)options.time_ns - offset_ns));
	if (!clock_covers(&pending->line, half->ticks))
		pending->line = clock_line(clock, halves->chunk->clock_era, offset_ns, half->ticks);
	return clock_convert(&pending->line, half->ticks);
}

/* The nearest other half that is in order, or else one that cancels this as halves.h tells. */
static struct waiter *find_partner(const struct pending *pending, const struct half *half,
				   int64_t ts_ns, unsigned *others)
{
	struct waiter *best = NULL;
	uint64_t least = UINT64_MAX;

	for (struct waiter *waiter = map_get(&pending->waiting, half->key, half->pair); waiter;
	     waiter = waiter->next, ++*others) {
		int64_t dur_ns = half->is_end ? ts_ns - waiter->ts_ns : waiter->ts_ns - ts_ns;
		uint64_t distance = dur_ns >= 0 ? (uint64_t)dur_ns : (uint64_t)INT64_MAX - dur_ns;

		if (!waiter->size != half->is_end && distance < least &&
		    (dur_ns >= 0 ||
		     (halves_are_threaded(pending->source) && dur_ns > -HALVES_SKEW_NS))) {
			best = waiter;
			least = distance;
		}
	}
	return best;
}

static uint32_t remnant_size(const struct half *half, const struct wire_view *view)
{
	const uint32_t time_size = 16, chain_size = 12 + WIRE_CHAIN_SIZE;

	return stored_head_size(STORED_CHUNK) + time_size + (half->chain_at ? chain_size : 0) +
	       view->size;
}

static void write_remnant(char *out, const struct halves *halves, const struct half *half,
			  const struct wire_view *view)
{
	struct stored head = { .kind = STORED_CHUNK,
			       .source = halves->source->names.head->source,
			       .chunk.wire = *halves->chunk };
	struct wire_chunk *wire = &head.chunk.wire;
	char *body = out + stored_head_size(STORED_CHUNK);
	char *at = encoder_head(body, WIRE_TIME | WIRE_HAS_VALUE, 0, 0, half->ticks - view->time);

	if (half->chain_at)
		at = encoder_chain_record(at, halves->records + half->chain_at + 12);
	wire->commit = encoder_put(at, halves->records + half->at, view->size) - body;
	wire->sequence = STORED_REMNANT;
	wire->lost = wire->until = 0;
	wire->flags = (wire->flags & ~WIRE_CHUNK_LAST) | WIRE_CHUNK_TIMED;
	memcpy(out, &head, stored_head_size(STORED_CHUNK));
}

static void take(struct pending *pending, const struct halves *halves, const struct half *half,
		 int64_t now_ns)
{
	bool has_room = pending->len < PENDING_MAX && pending->taken < PENDING_PER_SECOND &&
			*pending->account < PENDING_BYTES;
	struct stored_spot spot = { halves->chunk->sequence, half->at };
	struct wire_view view = { 0 };
	unsigned others = 0;

	if (!has_room && !half->is_end) {
		miss_begin(pending, now_ns);
		return;
	}
	wire_read(halves->records + half->at, (uint32_t)halves->chunk->commit - half->at, &view);

	int64_t ts_ns = time_of(pending, halves, half, &view);
	struct waiter *partner = find_partner(pending, half, ts_ns, &others);
	uint32_t size = half->is_end ? 0 : remnant_size(half, &view);
	if (partner && half->is_end && partner->ts_ns <= ts_ns &&
	    !is_stored(pending, partner->spot, 0) && is_stored(pending, spot, 0)) {
		stop_waiting(pending, partner);
		partner->end = spot;
	} else if (partner) {
		drop(pending, partner);
	} else if (half->is_end && (!has_room || others >= SAME_ID_MAX)) {
		pending->blind_ns = MAX(pending->blind_ns, ts_ns);
	} else if (!half->is_end && (others >= SAME_ID_MAX || ts_ns <= pending->blind_ns ||
				     size > WIRE_CHUNK_SIZE)) {
		miss_begin(pending, now_ns);
	} else {
		struct waiter *waiter = mem_resize(NULL, sizeof(*waiter) + size);

		*waiter = (struct waiter){ .key = half->key,
					   .pair = half->pair,
					   .ts_ns = ts_ns,
					   .taken_ns = now_ns,
					   .spot = spot,
					   .id = view.id,
					   .size = size };
		if (size)
			write_remnant(waiter->remnant, halves, half, &view);
		enlist(pending, waiter);
		pending->taken++;
	}
}

void pending_take(struct pending **place, int64_t *account, const struct halves *halves)
{
	if (!halves->len || !pages_clock(store_of(halves->source)->pages)->len)
		return;
	if (!*place)
		*place = pending_new(halves->source, account);

	struct pending *pending = *place;
	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);
	if (now_ns - pending->second_ns >= NS_PER_S)
		start_second(pending, now_ns);
	pending->line = (struct clock_line){ 0 };
	for (uint32_t i = 0; i < halves->len; i++)
		take(pending, halves, &halves->left[i], now_ns);
}

/* Giving them out. */

static bool is_wanted(const struct pending *pending, const struct waiter *waiter,
		      const struct interest *interest)
{
	struct name name;

	return interest && glossary_find(pending->source, waiter->id, &name) &&
	       sieve_wants(interest, &name);
}

void pending_forget(struct pending *pending, const struct interest *interest)
{
	if (!pending)
		return;

	int64_t now_ns = units_now_ns(CLOCK_BOOTTIME);
	list_for_each (struct waiter, waiter, &pending->all, link) {
		if (is_wanted(pending, waiter, interest))
			continue;
		if (waiter->size && !waiter->end.sequence)
			miss_begin(pending, now_ns);
		drop(pending, waiter);
	}
	if (!interest)
		pending->blind_ns = now_ns;
}

struct pending *pending_copy(const struct pending *pending, int64_t *account,
			     const struct interest *interest)
{
	if (!pending)
		return NULL;

	struct pending *copy = pending_new(pending->source, account);
	copy->blind_ns = pending->blind_ns;
	list_for_each (struct waiter, waiter, &pending->all, link)
		if (!waiter->end.sequence && is_wanted(pending, waiter, interest))
			enlist(copy, mem_copy(waiter, sizeof(*waiter) + waiter->size));
	return copy;
}

void pending_write(const struct pending *pending, uint64_t pin, struct buf *out)
{
	if (!pending)
		return;
	list_for_each (struct waiter, waiter, &pending->all, link)
		if (!(pin && is_stored(pending, waiter->spot, pin)) &&
		    (!waiter->end.sequence || (pin && is_stored(pending, waiter->end, pin))))
			buf_add(out, waiter->remnant, waiter->size);
}

void pending_write_open(const struct pending *pending, struct buf *out)
{
	if (!pending)
		return;
	list_for_each (struct waiter, waiter, &pending->all, link)
		if (waiter->size && !waiter->end.sequence)
			buf_add(out, &waiter->spot, sizeof(waiter->spot));
}
