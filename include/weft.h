/* weft.h - trace points for C11 and C++11, with GCC or Clang. See weft(3).
 *
 * There is nothing to initialise, flush or shut down. Every call is safe on any thread, in a
 * signal handler and after fork(), and none changes errno. Categories, names and keys are string
 * literals. Arguments are not evaluated while their category is off, and -DWEFT_DISABLE compiles
 * everything out. */
#ifndef WEFT_H
#define WEFT_H

#include "weft_site.h"

/* Spans. Each form takes any number of arguments and options after those shown. */

/* WEFT_SCOPE(category, name): a span until the end of the block. */
#define WEFT_SCOPE(...) WEFT_SCOPED_(WEFT_BEGIN(__VA_ARGS__))
/* WEFT_FUNCTION(category): the same, named after the function. */
#define WEFT_FUNCTION(...) WEFT_SCOPED_(WEFT_FUNCTION_(__VA_ARGS__, WEFT_LAST_))
/* WEFT_SCOPE_DYNAMIC(category, text): the same, with a name that is copied. */
#define WEFT_SCOPE_DYNAMIC(...) WEFT_SCOPED_(WEFT_DYNAMIC_(__VA_ARGS__, WEFT_LAST_))
/* weft_span span = WEFT_BEGIN(category, name); then, on the same thread, weft_end(span), or
 * WEFT_END(span, arguments). Either also ends what is still open inside the span. */
#define WEFT_BEGIN(...) WEFT_BEGIN_(__VA_ARGS__, WEFT_LAST_)
#define WEFT_END(...) WEFT_END_(__VA_ARGS__, WEFT_LAST_)
/* WEFT_COMPLETE(category, name, start_ns, duration_ns): a span reported after the fact. */
#define WEFT_COMPLETE(...) WEFT_COMPLETE_(__VA_ARGS__, WEFT_LAST_)
/* WEFT_ASYNC_BEGIN(category, name, id): may overlap others, and end on any thread. */
#define WEFT_ASYNC_BEGIN(...) WEFT_WITH_ID_(WEFT_KIND_ASYNC_BEGIN, __VA_ARGS__, WEFT_LAST_)
#define WEFT_ASYNC_END(...) WEFT_WITH_ID_(WEFT_KIND_ASYNC_END, __VA_ARGS__, WEFT_LAST_)

/* Points in time. */

/* WEFT_INSTANT(category, name) */
#define WEFT_INSTANT(...) WEFT_INSTANT_(__VA_ARGS__, WEFT_LAST_)
/* WEFT_COUNTER(category, name, integer or floating value) */
#define WEFT_COUNTER(...) WEFT_COUNTER_(__VA_ARGS__, WEFT_LAST_)
/* WEFT_FLOW_OUT(category, id): arrows lead from the open span to every span, in any process, that
 * then calls WEFT_FLOW_IN with the same category and id. A step is an IN and an OUT at once. */
#define WEFT_FLOW_OUT(...) WEFT_FLOW_(WEFT_KIND_FLOW_OUT, __VA_ARGS__, WEFT_LAST_)
#define WEFT_FLOW_STEP(...) WEFT_FLOW_(WEFT_KIND_FLOW_STEP, __VA_ARGS__, WEFT_LAST_)
#define WEFT_FLOW_IN(...) WEFT_FLOW_(WEFT_KIND_FLOW_IN, __VA_ARGS__, WEFT_LAST_)
/* WEFT_STEP(name, n): iteration n of a loop starts, and the one before it ends. */
#define WEFT_STEP(...) WEFT_WITH_ID_(WEFT_KIND_STEP, "weft", __VA_ARGS__, WEFT_LAST_)

/* Hotness counters: they add up, and write no event. */

#define WEFT_HIT(name) WEFT_HIT_("" name)
#define WEFT_HIT_DYNAMIC(text, amount) WEFT_HIT_DYNAMIC_(text, amount)

/* A category is at level info unless one of these wraps it: WEFT_SCOPE(WEFT_DEBUG("db"), "row"). */

#define WEFT_DEBUG(category) "\001" category
#define WEFT_CRITICAL(category) "\003" category
#define WEFT_COMMERCIAL(category) "\004" category

/* Is this category being recorded? */
#define WEFT_ENABLED(category) WEFT_ENABLED_(category)

/* Arguments and options. */

/* An integer, floating, bool, string or pointer value. Strings are copied. */
#define WEFT_ARG(key, value) WEFT_VALUE_("" key, value)
/* A string of `len` bytes, which needs no NUL. */
#define WEFT_ARG_TEXT(key, text, len) weft_arg_sized("" key, text, len)
/* Replaces the event's name with a copy of this string. */
#define WEFT_NAME(text) weft_arg_as(WEFT_TYPE_NAME, WEFT_VALUE_("", text))
/* When it happened, as weft_now() tells time. For all but a thread's own begins and ends. */
#define WEFT_AT(time_ns) weft_arg_bits("", WEFT_TYPE_AT, WEFT_CAST_(uint64_t, time_ns))
/* Puts the event on a weft_track. */
#define WEFT_ON(track) weft_arg_track(track)
/* What an instant (by default, its thread) or a counter (its process) belongs to. */
#define WEFT_ON_THREAD weft_arg_bits("", WEFT_TYPE_SCOPE, WEFT_SCOPE_OF_THREAD)
#define WEFT_ON_PROCESS weft_arg_bits("", WEFT_TYPE_SCOPE, WEFT_SCOPE_OF_PROCESS)
#define WEFT_ON_HOST weft_arg_bits("", WEFT_TYPE_SCOPE, WEFT_SCOPE_OF_HOST)
/* A counter's unit. */
#define WEFT_UNIT(unit) weft_arg_bits("" unit, WEFT_TYPE_UNIT, 0)

/* weft_track stream = WEFT_TRACK("GPU 0", "stream 7"); the device may be NULL. */
#define WEFT_TRACK(device, name)                  \
	{                                         \
		device, name, WEFT_NULL_, 0, 0, 0 \
	}

/* A key and value that describe the whole run, such as WEFT_METADATA("rank", 3). */
#define WEFT_METADATA(key, value) weft_metadata(WEFT_ARG(key, value))

/* A request's identity, which the spans that begin inside it carry. All zeros is "none". */
typedef struct weft_chain {
	uint64_t high, low; /* HiTrace's chain id is `low`; W3C's trace id is both */
	uint64_t span, parent;
	uint32_t flags; /* HiTrace's twelve, and the one below; carried, not acted on */
} weft_chain;

/* It came in a traceparent that was not sampled, and goes on as one. */
#define WEFT_CHAIN_UNSAMPLED 0x80000000u

#define WEFT_CHAIN_BYTES 16
#define WEFT_TRACEPARENT_SIZE 56 /* with its NUL */

#ifdef __cplusplus
extern "C" {
#endif

#ifndef WEFT_DISABLE

WEFT_INLINE_ void weft_end(weft_span span)
{
	if (span)
		weft_site_end(span);
}

/* Both copy up to 63 bytes, and may be called while nothing is recording. */
WEFT_API void weft_thread_name(const char *name);
WEFT_API void weft_process_name(const char *name);

/* Asks the daemon for a dump, and returns at once. */
WEFT_API void weft_trigger(const char *reason);

WEFT_API void weft_metadata(weft_arg value);
/* Keeps a copy of up to 1 MiB with this run's hotness counters. */
WEFT_API void weft_feature(const char *name, const void *bytes, size_t size);

/* CLOCK_MONOTONIC, in ns. */
WEFT_API int64_t weft_now(void);

/* Starts a chain on this thread. Returns none, and changes nothing, if it is in one already. */
WEFT_API weft_chain weft_chain_begin(void);
/* Leaves the thread's chain, if it is this one. */
WEFT_API void weft_chain_end(weft_chain chain);
WEFT_API weft_chain weft_chain_get(void);
/* The identity to hand to a callee. An arrow leads from the open span to where it is entered. */
WEFT_API weft_chain weft_chain_child(void);
/* The same, for a binding that has just emitted a WEFT_KIND_TASK_AIM. */
WEFT_API weft_chain weft_site_chain_child(void);
/* Joins a chain, unless it is none. Returns what to give weft_chain_restore() afterwards. */
WEFT_API weft_chain weft_chain_enter(weft_chain chain);
WEFT_API void weft_chain_restore(weft_chain saved);
/* HiTrace's form keeps 60 bits of the chain's id and 26 of each span's: all, of weft's own. */
WEFT_API void weft_chain_to_bytes(weft_chain chain, unsigned char bytes[WEFT_CHAIN_BYTES]);
WEFT_API weft_chain weft_chain_from_bytes(const unsigned char bytes[WEFT_CHAIN_BYTES]);
/* W3C's form has no parent. None is an empty string, and malformed text is none. */
WEFT_API void weft_chain_to_traceparent(weft_chain chain, char text[WEFT_TRACEPARENT_SIZE]);
WEFT_API weft_chain weft_chain_from_traceparent(const char *text);

#else

/* clang-format off */
WEFT_INLINE_ weft_chain weft_chain_get(void) { weft_chain none = { 0, 0, 0, 0, 0 }; return none; }
WEFT_INLINE_ void weft_end(weft_span span) { (void)span; }
WEFT_INLINE_ void weft_thread_name(const char *name) { (void)name; }
WEFT_INLINE_ void weft_process_name(const char *name) { (void)name; }
WEFT_INLINE_ void weft_trigger(const char *reason) { (void)reason; }
WEFT_INLINE_ void weft_metadata(weft_arg value) { (void)value; }
WEFT_INLINE_ void weft_feature(const char *name, const void *bytes, size_t size) { (void)name, (void)bytes, (void)size; }
WEFT_INLINE_ int64_t weft_now(void) { return 0; }
WEFT_INLINE_ weft_chain weft_chain_begin(void) { return weft_chain_get(); }
WEFT_INLINE_ void weft_chain_end(weft_chain chain) { (void)chain; }
WEFT_INLINE_ weft_chain weft_chain_child(void) { return weft_chain_get(); }
WEFT_INLINE_ weft_chain weft_chain_enter(weft_chain chain) { (void)chain; return weft_chain_get(); }
WEFT_INLINE_ void weft_chain_restore(weft_chain saved) { (void)saved; }
WEFT_INLINE_ void weft_chain_to_bytes(weft_chain chain, unsigned char bytes[WEFT_CHAIN_BYTES]) { (void)chain; __builtin_memset(bytes, 0, WEFT_CHAIN_BYTES); }
WEFT_INLINE_ weft_chain weft_chain_from_bytes(const unsigned char bytes[WEFT_CHAIN_BYTES]) { (void)bytes; return weft_chain_get(); }
WEFT_INLINE_ void weft_chain_to_traceparent(weft_chain chain, char text[WEFT_TRACEPARENT_SIZE]) { (void)chain; text[0] = '\0'; }
WEFT_INLINE_ weft_chain weft_chain_from_traceparent(const char *text) { (void)text; return weft_chain_get(); }
/* clang-format on */

#endif

WEFT_INLINE_ void weft_scope_end(const weft_span *span)
{
	weft_end(*span);
}

#ifdef __cplusplus
}
#endif

#endif
