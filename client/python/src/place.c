/* place.c - decides which row an event goes on, so that spans never cross.
 *
 * A thread's row is one stack, which suits only code that cannot be suspended. Each asyncio task
 * and each greenlet therefore has a row of its own, and so has a generator or other coroutine
 * while it is in a span that may stay open across a `yield` or `await`. */
#include "module.h"

#define GENERATORS (CO_GENERATOR | CO_ASYNC_GENERATOR)
#define SUSPENDABLE (GENERATORS | CO_COROUTINE)

/* What weft._support.block_at() says of the `with` block that a frame is entering. */
enum block {
	BLOCK_STAYS,
	BLOCK_YIELDS,
	BLOCK_UNKNOWN
};

#define BLOCKS 256

struct place_seen place_seen;

/* For each generator that has a row: its open spans, and the task in which the first began. */
struct claim {
	uint64_t open, task;
	unsigned forks; /* a child has none of its parent's open spans */
};

static PyObject *claims; /* a bytearray of each, by its task */

static struct {
	PyCodeObject *code;
	int offset;
	enum block block;
} blocks[BLOCKS];

/* Gives the library the names that `threading` and `multiprocessing` know. */
static void introduce(void)
{
	static unsigned process_introduced;
	unsigned introduced = module_forks + 1;
	struct values values;

	PyObject *names = module_ask("names", "()");
	if (!names)
		return;
	values_init(&values);
	if (PyTuple_GET_ITEM(names, 0) != Py_None)
		weft_thread_name(values_text(&values, PyTuple_GET_ITEM(names, 0)).as.text);
	if (PyTuple_GET_ITEM(names, 1) != Py_None && process_introduced != introduced)
		weft_process_name(values_text(&values, PyTuple_GET_ITEM(names, 1)).as.text);
	process_introduced = introduced;
	values_release(&values);
	Py_DECREF(names);
}

/* Every switch of task or greenlet changes the thread's context_ver. */
void place_look(PyThreadState *thread)
{
	static __thread struct place_seen own;
	static __thread unsigned introduced;

	if (introduced != module_forks + 1) {
		introduced = module_forks + 1;
		own.thread_id = 0;
		introduce();
	}
	if (own.thread_id != thread->id || own.context_version != thread->context_ver) {
		PyObject *task = module_ask("current_task", "()");

		own = (struct place_seen){ task ? thread->id : 0, thread->context_ver,
					   task ? PyLong_AsUnsignedLongLongMask(task) : 0 };
		Py_XDECREF(task);
	}
	place_seen = own;
}

static struct claim *find_claim(uint64_t task)
{
	PyObject *key = PyLong_FromUnsignedLongLong(task);
	PyObject *claim = key ? PyDict_GetItemWithError(claims, key) : NULL;

	PyErr_Clear();
	Py_XDECREF(key);

	struct claim *found = claim ? (struct claim *)PyByteArray_AS_STRING(claim) : NULL;
	return found && found->forks == module_forks ? found : NULL;
}

/* With NULL, removes it. Without memory, the generator's callees go on the thread's row. */
static void store_claim(uint64_t task, const struct claim *claim)
{
	PyObject *type, *error, *traceback;

	PyErr_Fetch(&type, &error, &traceback);

	PyObject *key = PyLong_FromUnsignedLongLong(task);
	PyObject *value =
		claim ? PyByteArray_FromStringAndSize((const char *)claim, sizeof(*claim)) : NULL;
	if (key && value)
		PyDict_SetItem(claims, key, value);
	else if (key)
		PyDict_DelItem(claims, key);
	Py_XDECREF(key);
	Py_XDECREF(value);
	PyErr_Restore(type, error, traceback);
}

void place_claim(uint64_t task)
{
	struct claim *claim = find_claim(task);

	if (claim)
		claim->open++;
	else
		store_claim(task, &(struct claim){ 1, place_seen.task, module_forks });
}

void place_unclaim(uint64_t task)
{
	PyObject *type, *error, *traceback;

	/* A span can be freed while an exception is on its way. */
	PyErr_Fetch(&type, &error, &traceback);

	struct claim *claim = find_claim(task);
	if (claim && !--claim->open)
		store_claim(task, NULL);
	PyErr_Restore(type, error, traceback);
}

void place_emit(weft_site *site, uint64_t task, struct values *values)
{
	static weft_track rows = WEFT_TRACK(NULL, "tasks");

	values->count -= values->count == VALUES_MAX;
	values_put(values, WEFT_ON(&rows));
	weft_site_emit(site, task, values_list(values));
}

void place_aim(uint64_t task)
{
	static weft_site site = { .category = "weft", .name = "", .kind = WEFT_KIND_TASK_AIM };
	struct values values;

	values_init(&values);
	if (weft_site_on(&site))
		place_emit(&site, task, &values);
}

/* The row of the innermost running generator that has one, or else of the task. */
static uint64_t enclosing(const PyThreadState *thread, uint64_t task)
{
	for (const _PyErr_StackItem *item = thread->exc_info;
	     PyDict_GET_SIZE(claims) && item->previous_item; item = item->previous_item) {
		const struct claim *claim = find_claim((uintptr_t)item);

		if (claim && claim->task == task)
			return (uintptr_t)item;
	}
	return task;
}

static enum block block_of(PyFrameObject *frame, PyCodeObject *code)
{
	int offset = PyFrame_GetLasti(frame);
	size_t at = (((uintptr_t)code >> 4) + (size_t)offset / 2) % BLOCKS;

	if (blocks[at].code == code && blocks[at].offset == offset)
		return blocks[at].block;

	PyObject *answer = module_ask("block_at", "(Oi)", code, offset);
	if (!answer)
		return BLOCK_UNKNOWN;

	enum block block = (enum block)PyLong_AsLong(answer);
	Py_DECREF(answer);
	blocks[at].offset = offset;
	blocks[at].block = block;
	Py_XSETREF(blocks[at].code, (PyCodeObject *)Py_NewRef(code));
	return block;
}

/* Borrowed: a running frame keeps both alive. */
static PyCodeObject *code_of(PyFrameObject *frame)
{
	PyCodeObject *code = PyFrame_GetCode(frame);

	Py_DECREF(code);
	return code;
}

static PyFrameObject *caller_of(PyFrameObject *frame)
{
	PyFrameObject *caller = PyFrame_GetBack(frame);

	if (!caller)
		PyErr_Clear();
	Py_XDECREF(caller);
	return caller;
}

static bool is_entering(PyFrameObject *frame)
{
	static const char *const names[] = { "__enter__", "__aenter__", "enter_context",
					     "enter_async_context" };
	PyObject *name = frame ? code_of(frame)->co_name : NULL;

	for (size_t i = 0; name && i < Py_ARRAY_LENGTH(names); i++)
		if (!PyUnicode_CompareWithASCIIString(name, names[i]))
			return true;
	return false;
}

/* The frame whose block the span really lasts for: one that is not just a context manager which
 * wraps it. `running` follows along. */
static PyFrameObject *owner_of(PyFrameObject *frame, const _PyErr_StackItem **running)
{
	while (frame) {
		int flags = code_of(frame)->co_flags;

		if (!is_entering(frame) && !(flags & GENERATORS && is_entering(caller_of(frame))))
			break;
		if (flags & SUSPENDABLE && (*running)->previous_item)
			*running = (*running)->previous_item;
		frame = caller_of(frame);
	}
	return frame;
}

struct place place_find(PyThreadState *thread, bool for_span)
{
	struct place around = { .task = enclosing(thread, place_seen.task) };
	const _PyErr_StackItem *running = thread->exc_info;
	PyFrameObject *caller = for_span ? PyEval_GetFrame() : NULL;
	PyFrameObject *frame = owner_of(caller, &running);

	if (!frame)
		return around;

	PyCodeObject *code = code_of(frame);
	struct place own = { (uintptr_t)running, true };
	if (code->co_flags & CO_COROUTINE)
		return around.task ? around : own;
	if (code->co_flags & GENERATORS && block_of(frame, code) != BLOCK_STAYS)
		return own;
	/* While calls are traced, a function's return ends whatever it left open on the thread. */
	if (calls_traced && !around.task &&
	    (frame != caller || block_of(frame, code) != BLOCK_STAYS))
		return (struct place){ .task = place_beside_calls(thread) };
	return around;
}

int place_setup(void)
{
	return (claims = PyDict_New()) ? 0 : -1;
}
