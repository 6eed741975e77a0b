/* span.c - weft.Span: a context manager, an async one and a decorator. */
#include "frame.h"

#define SPARE_MAX 64

struct span {
	PyObject_HEAD vectorcallfunc call;
	struct category *category;
	PyObject *name;	  /* NULL until it decorates a function */
	PyObject *keys;	  /* or NULL */
	PyObject **items; /* one for each key */
	PyObject *few[4]; /* `items`, if they fit */
	PyObject *late;	  /* a dict from set(), or NULL */
	bool entered;
	/* While it is being recorded, it has a token or else a task. */
	weft_span token;
	struct place place;
	struct point *point;
	unsigned forks;
};

static struct span *spare[SPARE_MAX];
static int spare_count;
static PyObject *ready; /* from weft._support */

static PyObject *span_call(PyObject *self, PyObject *const *args, size_t count, PyObject *keys);

static Py_ssize_t key_count(const struct span *self)
{
	return self->keys ? PyTuple_GET_SIZE(self->keys) : 0;
}

/* Takes the caller's reference to the category. A spare span has no keys, token or task. */
static inline struct span *span_new(struct category *category, PyObject *name)
{
	struct span *self;

	if (LIKELY(spare_count)) {
		self = spare[--spare_count];
		_Py_NewReference((PyObject *)self);
	} else if ((self = (struct span *)PyType_GenericAlloc(&span_type, 0))) {
		PyObject_GC_UnTrack(self);
		self->call = span_call;
	} else {
		Py_DECREF(category);
		return NULL;
	}
	self->category = category;
	self->name = Py_XNewRef(name);
	self->entered = false;
	return self;
}

/* Only a span that holds the user's objects can be part of a cycle. */
static void track(struct span *self)
{
	if (!self->keys && !self->late)
		PyObject_GC_Track(self);
}

static PyObject *with_keywords(struct span *self, PyObject *keys, PyObject *const *items)
{
	if (!self || !keys)
		return (PyObject *)self;

	size_t count = (size_t)PyTuple_GET_SIZE(keys);
	self->items =
		count <= Py_ARRAY_LENGTH(self->few) ? self->few : PyMem_New(PyObject *, count);
	if (!self->items) {
		Py_DECREF(self);
		return PyErr_NoMemory();
	}
	for (size_t i = 0; i < count; i++)
		self->items[i] = Py_NewRef(items[i]);
	track(self);
	self->keys = Py_NewRef(keys);
	return (PyObject *)self;
}

static PyObject *decorate(PyObject *self, PyObject *function)
{
	PyObject *module = PyImport_ImportModule("weft._decorate");
	PyObject *wrapper =
		module ? PyObject_CallMethod(module, "decorate", "OO", self, function) : NULL;

	Py_XDECREF(module);
	return wrapper;
}

/* Any other span may be kept, and entered once its category is on. */
static inline bool is_needless(struct category *category, struct category *self,
			       PyObject *const *args)
{
	return !weft_site_on(&category->question) && frame_feeds_bare_with(self, args);
}

static __attribute__((noinline)) PyObject *
create_in_full(struct category *self, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
	struct keywords keywords = { keys, args + count };

	if (count > 1)
		return PyErr_Format(PyExc_TypeError,
				    "span() takes a name, and then only keyword arguments");

	struct category *category = category_parse(self, &keywords, 0);
	if (!category)
		return NULL;

	PyObject *name = count && args[0] != Py_None ? args[0] : NULL;
	if (keys && name && PyUnicode_CheckExact(name) && is_needless(category, self, args)) {
		Py_DECREF(category);
		return Py_NewRef(idle_span);
	}

	bool is_bare = name && !PyUnicode_Check(name) &&
		       (PyCallable_Check(name) || Py_IS_TYPE(name, &PyClassMethod_Type));
	PyObject *span =
		with_keywords(span_new(category, is_bare ? NULL : name), keys, args + count);

	if (span && is_bare)
		Py_SETREF(span, decorate(span, name));
	return span;
}

PyObject *span_create(struct category *self, PyObject *const *args, Py_ssize_t count,
		      PyObject *keys)
{
	if (UNLIKELY(count != 1 || keys || !PyUnicode_CheckExact(args[0])))
		return create_in_full(self, args, count, keys);
	if (is_needless(self, self, args))
		return Py_NewRef(idle_span);
	return (PyObject *)span_new((struct category *)Py_NewRef(self), args[0]);
}

static void begin_in_task(struct span *self, struct place place, struct values *values)
{
	place_emit(&self->point->sites[WEFT_KIND_TASK_BEGIN], place.task, values);
	self->place = place;
	self->forks = module_forks;
	if (place.claims)
		place_claim(place.task);
}

static __attribute__((noinline)) void begin_in_full(struct span *self)
{
	struct values values;
	struct loan loan;

	values_init(&values);
	if (self->point == self->category->nameless)
		values_add_name(&values, self->name);
	category_add_keywords(&values, self->keys, self->items);

	struct place place = place_here(true);
	chain_lend(&loan);
	if (place.task)
		begin_in_task(self, place, &values);
	else
		self->token =
			weft_do_begin(&self->point->sites[WEFT_KIND_SPAN], values_list(&values));
	if (chain_used)
		chain_arrive(place.task);
	chain_return(&loan);
	values_release(&values);
}

static __attribute__((noinline)) void begin(struct span *self)
{
	self->point = category_point(self->category, self->name);
	if (LIKELY(!self->keys && self->point != self->category->nameless && !chain_used &&
		   place_is_plain(PyThreadState_GetUnchecked()) && !place_seen.task))
		self->token = weft_site_begin(&self->point->sites[WEFT_KIND_SPAN]);
	else
		begin_in_full(self);
}

static COLD PyObject *refuse(const struct span *self)
{
	if (!self->name)
		return PyErr_Format(PyExc_TypeError, "a span needs a name, unless it decorates");
	return PyErr_Format(PyExc_RuntimeError,
			    "this span is open already (call weft.span() for each use)");
}

static inline PyObject *span_enter(struct span *self, PyObject *Py_UNUSED(nothing))
{
	if (UNLIKELY(self->entered || !self->name))
		return refuse(self);
	self->entered = true;
	if (weft_site_on(&self->category->question))
		begin(self);
	return Py_NewRef(self);
}

static void end_in_task(struct span *self, struct values *values)
{
	if (self->forks == module_forks) {
		place_emit(&self->point->sites[WEFT_KIND_TASK_END], self->place.task, values);
		if (self->place.claims)
			place_unclaim(self->place.task);
	}
	self->place.task = 0;
}

static void add_outcome(struct values *values, PyObject *error, PyObject *late)
{
	PyObject *key, *value;

	/* That one is how a generator is told that nobody wants more. */
	if (error != Py_None && !PyErr_GivenExceptionMatches(error, PyExc_GeneratorExit)) {
		PyObject *text = module_ask("exception_text", "(O)", error);
		weft_arg arg = text ? values_text(values, text)
				    : weft_arg_text("", Py_TYPE(error)->tp_name);

		if (text)
			values->owned[values->owned_count++] = text;
		arg.key = "exception";
		values_put(values, arg);
	}
	for (Py_ssize_t at = 0; late && PyDict_Next(late, &at, &key, &value);)
		values_add(values, key, value);
}

static __attribute__((noinline)) void end_with_values(struct span *self, PyObject *error)
{
	/* A copy, because showing a value may run code that calls set(). */
	PyObject *late = self->late ? PyDict_Copy(self->late) : NULL;
	struct values values;

	PyErr_Clear();
	values_init(&values);
	if (self->place.task && self->point == self->category->nameless)
		values_add_name(&values, self->name);
	add_outcome(&values, error, late);
	if (self->place.task)
		end_in_task(self, &values);
	else
		weft_site_end_with(self->token, values_list(&values));
	values_release(&values);
	Py_XDECREF(late);
	if (self->late)
		PyDict_Clear(self->late);
}

static inline PyObject *span_exit(struct span *self, PyObject *const *args, Py_ssize_t count)
{
	if (UNLIKELY(count != 3))
		return PyErr_Format(PyExc_TypeError, "__exit__() takes three arguments");
	if (self->token && LIKELY(args[1] == Py_None && !self->late))
		weft_site_end(self->token);
	else if (self->token || self->place.task)
		end_with_values(self, args[1]);
	self->token = 0;
	self->entered = false;
	Py_RETURN_NONE;
}

/* A span is its own bound __enter__ and __exit__, which saves `with` from making two objects. */
static PyObject *span_call(PyObject *self, PyObject *const *args, size_t flags, PyObject *keys)
{
	Py_ssize_t count = PyVectorcall_NARGS(flags);

	if (LIKELY(!keys && count == 0))
		return span_enter((struct span *)self, NULL);
	if (LIKELY(!keys && count == 3))
		return span_exit((struct span *)self, args, count);
	if (!keys && count == 1)
		return decorate(self, args[0]);
	return PyErr_Format(PyExc_TypeError, "a span decorates one function");
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type))
{
	return Py_NewRef(instance && instance != Py_None ? instance : self);
}

static PyObject *call_unbound(PyObject *Py_UNUSED(self), PyObject *args, PyObject *keywords)
{
	Py_ssize_t count = PyTuple_GET_SIZE(args);

	if (keywords || !count || !Py_IS_TYPE(PyTuple_GET_ITEM(args, 0), &span_type))
		return PyErr_Format(PyExc_TypeError, "the first argument must be a span");
	return span_call(PyTuple_GET_ITEM(args, 0), PySequence_Fast_ITEMS(args) + 1,
			 (size_t)count - 1, NULL);
}

static PyTypeObject method_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft._weft.SpanMethod",
	.tp_basicsize = sizeof(PyObject),
	.tp_descr_get = bind,
	.tp_call = call_unbound,
};

/* Takes the reference to `result`. */
static PyObject *awaitable(PyObject *result)
{
	if (result)
		Py_SETREF(result, PyObject_CallOneArg(ready, result));
	return result;
}

static PyObject *span_aenter(struct span *self, PyObject *Py_UNUSED(nothing))
{
	return awaitable(span_enter(self, NULL));
}

static PyObject *span_aexit(struct span *self, PyObject *const *args, Py_ssize_t count)
{
	return awaitable(span_exit(self, args, count));
}

static PyObject *span_set(struct span *self, PyObject *args, PyObject *keywords)
{
	if (!PyArg_ParseTuple(args, ":set"))
		return NULL;
	if (!keywords || (self->entered && !self->token && !self->place.task))
		Py_RETURN_NONE;
	if (!self->late) {
		PyObject *late = PyDict_New();

		if (!late)
			return NULL;
		track(self);
		self->late = late;
	}
	return PyDict_Update(self->late, keywords) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *span_copy(struct span *self, PyObject *default_name)
{
	struct span *copy = span_new((struct category *)Py_NewRef(self->category),
				     self->name ? self->name : default_name);

	return with_keywords(copy, self->keys, self->items);
}

/* If so, a decorated function need not bother with it. A call of METH_NOARGS would be slower. */
static PyObject *span_is_idle(struct span *self, PyObject *const *Py_UNUSED(args),
			      Py_ssize_t Py_UNUSED(count))
{
	if (weft_site_on(&self->category->question) || (chain_used && chain_is_foreign()))
		Py_RETURN_FALSE;
	Py_RETURN_TRUE;
}

static int span_traverse(struct span *self, visitproc visit, void *arg)
{
	for (Py_ssize_t i = 0; i < key_count(self); i++)
		Py_VISIT(self->items[i]);
	Py_VISIT(self->late);
	return 0;
}

static __attribute__((noinline)) void let_go(struct span *self)
{
	struct values values;

	values_init(&values);
	if (self->keys || self->late)
		PyObject_GC_UnTrack(self);
	/* Another task may come to have this one's address. */
	if (self->place.task)
		end_in_task(self, &values);
	for (Py_ssize_t i = 0; i < key_count(self); i++)
		Py_DECREF(self->items[i]);
	if (self->keys && self->items != self->few)
		PyMem_Free(self->items);
	Py_CLEAR(self->keys);
	Py_CLEAR(self->late);
}

static void span_free(struct span *self)
{
	if (UNLIKELY(self->keys || self->late || self->place.task))
		let_go(self);
	self->token = 0;
	Py_XDECREF(self->name);
	Py_DECREF(self->category);
	if (LIKELY(spare_count < SPARE_MAX))
		spare[spare_count++] = self;
	else
		PyObject_GC_Del(self);
}

static PyMethodDef methods[] = {
	{ "set", METHOD(span_set), METH_VARARGS | METH_KEYWORDS,
	  "set($self, /, **args)\n--\n\nAdd arguments, which are recorded when the span ends." },
	{ "__aenter__", METHOD(span_aenter), METH_NOARGS },
	{ "__aexit__", METHOD(span_aexit), METH_FASTCALL },
	{ "_is_idle", METHOD(span_is_idle), METH_FASTCALL },
	{ "_copy", METHOD(span_copy), METH_O },
	{ 0 },
};

PyTypeObject span_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft.Span",
	.tp_doc = "What weft.span() returns.",
	.tp_basicsize = sizeof(struct span),
	.tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
	.tp_vectorcall_offset = offsetof(struct span, call),
	.tp_call = PyVectorcall_Call,
	.tp_dealloc = (destructor)span_free,
	.tp_traverse = (traverseproc)span_traverse,
	.tp_methods = methods,
};

int span_setup(PyObject *support)
{
	PyObject *method =
		PyType_Ready(&method_type) < 0 ? NULL : PyType_GenericAlloc(&method_type, 0);

	span_type.tp_dict =
		method ? Py_BuildValue("{sOsO}", "__enter__", method, "__exit__", method) : NULL;
	Py_XDECREF(method);
	ready = span_type.tp_dict ? PyObject_GetAttrString(support, "ready") : NULL;
	return ready ? PyType_Ready(&span_type) : -1;
}
