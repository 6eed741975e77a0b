/* event.c - the fast path: what the macros call while their category is on.
 * It makes no call of its own unless an argument is a string, or there is no cycle counter. */
#include "thread.h"

#define FAST static inline __attribute__((always_inline))

/* Returns the thread, marked busy, if nothing has changed since its last event. */
FAST struct thread *enter(void)
{
	struct thread *thread = weft_tls.thread;

	if (UNLIKELY(!thread || weft_tls.busy))
		return NULL;
	weft_tls.busy = (uintptr_t)__builtin_dwarf_cfa();
	/* The fences keep the compiler from moving any of the event outside the mark. */
	atomic_signal_fence(memory_order_seq_cst);
	if (LIKELY(thread->pool == pool_current() &&
		   thread->generation ==
			   __atomic_load_n(__atomic_load_n(&weft_generation, __ATOMIC_RELAXED),
					   __ATOMIC_RELAXED)))
		return thread;
	weft_tls.busy = 0;
	return NULL;
}

FAST void leave(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	weft_tls.busy = 0;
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

FAST weft_span begin(weft_site *site, const weft_arg *args)
{
	struct encoder_record record = record_of(site, WIRE_BEGIN, 0, args);
	struct thread *thread = enter();

	if (LIKELY(thread)) {
		if (LIKELY(take_ticket(thread, site, &record.id) &&
			   thread->encoder.depth < WIRE_DEPTH_MAX &&
			   encoder_write(&thread->encoder, record, thread_now(thread)))) {
			weft_span span = thread_issue_token(thread);

			leave();
			return span;
		}
		leave();
	}
	return write_slowly(site, WIRE_BEGIN, 0, args);
}

weft_span weft_site_begin(weft_site *site)
{
	return begin(site, NULL);
}

weft_span weft_site_begin_with(weft_site *site, const weft_arg *args)
{
	return begin(site, args);
}

FAST void end(weft_span span, const weft_arg *args)
{
	struct encoder_record record = {
		.type = WIRE_END, .args = args, .own_keys = true, .events = 1
	};
	struct thread *thread = enter();

	if (LIKELY(thread)) {
		struct encoder *encoder = &thread->encoder;
		bool written = encoder->depth &&
			       encoder->frames[encoder->depth - 1].token == span &&
			       encoder_write(encoder, record, thread_now(thread));

		leave();
		if (LIKELY(written))
			return;
	}
	weft_thread_end(span, args);
}

void weft_site_end(weft_span span)
{
	end(span, NULL);
}

void weft_site_end_with(weft_span span, const weft_arg *args)
{
	end(span, args);
}

FAST void emit(weft_site *site, uint32_t type, uint64_t value, const weft_arg *args)
{
	struct encoder_record record = record_of(site, type, value, args);
	struct thread *thread = enter();

	if (LIKELY(thread)) {
		/* A whole span brings its own time, so it need not read the clock. */
		bool timed = args && args->type == WEFT_TYPE_AT;
		bool written = take_ticket(thread, site, &record.id) &&
			       encoder_write(&thread->encoder, record,
					     timed ? thread->encoder.base
						   : thread_now_for(thread, site, value));

		leave();
		if (LIKELY(written))
			return;
	}
	write_slowly(site, type, value, args);
}

static __attribute__((noinline)) void emit_with(weft_site *site, uint32_t type, uint64_t value,
						const weft_arg *args)
{
	emit(site, type | WIRE_HAS_VALUE, value, args);
}

void weft_site_emit(weft_site *site, uint64_t value, const weft_arg *args)
{
	if (args)
		emit_with(site, WIRE_EVENT, value, args);
	else
		emit(site, WIRE_EVENT | WIRE_HAS_VALUE, value, NULL);
}

void weft_site_emit_real(weft_site *site, double value, const weft_arg *args)
{
	uint64_t bits = weft_arg_real(NULL, value).as.bits;

	if (args)
		emit_with(site, WIRE_REAL, bits, args);
	else
		emit(site, WIRE_REAL | WIRE_HAS_VALUE, bits, NULL);
}
