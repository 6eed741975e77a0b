/* event.c - the fast path: what the macros call while their category is on.
 *
 * Each kind of event has up to three tries. The bare one has no arguments and reads the cycle
 * counter, so it calls nothing and saves no register. The full one takes arguments, any clock
 * and a new chain.
 * What neither can do goes to thread.c. */
#include "thread.h"

#define FAST static inline __attribute__((always_inline))
#define FULL __attribute__((noinline))

/* Returns the thread, marked busy, if nothing has changed since its last event. */
FAST struct thread *enter(bool bare)
{
	struct thread *thread = weft_tls.thread;

	if (UNLIKELY(!thread || weft_tls.busy))
		return NULL;
	busy_set(&weft_tls.busy, (uintptr_t)__builtin_dwarf_cfa());
	if (LIKELY(thread_is_current(thread) &&
		   (!bare || (thread->reads_counter && !thread->chain_changed)))) {
		if (!bare && UNLIKELY(thread->chain_changed))
			weft_thread_write_chain(thread);
		return thread;
	}
	thread_leave();
	return NULL;
}

FAST uint64_t now(const struct thread *thread, bool bare)
{
	return bare ? wire_counter() : thread_now(thread);
}

/* Acquire: pairs with the release in names.c, so the record is published after its name. */
FAST bool take_ticket(const struct thread *thread, const weft_site *site, uint32_t *id)
{
	uint64_t ticket = __atomic_load_n(&site->ticket, __ATOMIC_ACQUIRE);

	*id = (uint32_t)ticket;
	return LIKELY(ticket >> 32 == thread->encoder.epoch);
}

FAST struct encoder_record record_of(const weft_site *site, uint32_t type, uint64_t value,
				     const weft_arg *args)
{
	return (struct encoder_record){
		.type = type,
		.value = value,
		.args = args,
		.own_keys = site->flags & WEFT_SITE_VARYING_KEYS,
		.events = type != WIRE_BEGIN && site->kind == WEFT_KIND_COMPLETE ? 2 : 1,
	};
}

static COLD weft_span write_slowly(weft_site *site, uint32_t type, uint64_t value,
				   const weft_arg *args)
{
	struct encoder_record record = record_of(site, type, value, args);

	return weft_thread_write(site, &record);
}

FAST bool try_begin(weft_site *site, const weft_arg *args, bool bare, weft_span *span)
{
	struct encoder_record record = record_of(site, WIRE_BEGIN, 0, args);
	struct thread *thread = enter(bare);

	if (UNLIKELY(!thread))
		return false;

	bool written = take_ticket(thread, site, &record.id) &&
		       thread->encoder.depth < WIRE_DEPTH_MAX &&
		       encoder_write(&thread->encoder, record, now(thread, bare));
	if (LIKELY(written))
		*span = thread_issue_token(thread);
	thread_leave();
	return LIKELY(written);
}

FULL weft_span weft_site_begin_with(weft_site *site, const weft_arg *args)
{
	weft_span span;

	return try_begin(site, args, false, &span) ? span : write_slowly(site, WIRE_BEGIN, 0, args);
}

weft_span weft_site_begin(weft_site *site)
{
	weft_span span;

	return try_begin(site, NULL, true, &span) ? span : weft_site_begin_with(site, NULL);
}

FAST bool try_end(weft_span span, const weft_arg *args, bool bare)
{
	struct encoder_record record = {
		.type = WIRE_END, .args = args, .own_keys = true, .events = 1
	};
	struct thread *thread = enter(bare);

	if (UNLIKELY(!thread))
		return false;

	struct encoder *encoder = &thread->encoder;
	bool written = encoder->depth && encoder->frames[encoder->depth - 1].token == span &&
		       encoder_write(encoder, record, now(thread, bare));
	thread_leave();
	return LIKELY(written);
}

FULL void weft_site_end_with(weft_span span, const weft_arg *args)
{
	if (!try_end(span, args, false))
		weft_thread_end(span, args);
}

void weft_site_end(weft_span span)
{
	if (!try_end(span, NULL, true))
		weft_site_end_with(span, NULL);
}

/* A CPU can read its counter before an earlier load has returned, which would put a receipt ahead
 * of its sending. That this thread used the id last proves nothing: a reply may carry it too. */
FAST bool may_answer_another_thread(const weft_site *site)
{
	const uint64_t answers = 1ULL << WEFT_KIND_ASYNC_END | 1ULL << WEFT_KIND_FLOW_STEP |
				 1ULL << WEFT_KIND_FLOW_IN | 1ULL << WIRE_KIND_CHAIN_IN;

	return answers >> (site->kind & 63) & 1 &&
	       (site->kind != WEFT_KIND_ASYNC_END ||
		atomic_load_explicit(&weft_threads_seen, memory_order_relaxed) > 1);
}

FAST bool try_emit(weft_site *site, uint32_t type, uint64_t value, const weft_arg *args, bool bare)
{
	struct encoder_record record = record_of(site, type | WIRE_HAS_VALUE, value, args);
	/* An event that brings its own time need not read the clock. */
	bool timed = args && args->type == WEFT_TYPE_AT;
	struct thread *thread = enter(bare);

	if (UNLIKELY(!thread))
		return false;

	bool written = take_ticket(thread, site, &record.id);
	if (!timed && may_answer_another_thread(site))
		wire_await_loads();
	written = written && encoder_write(&thread->encoder, record,
					   timed ? thread->encoder.base : now(thread, bare));
	thread_leave();
	return LIKELY(written);
}

static FULL void emit_with(weft_site *site, uint32_t type, uint64_t value, const weft_arg *args)
{
	if (!try_emit(site, type, value, args, false))
		write_slowly(site, type | WIRE_HAS_VALUE, value, args);
}

FAST void emit(weft_site *site, uint32_t type, uint64_t value, const weft_arg *args)
{
	if (args || !try_emit(site, type, value, NULL, true))
		emit_with(site, type, value, args);
}

void weft_site_emit(weft_site *site, uint64_t value, const weft_arg *args)
{
	emit(site, WIRE_EVENT, value, args);
}

void weft_site_emit_real(weft_site *site, double value, const weft_arg *args)
{
	emit(site, WIRE_REAL, weft_arg_real(NULL, value).as.bits, args);
}
