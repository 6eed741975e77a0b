/* events.c - a category's methods: every event but a span.
 * A call is checked alike whether or not it is recorded, so recording never breaks a program. */
#include "module.h"

#define TIMED (1U << OPTION_AT)
#define PLACED (TIMED | 1U << OPTION_TRACK)
#define SCOPED (PLACED | 1U << OPTION_SCOPE)

struct form {
	const char *usage;
	enum weft_kind kind;
	int count; /* of positional arguments */
	unsigned options;
};

struct request {
	const struct form *form;
	PyObject *const *args;
	struct keywords keywords;
	weft_track *track;
	enum weft_scope scope;
};

static struct category *own_category;

static bool is_flow(enum weft_kind kind)
{
	return kind >= WEFT_KIND_FLOW_OUT && kind <= WEFT_KIND_FLOW_IN;
}

static bool check_scope(PyObject *name, enum weft_scope *scope)
{
	static const char *const names[] = { "thread", "process", "host" };

	for (int i = 0; PyUnicode_Check(name) && i < 3; i++)
		if (!PyUnicode_CompareWithASCIIString(name, names[i]))
			*scope = WEFT_SCOPE_OF_THREAD + i;
	if (!*scope)
		PyErr_SetString(PyExc_ValueError, "_scope must be 'thread', 'process' or 'host'");
	return *scope;
}

static bool check_number(const struct request *request, PyObject *value)
{
	if (!value || PyNumber_Check(value))
		return true;
	PyErr_Format(PyExc_TypeError, "%s needs a number, not %s", request->form->usage,
		     Py_TYPE(value)->tp_name);
	return false;
}

static bool check(struct request *request)
{
	PyObject *const *options = request->keywords.options;
	enum weft_kind kind = request->form->kind;

	if (kind == WEFT_KIND_COUNTER || kind == WEFT_KIND_COMPLETE || kind == WEFT_KIND_STEP)
		for (int i = 1; i < request->form->count; i++)
			if (!check_number(request, request->args[i]))
				return false;
	return check_number(request, options[OPTION_AT]) &&
	       (!options[OPTION_TRACK] || (request->track = track_of(options[OPTION_TRACK]))) &&
	       (!options[OPTION_SCOPE] || check_scope(options[OPTION_SCOPE], &request->scope));
}

/* An INT or else a REAL, which is NaN if the object will not give one. */
static weft_arg number_of(PyObject *object)
{
	int overflow = 1;
	long long integer =
		PyLong_Check(object) ? PyLong_AsLongLongAndOverflow(object, &overflow) : 0;

	if (!overflow)
		return weft_arg_int("", integer);
	if (PyFloat_Check(object))
		return weft_arg_real("", PyFloat_AS_DOUBLE(object));

	PyObject *plain = module_ask("quantity_of", "(O)", object);
	weft_arg number = plain && PyLong_Check(plain)
				  ? weft_arg_int("", PyLong_AsLongLong(plain))
				  : weft_arg_real("", plain ? PyFloat_AS_DOUBLE(plain) : NAN);

	Py_XDECREF(plain);
	return number;
}

static uint64_t integer_of(PyObject *object)
{
	weft_arg number = number_of(object);

	if (number.type == WEFT_TYPE_INT)
		return number.as.bits;
	return fabs(number.as.real) < 0x1p63 ? (uint64_t)(int64_t)number.as.real : 0;
}

static weft_arg value_of(const struct request *request)
{
	PyObject *last = request->args[request->form->count - 1];

	switch (request->form->kind) {
	case WEFT_KIND_INSTANT:
		return weft_arg_int("", 0);
	case WEFT_KIND_COUNTER:
		return number_of(last);
	case WEFT_KIND_COMPLETE:
	case WEFT_KIND_STEP:
		return weft_arg_int("", (int64_t)integer_of(last));
	default:
		return weft_arg_int("", (int64_t)values_id(last));
	}
}

static void add_options(struct values *values, const struct request *request)
{
	PyObject *const *options = request->keywords.options;
	PyObject *at =
		request->form->kind == WEFT_KIND_COMPLETE ? request->args[1] : options[OPTION_AT];

	if (at)
		values_put(values, WEFT_AT(integer_of(at)));
	if (request->track)
		values_put(values, WEFT_ON(request->track));
	if (request->scope)
		values_put(values, weft_arg_bits("", WEFT_TYPE_SCOPE, request->scope));
	if (options[OPTION_UNIT])
		values_put(values, weft_arg_bits(values_text(values, options[OPTION_UNIT]).as.text,
						 WEFT_TYPE_UNIT, 0));
}

static void record(struct category *category, const struct request *request)
{
	enum weft_kind kind = request->form->kind;
	struct point *point =
		is_flow(kind) ? category->nameless : category_point(category, request->args[0]);
	weft_arg value = value_of(request);
	struct values values;
	struct loan loan;

	values_init(&values);
	add_options(&values, request);

	bool has_options = values.count;
	if (point == category->nameless && !is_flow(kind))
		values_add_name(&values, request->args[0]);
	category_add_keywords(&values, request->keywords.keys, request->keywords.values);

	uint64_t task = place_here(false).task;
	if (task && kind == WEFT_KIND_INSTANT && !has_options)
		kind = WEFT_KIND_TASK_INSTANT;

	/* A site keeps the scope and unit of its first use, so those need one of their own. */
	weft_site *site = &point->sites[kind], once;
	if (request->scope || request->keywords.options[OPTION_UNIT]) {
		once = *site;
		once.ticket = 0;
		site = &once;
	}
	chain_lend(&loan);
	if (task && is_flow(kind))
		place_aim(task);
	if (kind == WEFT_KIND_TASK_INSTANT)
		place_emit(site, task, &values);
	else
		weft_do_count(site, value, values_list(&values));
	chain_return(&loan);
	values_release(&values);
}

static PyObject *emit(const struct form *form, struct category *self, PyObject *const *args,
		      Py_ssize_t count, PyObject *keys)
{
	struct request request = { form, args, { keys, args + count } };

	if (count != form->count)
		return PyErr_Format(PyExc_TypeError,
				    "%s takes %d positional argument(s), but got %zd", form->usage,
				    form->count, count);

	struct category *category = keys ? category_parse(self, &request.keywords, form->options)
					 : (struct category *)Py_NewRef(self);
	bool is_right = category && check(&request);

	if (is_right && weft_site_on(&category->question))
		record(category, &request);
	Py_XDECREF(category);
	return is_right ? Py_NewRef(Py_None) : NULL;
}

#define EMITTER(name, parameters, ...)                                                        \
	static PyObject *name(struct category *self, PyObject *const *args, Py_ssize_t count, \
			      PyObject *keys)                                                 \
	{                                                                                     \
		static const struct form form = { #name parameters, __VA_ARGS__ };            \
		return emit(&form, self, args, count, keys);                                  \
	}

EMITTER(instant, "(name)", WEFT_KIND_INSTANT, 1, SCOPED)
EMITTER(counter, "(name, value)", WEFT_KIND_COUNTER, 2, SCOPED | 1U << OPTION_UNIT)
EMITTER(complete, "(name, start_ns, duration_ns)", WEFT_KIND_COMPLETE, 3, 1U << OPTION_TRACK)
EMITTER(async_begin, "(name, id)", WEFT_KIND_ASYNC_BEGIN, 2, PLACED)
EMITTER(async_end, "(name, id)", WEFT_KIND_ASYNC_END, 2, PLACED)
EMITTER(flow_out, "(id)", WEFT_KIND_FLOW_OUT, 1, PLACED)
EMITTER(flow_step, "(id)", WEFT_KIND_FLOW_STEP, 1, PLACED)
EMITTER(flow_in, "(id)", WEFT_KIND_FLOW_IN, 1, PLACED)

static PyObject *step(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
		      PyObject *keys)
{
	static const struct form form = { "step(name, n)", WEFT_KIND_STEP, 2, TIMED };

	return emit(&form, own_category, args, count, keys);
}

static void add_hits(PyObject *name, uint64_t amount)
{
	struct point *point = category_point(own_category, name);
	struct values values;

	place_refresh(PyThreadState_GetUnchecked());
	if (point == own_category->nameless) {
		values_init(&values);
		weft_site_hit_named(values_text(&values, name).as.text, amount);
		values_release(&values);
	} else if (weft_site_on(&point->sites[WEFT_KIND_HIT])) {
		weft_site_hit(&point->sites[WEFT_KIND_HIT], amount);
	}
}

static PyObject *hit(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
	if (count < 1 || count > 2)
		return PyErr_Format(PyExc_TypeError, "hit() takes a name, and perhaps an amount");

	Py_ssize_t amount = count == 2 ? PyNumber_AsSsize_t(args[1], NULL) : 1;
	if (amount < 0)
		return PyErr_Occurred() ? NULL
					: PyErr_Format(PyExc_ValueError, "hits only count up");
	if (weft_site_on(&own_category->question))
		add_hits(args[0], (uint64_t)amount);
	Py_RETURN_NONE;
}

static PyObject *enabled(struct category *self, PyObject *const *args, Py_ssize_t count,
			 PyObject *keys)
{
	struct keywords keywords = { keys, args + count };

	if (count > 1)
		return PyErr_Format(PyExc_TypeError, "enabled() takes at most a category");
	keywords.options[OPTION_CATEGORY] = count ? args[0] : NULL;

	struct category *category = category_parse(self, &keywords, 0);
	PyObject *answer = category ? PyBool_FromLong(weft_site_on(&category->question)) : NULL;

	Py_XDECREF(category);
	return answer;
}

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
	return Py_BuildValue("O(NN)", Py_TYPE(self), PyObject_GetAttrString(self, "name"),
			     PyObject_GetAttrString(self, "level"));
}

#define ENTRY(name, parameters, doc)                                           \
	{                                                                      \
#name, METHOD(name), FAST_KEYWORDS,                            \
			#name "($self, " parameters ", /, **args)\n--\n\n" doc \
	}

PyMethodDef events_methods[] = {
	{ "span", METHOD(span_create), FAST_KEYWORDS,
	  "span($self, name=None, /, **args)\n--\n\nA span, for `with`, `async with` or `@`." },
	ENTRY(instant, "name", "Mark a point in time."),
	ENTRY(counter, "name, value", "Give a counter its new value."),
	ENTRY(complete, "name, start_ns, duration_ns", "Report a span after the fact."),
	ENTRY(async_begin, "name, id", "Begin a span that may overlap others and end anywhere."),
	ENTRY(async_end, "name, id", "End the async span of this name and id."),
	ENTRY(flow_out, "id", "Start an arrow at the open span."),
	ENTRY(flow_step, "id", "End an arrow at the open span, and start the next."),
	ENTRY(flow_in, "id", "End an arrow, from any process, at the open span."),
	ENTRY(enabled, "category=None", "Is the category being recorded?"),
	{ "__reduce__", reduce, METH_NOARGS },
	{ 0 },
};

PyMethodDef events_functions[] = {
	ENTRY(step, "name, n", "Start iteration n of a loop, and end the one before."),
	{ "hit", METHOD(hit), METH_FASTCALL,
	  "hit(name, amount=1, /)\n--\n\nAdd to a hotness counter, with no event." },
	{ 0 },
};

int events_setup(void)
{
	return (own_category = category_named("weft")) ? 0 : -1;
}
