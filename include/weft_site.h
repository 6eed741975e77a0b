/* weft_site.h - what the macros of <weft.h> expand to. Programs include <weft.h>.
 * A binding for another language fills in a weft_site for each of its trace points, keeps it and
 * its strings alive, and calls the weft_site_*() functions. Released layouts never change. */
#ifndef WEFT_SITE_H
#define WEFT_SITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__clang__) || !defined(__x86_64__)
#define WEFT_API __attribute__((visibility("default"), nothrow))
#else
#define WEFT_API __attribute__((visibility("default"), nothrow, noplt))
#endif

/* With -finstrument-functions, the return from a helper would end the span that it had begun. */
#define WEFT_INLINE_ __attribute__((no_instrument_function, unused)) static inline

#ifdef __cplusplus
#define WEFT_NULL_ nullptr
#define WEFT_CAST_(type, value) static_cast<type>(value)
extern "C" {
#else
#define WEFT_NULL_ NULL
#define WEFT_CAST_(type, value) ((type)(value))
#endif

/* Stands for one begin, on one thread. 0 is a span that is not being recorded. */
typedef uint64_t weft_span;

/* A named row for events that do not belong to a thread. Its strings must last as long as it does,
 * and its fields must not change once it has been used. */
typedef struct weft_track {
	const char *device; /* groups rows, as a process does; NULL is this process */
	const char *name;
	const char *device_label;
	int32_t device_sort_index, sort_index; /* lower comes first; 0 leaves it to the viewer */
	uint64_t ticket;		       /* the library's; starts as 0 */
} weft_track;

enum weft_kind {
	WEFT_KIND_SPAN = 1,
	WEFT_KIND_INSTANT,
	WEFT_KIND_COUNTER,
	WEFT_KIND_COMPLETE, /* the value is its duration in ns */
	WEFT_KIND_ASYNC_BEGIN,
	WEFT_KIND_ASYNC_END,
	WEFT_KIND_FLOW_OUT,
	WEFT_KIND_FLOW_STEP,
	WEFT_KIND_FLOW_IN,
	WEFT_KIND_STEP,
	WEFT_KIND_HIT,
	WEFT_KIND_QUESTION,
	/* For coroutines. The value stands for a task, and a WEFT_TYPE_TRACK names the rows of all
	 * tasks. One task's spans nest, whatever runs on its thread in between. */
	WEFT_KIND_TASK_BEGIN,
	WEFT_KIND_TASK_END,
	WEFT_KIND_TASK_INSTANT,
	WEFT_KIND_TASK_AIM /* the thread's next flow or call lies in the task's open span, if any */
};

enum weft_type {
	WEFT_TYPE_LAST, /* ends a list of arguments */
	WEFT_TYPE_INT,
	WEFT_TYPE_UINT,
	WEFT_TYPE_REAL,
	WEFT_TYPE_BOOL,
	WEFT_TYPE_POINTER,
	WEFT_TYPE_TEXT,
	WEFT_TYPE_NAME,
	WEFT_TYPE_AT,
	WEFT_TYPE_TRACK,
	WEFT_TYPE_SCOPE, /* these two are read only the first time that a site is used */
	WEFT_TYPE_UNIT	 /* the unit is the key */
};

enum weft_scope {
	WEFT_SCOPE_OF_THREAD = 1,
	WEFT_SCOPE_OF_PROCESS,
	WEFT_SCOPE_OF_HOST
};

#define WEFT_UNTIL_NUL 0xffffffffu

typedef struct weft_arg {
	const char *key;
	uint32_t type;
	uint32_t len; /* of a text, or WEFT_UNTIL_NUL */
	union {
		uint64_t bits;
		double real;
		const char *text;
		weft_track *track;
	} as;
} weft_arg;

/* Without it, a site's keys are the same on every call, and are stored only once. */
#define WEFT_SITE_VARYING_KEYS 1u

typedef struct weft_site {
	uint32_t off_generation, on_generation; /* the library's; all three start as 0 */
	uint64_t ticket;
	const char *category; /* a first byte of 1 to 4 is its level, from debug to commercial */
	const char *name;
	const char *file;
	uint32_t line;
	uint16_t kind;
	uint16_t flags;
} weft_site;

#ifndef WEFT_DISABLE

/* Changes whenever what is being recorded does. */
extern __attribute__((visibility("default"))) const uint32_t *weft_generation;

WEFT_API bool weft_site_check(weft_site *site);

/* Call the functions below only when this says yes. While a site is off it costs one compare. */
WEFT_INLINE_ bool weft_site_on(weft_site *site)
{
	uint32_t now = __atomic_load_n(__atomic_load_n(&weft_generation, __ATOMIC_RELAXED),
				       __ATOMIC_RELAXED);

	if (now == __atomic_load_n(&site->off_generation, __ATOMIC_RELAXED))
		return false;
	return now == __atomic_load_n(&site->on_generation, __ATOMIC_RELAXED) ||
	       weft_site_check(site);
}

/* `args` ends with a WEFT_TYPE_LAST; weft_site_emit*() take NULL for none. */
WEFT_API weft_span weft_site_begin(weft_site *site);
WEFT_API weft_span weft_site_begin_with(weft_site *site, const weft_arg *args);
WEFT_API void weft_site_end(weft_span span);
WEFT_API void weft_site_end_with(weft_span span, const weft_arg *args);
WEFT_API void weft_site_emit(weft_site *site, uint64_t value, const weft_arg *args);
WEFT_API void weft_site_emit_real(weft_site *site, double value, const weft_arg *args);
WEFT_API void weft_site_hit(weft_site *site, uint64_t amount);
WEFT_API void weft_site_hit_named(const char *name, uint64_t amount);

#else

WEFT_INLINE_ bool weft_site_on(weft_site *site)
{
	(void)site;
	return false;
}

#endif

WEFT_INLINE_ weft_arg weft_arg_bits(const char *key, uint32_t type, uint64_t bits)
{
	weft_arg arg = { key, type, 0, { bits } };
	return arg;
}

WEFT_INLINE_ weft_arg weft_arg_as(uint32_t type, weft_arg arg)
{
	arg.type = arg.type == WEFT_TYPE_TEXT ? type : arg.type;
	return arg;
}

WEFT_INLINE_ weft_arg weft_arg_int(const char *key, int64_t value)
{
	return weft_arg_bits(key, WEFT_TYPE_INT, WEFT_CAST_(uint64_t, value));
}

WEFT_INLINE_ weft_arg weft_arg_uint(const char *key, uint64_t value)
{
	return weft_arg_bits(key, WEFT_TYPE_UINT, value);
}

WEFT_INLINE_ weft_arg weft_arg_bool(const char *key, bool value)
{
	return weft_arg_bits(key, WEFT_TYPE_BOOL, value);
}

WEFT_INLINE_ weft_arg weft_arg_real(const char *key, double value)
{
	weft_arg arg = weft_arg_bits(key, WEFT_TYPE_REAL, 0);
	arg.as.real = value;
	return arg;
}

/* Only the address is used, so it may point at memory that is not initialised. */
#if !defined(__clang__) && __GNUC__ >= 11
__attribute__((access(none, 2)))
#endif
WEFT_INLINE_ weft_arg
weft_arg_pointer(const char *key, const volatile void *value)
{
	uintptr_t address;
	__builtin_memcpy(&address, &value, sizeof(address));
	return weft_arg_bits(key, WEFT_TYPE_POINTER, address);
}

WEFT_INLINE_ weft_arg weft_arg_text(const char *key, const char *text)
{
	weft_arg arg = weft_arg_bits(key, WEFT_TYPE_TEXT, 0);
	arg.len = WEFT_UNTIL_NUL;
	arg.as.text = text;
	return arg;
}

WEFT_INLINE_ weft_arg weft_arg_sized(const char *key, const char *text, size_t len)
{
	weft_arg arg = weft_arg_text(key, text);
	arg.len = len < WEFT_UNTIL_NUL ? WEFT_CAST_(uint32_t, len) : WEFT_UNTIL_NUL - 1;
	return arg;
}

WEFT_INLINE_ weft_arg weft_arg_track(weft_track *track)
{
	weft_arg arg = weft_arg_bits("", WEFT_TYPE_TRACK, 0);
	arg.as.track = track;
	return arg;
}

#define WEFT_NOT_TEXT_ \
	"an id or a value cannot be text: pass its hash, or cast it to void * to mean its address"

#ifdef __cplusplus
}

/* clang-format off */
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, bool v) { return weft_arg_bool(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, int v) { return weft_arg_int(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, long v) { return weft_arg_int(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, long long v) { return weft_arg_int(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, unsigned v) { return weft_arg_uint(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, unsigned long v) { return weft_arg_uint(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, unsigned long long v) { return weft_arg_uint(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, double v) { return weft_arg_real(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, long double v) { return weft_arg_real(key, static_cast<double>(v)); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, const char *v) { return weft_arg_text(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, const volatile void *v) { return weft_arg_pointer(key, v); }
WEFT_INLINE_ weft_arg weft_arg_of(const char *key, decltype(nullptr)) { return weft_arg_pointer(key, nullptr); }
/* clang-format on */

extern "C++" {
#include <type_traits>

/* std::string, std::string_view and their like. */
template <typename Text>
WEFT_INLINE_ auto weft_arg_of(const char *key, const Text &text)
	-> decltype(weft_arg_sized(key, text.data(), text.size()))
{
	return weft_arg_sized(key, text.data(), text.size());
}

template <typename Enum>
WEFT_INLINE_ typename std::enable_if<std::is_enum<Enum>::value, weft_arg>::type
weft_arg_of(const char *key, Enum value)
{
	return weft_arg_int(key, static_cast<int64_t>(value));
}

template <typename Number> WEFT_INLINE_ weft_arg weft_number_of(const Number &value)
{
	static_assert(!std::is_convertible<const Number &, const char *>::value &&
			      (!std::is_class<Number>::value ||
			       std::is_convertible<const Number &, bool>::value),
		      WEFT_NOT_TEXT_);
	return weft_arg_of("", value);
}

/* A temporary, so the list and the strings that it points to last through the call. */
template <size_t N> struct weft_arg_list {
	weft_arg items[N];
	__attribute__((no_instrument_function)) const weft_arg *get() const
	{
		return N > 1 ? items : nullptr;
	}
};

template <typename... Args>
WEFT_INLINE_ weft_arg_list<sizeof...(Args)> weft_arg_list_of(const Args &...args)
{
	return weft_arg_list<sizeof...(Args)>{ { args... } };
}
}

#define WEFT_VALUE_(key, value) weft_arg_of(key, value)
#define WEFT_NUMBER_(value) weft_number_of(value)
#define WEFT_ARGS_(...) weft_arg_list_of(__VA_ARGS__).get()

#else

/* The conditional promotes a bit-field, which GCC otherwise gives a type of its own. */
/* clang-format off */
#define WEFT_VALUE_(key, value) \
	_Generic((value), \
		bool: weft_arg_bool, \
		char *: weft_arg_text, \
		const char *: weft_arg_text, \
		default: _Generic(1 ? (value) : 0, \
			int: weft_arg_int, \
			long: weft_arg_int, \
			long long: weft_arg_int, \
			unsigned: weft_arg_uint, \
			unsigned long: weft_arg_uint, \
			unsigned long long: weft_arg_uint, \
			float: weft_arg_real, \
			double: weft_arg_real, \
			long double: weft_arg_real, \
			default: weft_arg_pointer))(key, value)
#define WEFT_NUMBER_(value) \
	__extension__({ \
		_Static_assert(_Generic((value), char *: 0, const char *: 0, default: 1), WEFT_NOT_TEXT_); \
		WEFT_VALUE_("", value); \
	})
/* clang-format on */
#define WEFT_ARGS_(...)                                                \
	(sizeof((weft_arg[]){ __VA_ARGS__ }) > sizeof(weft_arg)        \
		 ? (const weft_arg *)(const weft_arg[]){ __VA_ARGS__ } \
		 : NULL)

#endif

#define WEFT_LAST_ weft_arg_bits(WEFT_NULL_, WEFT_TYPE_LAST, 0)
#define WEFT_PASTE2_(a, b) a##b
#define WEFT_PASTE_(a, b) WEFT_PASTE2_(a, b)

#ifndef WEFT_DISABLE

WEFT_INLINE_ weft_span weft_do_begin(weft_site *site, const weft_arg *args)
{
	return args ? weft_site_begin_with(site, args) : weft_site_begin(site);
}

WEFT_INLINE_ void weft_do_count(weft_site *site, weft_arg value, const weft_arg *args)
{
	if (value.type == WEFT_TYPE_REAL)
		weft_site_emit_real(site, value.as.real, args);
	else if (value.type == WEFT_TYPE_UINT && value.as.bits >> 63)
		weft_site_emit_real(site, WEFT_CAST_(double, value.as.bits), args);
	else
		weft_site_emit(site, value.as.bits, args);
}

/* The value of `call` if this trace point is on, else `otherwise`. */
#define WEFT_POINT_(kind, category, name, call, otherwise)                                      \
	__extension__({                                                                         \
		static weft_site weft_site_ = { 0,	  0,	0, "" category, name, __FILE__, \
						__LINE__, kind, 0 };                            \
		weft_site_on(&weft_site_) ? call : otherwise;                                   \
	})
#define WEFT_END_(span, ...)                                                       \
	__extension__({                                                            \
		weft_span weft_ending_ = (span);                                   \
		if (weft_ending_)                                                  \
			weft_site_end_with(weft_ending_, WEFT_ARGS_(__VA_ARGS__)); \
	})

#else

/* Never run, but compiled, so that variables which only trace points use still count as used. */
#define weft_do_begin(site, args) ((void)(args), WEFT_CAST_(weft_span, 0))
#define weft_do_count(site, value, args) ((void)(value), (void)(args))
#define weft_site_emit(site, value, args) ((void)(value), (void)(args))
#define weft_site_hit(site, amount) ((void)0)
#define weft_site_hit_named(name, amount) ((void)(name), (void)(amount))
#define WEFT_POINT_(kind, category, name, call, otherwise) \
	__extension__({ weft_site_on(WEFT_NULL_) && sizeof("" category) ? call : otherwise; })
#define WEFT_END_(span, ...) \
	((void)(span), WEFT_POINT_(0, "", "", (void)WEFT_ARGS_(__VA_ARGS__), (void)0))

#endif

#define WEFT_SCOPED_(begin)                                   \
	const weft_span WEFT_PASTE_(weft_scope_, __COUNTER__) \
		__attribute__((cleanup(weft_scope_end), unused)) = begin
#define WEFT_SPAN_(category, name, ...)             \
	WEFT_POINT_(WEFT_KIND_SPAN, category, name, \
		    weft_do_begin(&weft_site_, WEFT_ARGS_(__VA_ARGS__)), WEFT_CAST_(weft_span, 0))
#define WEFT_BEGIN_(category, name, ...) WEFT_SPAN_(category, "" name, __VA_ARGS__)
#define WEFT_FUNCTION_(category, ...) WEFT_SPAN_(category, __func__, __VA_ARGS__)
#define WEFT_DYNAMIC_(category, text, ...) WEFT_SPAN_(category, "", WEFT_NAME(text), __VA_ARGS__)
#define WEFT_WITH_ID_(kind, category, name, id, ...)                                            \
	WEFT_POINT_(                                                                            \
		kind, category, "" name,                                                        \
		weft_site_emit(&weft_site_, WEFT_NUMBER_(id).as.bits, WEFT_ARGS_(__VA_ARGS__)), \
		(void)0)
#define WEFT_INSTANT_(category, name, ...) \
	WEFT_WITH_ID_(WEFT_KIND_INSTANT, category, name, 0, __VA_ARGS__)
#define WEFT_FLOW_(kind, category, id, ...) WEFT_WITH_ID_(kind, category, "", id, __VA_ARGS__)
#define WEFT_COMPLETE_(category, name, start_ns, duration_ns, ...)                          \
	WEFT_WITH_ID_(WEFT_KIND_COMPLETE, category, name, WEFT_CAST_(int64_t, duration_ns), \
		      WEFT_AT(start_ns), __VA_ARGS__)
#define WEFT_COUNTER_(category, name, value, ...)                                             \
	WEFT_POINT_(WEFT_KIND_COUNTER, category, "" name,                                     \
		    weft_do_count(&weft_site_, WEFT_NUMBER_(value), WEFT_ARGS_(__VA_ARGS__)), \
		    (void)0)
#define WEFT_HIT_(name) \
	WEFT_POINT_(WEFT_KIND_HIT, "weft", name, weft_site_hit(&weft_site_, 1), (void)0)
#define WEFT_HIT_DYNAMIC_(text, amount) \
	WEFT_POINT_(WEFT_KIND_QUESTION, "weft", "", weft_site_hit_named(text, amount), (void)0)
#define WEFT_ENABLED_(category) WEFT_POINT_(WEFT_KIND_QUESTION, category, "", true, false)

#endif
