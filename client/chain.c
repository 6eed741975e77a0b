/* chain.c - request chains: each thread's current one, and their two forms in transit. */
#include <endian.h>
#include <sched.h>

#include "thread.h"

#define CHAIN_BITS 60
#define SPAN_BITS 26
#define FLAG_BITS 12
#define LOW(value, bits) ((value) & ((UINT64_C(1) << (bits)) - 1))
/* A chain's first span is 0, which a traceparent may not hold. */
#define ROOT_IN_TRACEPARENT UINT64_MAX

static const weft_chain none;

static bool is_some(weft_chain chain)
{
	return chain.high || chain.low;
}

/* No two threads run on one CPU in one nanosecond, and addresses differ between processes. */
static uint64_t new_id(unsigned bits)
{
	uint64_t place = (uintptr_t)&weft_tls ^ (uint64_t)sched_getcpu() << 48;
	uint64_t id =
		sys_mix(sys_mix((uint64_t)wire_clock_ns(CLOCK_REALTIME)) ^ place) + ++weft_tls.ids;

	id = LOW(sys_mix(id), bits);

	return id ? id : 1;
}

/* The two ends of a call's arrow. Its id is made of what both forms in transit keep. */
static void mark_call(weft_site *site, weft_chain call)
{
	if (call.span && weft_site_on(site))
		weft_site_emit(site, wire_call_id(call.low, call.span), NULL);
}

weft_chain weft_chain_get(void)
{
	return weft_tls.thread ? weft_tls.thread->chain : none;
}

void weft_chain_restore(weft_chain saved)
{
	struct thread *thread = weft_thread_get();

	if (thread) {
		thread->chain = saved;
		thread->chain_changed = true;
		thread->generation = 0; /* so that its next event records the change */
	}
}

weft_chain weft_chain_begin(void)
{
	if (is_some(weft_chain_get()))
		return none;
	weft_chain_restore((weft_chain){ .low = new_id(CHAIN_BITS) });
	return weft_chain_get();
}

void weft_chain_end(weft_chain chain)
{
	weft_chain current = weft_chain_get();

	if (is_some(chain) && chain.high == current.high && chain.low == current.low)
		weft_chain_restore(none);
}

static weft_chain new_child(bool in_task)
{
	static weft_site site = { .category = WIRE_OWN_CATEGORY,
				  .name = "call",
				  .kind = WIRE_KIND_CHAIN_OUT };
	weft_chain child = weft_chain_get();

	if (!is_some(child))
		return none;
	child.parent = child.span;
	child.span = new_id(SPAN_BITS);
	if (in_task || weft_tls.thread->encoder.depth)
		mark_call(&site, child);
	return child;
}

weft_chain weft_chain_child(void)
{
	return new_child(false);
}

weft_chain weft_site_chain_child(void)
{
	return new_child(true);
}

weft_chain weft_chain_enter(weft_chain chain)
{
	static weft_site site = { .category = WIRE_OWN_CATEGORY,
				  .name = "call",
				  .kind = WIRE_KIND_CHAIN_IN };
	weft_chain saved = weft_chain_get();

	if (is_some(chain)) {
		weft_chain_restore(chain);
		mark_call(&site, chain);
	}
	return saved;
}

/* From the low bit: valid (1), version (3), chain (60); then flags (12), span (26), parent (26). */
void weft_chain_to_bytes(weft_chain chain, unsigned char bytes[WEFT_CHAIN_BYTES])
{
	uint64_t words[2] = {
		htobe64(chain.low << 4 | is_some(chain)),
		htobe64(LOW(chain.flags, FLAG_BITS) | LOW(chain.span, SPAN_BITS) << FLAG_BITS |
			chain.parent << (FLAG_BITS + SPAN_BITS)),
	};

	memcpy(bytes, words, sizeof(words));
}

weft_chain weft_chain_from_bytes(const unsigned char bytes[WEFT_CHAIN_BYTES])
{
	uint64_t words[2];

	memcpy(words, bytes, sizeof(words));

	uint64_t first = be64toh(words[0]), second = be64toh(words[1]);
	if (!(first & 1) || !(first >> 4))
		return none;
	return (weft_chain){ .low = first >> 4,
			     .span = LOW(second >> FLAG_BITS, SPAN_BITS),
			     .parent = second >> (FLAG_BITS + SPAN_BITS),
			     .flags = (uint32_t)LOW(second, FLAG_BITS) };
}

static void put_hex(char *text, uint64_t value)
{
	for (int i = 15; i >= 0; i--, value >>= 4)
		text[i] = "0123456789abcdef"[value & 15];
}

void weft_chain_to_traceparent(weft_chain chain, char text[WEFT_TRACEPARENT_SIZE])
{
	text[0] = '\0';
	if (!is_some(chain))
		return;
	memcpy(text, "00-hhhhhhhhhhhhhhhhllllllllllllllll-ssssssssssssssss-01",
	       WEFT_TRACEPARENT_SIZE);
	put_hex(text + 3, chain.high);
	put_hex(text + 19, chain.low);
	put_hex(text + 36, chain.span ? chain.span : ROOT_IN_TRACEPARENT);
}

/* Takes `digits` hex digits off *text, and then `separator` unless that is NUL. */
static bool take_hex(const char **text, int digits, char separator, uint64_t *value)
{
	for (*value = 0; digits; digits--, ++*text) {
		int c = (unsigned char)**text, letter = c | 0x20;

		if (c >= '0' && c <= '9')
			*value = *value << 4 | (unsigned)(c - '0');
		else if (letter >= 'a' && letter <= 'f')
			*value = *value << 4 | (unsigned)(letter - 'a' + 10);
		else
			return false;
	}
	return !separator || *(*text)++ == separator;
}

weft_chain weft_chain_from_traceparent(const char *text)
{
	weft_chain chain = none;
	uint64_t version, flags;

	if (!text)
		return none;
	text += strspn(text, " \t");
	if (!take_hex(&text, 2, '-', &version) || !take_hex(&text, 16, 0, &chain.high) ||
	    !take_hex(&text, 16, '-', &chain.low) || !take_hex(&text, 16, '-', &chain.span) ||
	    !take_hex(&text, 2, 0, &flags))
		return none;

	/* Later versions may append fields. */
	bool ends = !text[strspn(text, " \t\r\n")] || (version && *text == '-');
	if (!ends || version == 0xff || !chain.span || !is_some(chain))
		return none;
	chain.span = chain.span == ROOT_IN_TRACEPARENT ? 0 : chain.span;
	return chain;
}
