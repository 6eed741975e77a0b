/* module.h - what the parts of weft._weft share. All of it needs the GIL. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stddef.h>
#include <weft.h>

#pragma GCC visibility push(hidden)

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define FAST_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)

#if PY_VERSION_HEX < 0x030d0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

/* module.c */

/* Counts the fork()s that led to this process. */
extern unsigned module_forks;

/* Calls a function of weft._support, untraced. Returns NULL, with no exception set, if it fails. */
PyObject *module_ask(const char *function, const char *format, ...);

/* A function with none of a built-in's checks around its call, such as of recursion. */
PyObject *module_callable(vectorcallfunc call);

/* values.c */

#define VALUES_MAX 64

/* An event's arguments, and the objects that own their strings. */
struct values {
	int count, owned_count;
	weft_arg args[VALUES_MAX + 1];
	PyObject *owned[2 * VALUES_MAX];
};

static inline void values_init(struct values *values)
{
	values->count = values->owned_count = 0;
}

/* NULL if there are none. */
static inline const weft_arg *values_list(struct values *values)
{
	values->args[values->count].type = WEFT_TYPE_LAST;
	return values->count ? values->args : NULL;
}

/* None of these fails, whatever the object. All but the first may run Python code. */
void values_put(struct values *values, weft_arg arg);
void values_add(struct values *values, PyObject *key, PyObject *value);
void values_add_name(struct values *values, PyObject *name);
weft_arg values_text(struct values *values, PyObject *object);
weft_arg values_convert(struct values *values, PyObject *object);
uint64_t values_id(PyObject *object);
void values_release(struct values *values);

/* category.c */

#define KINDS (WEFT_KIND_TASK_AIM + 1)
#define RECENT_POINTS 128

/* The trace points of one name. */
struct point {
	PyObject_HEAD PyObject *name;
	weft_site sites[KINDS];
};

struct category {
	PyObject_HEAD weft_site question;
	PyObject *name;
	PyObject *coded; /* bytes: the level, then the name */
	PyObject *points;
	struct point *nameless;		     /* for events that bring their name along */
	struct point *recent[RECENT_POINTS]; /* borrowed from `points`, by their name's address */
};

enum option {
	OPTION_CATEGORY,
	OPTION_LEVEL,
	OPTION_AT,
	OPTION_TRACK,
	OPTION_SCOPE,
	OPTION_UNIT,
	OPTIONS
};

/* A call's keywords, borrowed. `keys` may be NULL, and still holds those of the options. */
struct keywords {
	PyObject *keys;
	PyObject *const *values;
	PyObject *options[OPTIONS];
};

extern PyTypeObject category_type;

int category_setup(void);
/* Both return a new reference, or raise. `allowed` has a bit for each option past the level. */
struct category *category_named(const char *name);
struct category *category_parse(struct category *self, struct keywords *keywords, unsigned allowed);
void category_add_keywords(struct values *values, PyObject *keys, PyObject *const *items);
struct point *category_find_point(struct category *category, PyObject *name);

static inline struct point **category_recent(struct category *category, PyObject *name)
{
	return &category->recent[((uintptr_t)name >> 4) % RECENT_POINTS];
}

/* Lasts as long as the category. If it is the nameless one, the event must bring the name. */
static inline struct point *category_point(struct category *category, PyObject *name)
{
	struct point *point = *category_recent(category, name);

	return LIKELY(point && point->name == name) ? point : category_find_point(category, name);
}

/* events.c, track.c */

extern PyMethodDef events_methods[], events_functions[];
extern PyTypeObject track_type;

int events_setup(void);
/* Raises if it is no Track. */
weft_track *track_of(PyObject *object);

/* idle.c */

extern PyObject *idle_span;

int idle_setup(void);

/* span.c */

extern PyTypeObject span_type;

int span_setup(PyObject *support);
PyObject *span_create(struct category *self, PyObject *const *args, Py_ssize_t count,
		      PyObject *keys);

/* place.c */

/* Where an event goes. */
struct place {
	uint64_t task; /* 0 is the thread's own row */
	bool claims;   /* the task is a generator's or coroutine's own: see place_claim() */
};

/* What was true of the running thread when its context last changed. */
extern struct place_seen {
	uint64_t thread_id, context_version;
	uint64_t task; /* its asyncio task, or else its greenlet, or 0 */
} place_seen;

int place_setup(void);
void place_look(PyThreadState *thread);
struct place place_find(PyThreadState *thread, bool for_span);
/* Between these two, the code that a generator calls puts its events on the generator's row. */
void place_claim(uint64_t task);
void place_unclaim(uint64_t task);
/* Emits one of the task kinds. */
void place_emit(weft_site *site, uint64_t task, struct values *values);
/* The next flow, or call of a chain, lies in the task's open span. */
void place_aim(uint64_t task);

/* The row for a thread's spans that do not nest with its traced calls. */
static inline uint64_t place_beside_calls(const PyThreadState *thread)
{
	return (uintptr_t)thread;
}

static inline void place_refresh(PyThreadState *thread)
{
	if (UNLIKELY(thread->id != place_seen.thread_id ||
		     thread->context_ver != place_seen.context_version))
		place_look(thread);
}

/* calls.c */

extern PyMethodDef calls_functions[];
extern bool calls_traced;

int calls_setup(void);

/* If so, an event goes on the row of place_seen.task. */
static inline bool place_is_plain(PyThreadState *thread)
{
	place_refresh(thread);
	/* Each running generator or coroutine adds an item to this list. */
	return !thread->exc_info->previous_item && !calls_traced;
}

static inline struct place place_here(bool for_span)
{
	PyThreadState *thread = PyThreadState_GetUnchecked();

	return place_is_plain(thread) ? (struct place){ .task = place_seen.task }
				      : place_find(thread, for_span);
}

/* chain.c */

/* The thread's own chain, while it is in that of the running context instead. */
struct loan {
	bool made;
	weft_chain saved;
};

extern PyMethodDef chain_functions[];
extern bool chain_used;

int chain_setup(void);
/* Is the running context in a chain that the thread does not have? */
bool chain_is_foreign(void);
void chain_borrow(struct loan *loan);
/* Ends the arrow of the context's chain at the span that has just begun, if none has taken it. */
void chain_arrive(uint64_t task);

static inline void chain_lend(struct loan *loan)
{
	loan->made = false;
	if (UNLIKELY(chain_used))
		chain_borrow(loan);
}

static inline void chain_return(const struct loan *loan)
{
	if (UNLIKELY(loan->made))
		weft_chain_restore(loan->saved);
}

#pragma GCC visibility pop
