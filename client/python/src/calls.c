/* calls.c - a span for every call: through sys.monitoring, or before 3.12 as the profile function.
 * A generator or coroutine is called each time that it resumes, so these always nest. */
#include "frame.h"

#if PY_VERSION_HEX < 0x030c0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

/* Past this many, a function's name travels with each call, and leaves the library's table alone.
 */
#define SITES_MAX 50000
#define BUILTINS 4096
#define RECENT 1024
#define FAST static inline __attribute__((always_inline))

struct function {
	weft_site site;	      /* with no name if it is one of weft's own */
	const void *identity; /* its code, or its PyMethodDef */
	const char *short_name;
	bool is_inline;
	bool starts_work; /* by now, its thread and process have their names */
	bool is_plain;	  /* neither of those, and it has a name */
	char strings[];
};

struct call {
	const void *frame, *builtin;
	weft_span span;
};

struct stack {
	PyObject_HEAD struct call *calls;
	size_t depth, room;
};

bool calls_traced;

static weft_site python_calls = { .category = "python.call", .name = "", .kind = WEFT_KIND_SPAN };
static weft_site builtin_calls = { .category = "python.builtin",
				   .name = "",
				   .kind = WEFT_KIND_SPAN };
static struct function *builtins[BUILTINS];
static struct function *recent[RECENT]; /* quicker to search than a code object's extras */
static Py_ssize_t extra_index;
static size_t site_count;

static size_t slot_of(const void *identity, size_t slots)
{
	return ((uintptr_t)identity * UINT64_C(0x9e3779b97f4a7c15) >> 40) % slots;
}

static void function_free(void *memory)
{
	struct function *function = memory;

	if (function && recent[slot_of(function->identity, RECENT)] == function)
		recent[slot_of(function->identity, RECENT)] = NULL;
	free(function);
}

/* Takes `description`, from weft._support: a name or None, a file and a line. */
static struct function *function_new(const weft_site *kind, const void *identity,
				     const char *short_name, PyObject *description)
{
	const char *name, *file;
	struct function *function = NULL;
	int line;

	if (description && PyArg_ParseTuple(description, "yyi", &name, &file, &line))
		function = malloc(sizeof(*function) + strlen(name) + strlen(file) +
				  strlen(short_name) + 3);
	if (function) {
		char *file_at = stpcpy(function->strings, name) + 1;
		char *short_at = stpcpy(file_at, file) + 1;

		stpcpy(short_at, short_name);
		function->site = (weft_site){ .category = kind->category,
					      .name = *name ? function->strings : NULL,
					      .file = file_at,
					      .line = (uint32_t)line,
					      .kind = WEFT_KIND_SPAN };
		function->identity = identity;
		function->short_name = short_at;
		function->is_inline = ++site_count > SITES_MAX;
		function->starts_work = false;
		function->is_plain = *name && !function->is_inline;
	}
	PyErr_Clear();
	Py_XDECREF(description);
	return function;
}

static struct function *function_of(PyCodeObject *code)
{
	void *extra = NULL;

	PyUnstable_Code_GetExtra((PyObject *)code, extra_index, &extra);
	return extra;
}

static COLD struct function *find_python(PyCodeObject *code)
{
	if (!function_of(code)) {
		struct function *made = function_new(&python_calls, code, "",
						     module_ask("describe_code", "(O)", code));

		/* Meanwhile another thread may have made one, and be using it. */
		if (!made || function_of(code) ||
		    PyUnstable_Code_SetExtra((PyObject *)code, extra_index, made) < 0) {
			PyErr_Clear();
			free(made);
		} else {
			made->starts_work = !PyUnicode_CompareWithASCIIString(code->co_name, "run");
			made->is_plain &= !made->starts_work;
		}
	}
	return recent[slot_of(code, RECENT)] = function_of(code);
}

FAST struct function *python_function(PyCodeObject *code)
{
	struct function *function = recent[slot_of(code, RECENT)];

	return LIKELY(function && function->identity == code) ? function : find_python(code);
}

/* NULL for anything but a C function, bound or not. */
FAST const PyMethodDef *definition_of(PyObject *callable)
{
	if (PyFunction_Check(callable))
		return NULL;
	if (Py_IS_TYPE(callable, &PyMethodDescr_Type))
		return ((PyMethodDescrObject *)callable)->d_method;
	return PyCFunction_Check(callable) ? ((PyCFunctionObject *)callable)->m_ml : NULL;
}

/* The names are compared because some extensions free a definition and reuse its memory. */
static struct function *builtin_function(PyObject *callable)
{
	const PyMethodDef *definition = definition_of(callable);

	if (!definition)
		return NULL;

	struct function **slot = &builtins[slot_of(definition, BUILTINS)];

	if (UNLIKELY(!*slot || (*slot)->identity != definition ||
		     strcmp((*slot)->short_name, definition->ml_name) != 0)) {
		struct function *made =
			function_new(&builtin_calls, definition, definition->ml_name,
				     module_ask("describe_builtin", "(O)", callable));

		/* The library stores a name once, however often it is displaced here. */
		site_count -= *slot && made;
		free(*slot);
		*slot = made;
	}
	return *slot;
}

static COLD bool grow(struct stack *stack)
{
	size_t room = 2 * stack->room + 64;
	struct call *calls = realloc(stack->calls, room * sizeof(*calls));

	if (calls) {
		stack->calls = calls;
		stack->room = room;
	}
	return calls;
}

static __attribute__((noinline)) weft_span begin_in_full(weft_site *kind, struct function *function)
{
	weft_arg name[] = { WEFT_NAME(function->site.name), WEFT_LAST_ };
	struct loan loan;

	if (function->starts_work)
		place_refresh(PyThreadState_Get());
	if (!function->site.name)
		return 0;
	chain_lend(&loan);

	weft_span span = function->is_inline ? weft_site_begin_with(kind, name)
					     : weft_site_begin(&function->site);
	chain_return(&loan);
	return span;
}

FAST void push(struct stack *stack, weft_site *kind, struct function *function, const void *frame,
	       const void *builtin)
{
	if (UNLIKELY(stack->depth == stack->room) && !grow(stack))
		return;

	struct call *call = &stack->calls[stack->depth++];
	*call = (struct call){ frame, builtin, 0 };
	if (LIKELY(function && function->is_plain && !chain_used))
		call->span = weft_site_begin(&function->site);
	else if (function)
		call->span = begin_in_full(kind, function);
}

/* A return that is not the innermost call's: its frame began before tracing did, or greenlets have
 * switched, which leaves the calls in between behind. */
static COLD void unwind(struct stack *stack, const void *frame, const void *builtin)
{
	size_t depth = stack->depth;

	while (depth && (stack->calls[depth - 1].frame != frame ||
			 stack->calls[depth - 1].builtin != builtin))
		depth--;
	while (depth && stack->depth >= depth)
		weft_end(stack->calls[--stack->depth].span);
}

FAST void pop(struct stack *stack, const void *frame, const void *builtin)
{
	if (LIKELY(stack->depth && stack->calls[stack->depth - 1].frame == frame &&
		   stack->calls[stack->depth - 1].builtin == builtin))
		weft_end(stack->calls[--stack->depth].span);
	else
		unwind(stack, frame, builtin);
}

FAST void enter_python(struct stack *stack, const void *frame, PyCodeObject *code)
{
	struct function *function = weft_site_on(&python_calls) ? python_function(code) : NULL;

	push(stack, &python_calls, function, frame, NULL);
}

static __attribute__((noinline)) void enter_builtin(struct stack *stack, const void *frame,
						    PyObject *callable)
{
	struct function *function =
		weft_site_on(&builtin_calls) ? builtin_function(callable) : NULL;

	push(stack, &builtin_calls, function, frame, frame);
}

static void stack_free(struct stack *stack)
{
	free(stack->calls);
	PyObject_Free(stack);
}

#if PY_VERSION_HEX < 0x030c0000

static int profile(PyObject *object, PyFrameObject *frame, int what, PyObject *argument)
{
	struct stack *stack = (struct stack *)object;

	if (what == PyTrace_CALL)
		enter_python(stack, frame, frame->f_frame->f_code);
	else if (what == PyTrace_C_CALL)
		enter_builtin(stack, frame, argument);
	else
		pop(stack, frame, what == PyTrace_RETURN ? NULL : frame);
	return 0;
}

/* Puts back the profile function, when a program restores what sys.getprofile() gave it. */
static PyObject *stack_call(PyObject *stack, PyObject *Py_UNUSED(args),
			    PyObject *Py_UNUSED(keywords))
{
	PyEval_SetProfile(profile, stack);
	Py_RETURN_NONE;
}

static PyTypeObject stack_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft._weft.Stack",
	.tp_basicsize = sizeof(struct stack),
	.tp_dealloc = (destructor)stack_free,
	.tp_call = stack_call,
};

/* threading.setprofile() calls it with a new thread's first event. */
static PyObject *trace_calls(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *frame = NULL, *event, *argument;

	if (!PyArg_ParseTuple(args, "|O!OO", &PyFrame_Type, &frame, &event, &argument))
		return NULL;

	PyObject *stack = PyType_GenericAlloc(&stack_type, 0);
	if (!stack)
		return NULL;
	calls_traced = true;
	PyEval_SetProfile(profile, stack);
	if (frame)
		profile(stack, (PyFrameObject *)frame, PyTrace_CALL, NULL);
	Py_DECREF(stack);
	Py_RETURN_NONE;
}

PyMethodDef calls_functions[] = { { "trace_calls", trace_calls, METH_VARARGS }, { 0 } };

#else

/* The stack of the thread that made the latest call. By its id, since its address is used again. */
static uint64_t latest_id;
static struct stack *latest_stack;

static void forget_stack(struct stack *stack)
{
	if (stack == latest_stack)
		latest_id = 0;
	stack_free(stack);
}

static PyTypeObject stack_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft._weft.Stack",
	.tp_basicsize = sizeof(struct stack),
	.tp_dealloc = (destructor)forget_stack,
};

/* A thread's stack lives in its dict, and so ends with it. NULL if memory has run out. */
static __attribute__((noinline)) struct stack *find_stack(const PyThreadState *thread)
{
	PyObject *dict = PyThreadState_GetDict(), *key = (PyObject *)&stack_type;
	PyObject *stack = dict ? PyDict_GetItem(dict, key) : NULL;

	if (dict && !stack) {
		PyObject *made = PyType_GenericAlloc(&stack_type, 0);

		stack = made ? PyDict_SetDefault(dict, key, made) : NULL;
		Py_XDECREF(made);
		PyErr_Clear();
	}
	latest_id = stack ? thread->id : 0;
	return latest_stack = (struct stack *)stack;
}

/* sys.monitoring gives each callback the code, an offset and then any callable. */
#define CALLBACK(name, applies, action)                                                            \
	static PyObject *name(PyObject *Py_UNUSED(self), PyObject *const *args, size_t flags,      \
			      PyObject *Py_UNUSED(keys))                                           \
	{                                                                                          \
		Py_ssize_t count = PyVectorcall_NARGS(flags);                                      \
		if (!(applies))                                                                    \
			Py_RETURN_NONE;                                                            \
		const PyThreadState *thread = PyThreadState_GetUnchecked();                        \
		const void *frame = frame_running(thread);                                         \
		struct stack *stack = thread->id == latest_id ? latest_stack : find_stack(thread); \
		if (stack)                                                                         \
			(action);                                                                  \
		Py_RETURN_NONE;                                                                    \
	}

CALLBACK(on_start, count &&PyCode_Check(args[0]), enter_python(stack, frame, (void *)args[0]))
CALLBACK(on_return, count &&PyCode_Check(args[0]), pop(stack, frame, NULL))
CALLBACK(on_call, count > 2 && definition_of(args[2]), enter_builtin(stack, frame, args[2]))
CALLBACK(on_call_end, count > 2 && definition_of(args[2]), pop(stack, frame, frame))

/* Returns the callbacks for _calls.py to register. */
static PyObject *call_monitors(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	calls_traced = true;
	return Py_BuildValue("NNNN", module_callable(on_start), module_callable(on_return),
			     module_callable(on_call), module_callable(on_call_end));
}

PyMethodDef calls_functions[] = { { "call_monitors", call_monitors, METH_NOARGS }, { 0 } };

#endif

int calls_setup(void)
{
	extra_index = PyUnstable_Eval_RequestCodeExtraIndex(function_free);
	if (extra_index >= 0)
		return PyType_Ready(&stack_type);
	PyErr_SetString(PyExc_ImportError, "too many tools keep data on code objects");
	return -1;
}
