/* chain.c - request chains, which follow `contextvars`.
 *
 * The library knows only the thread's chain. Code that owns its thread sets that, and shares it
 * with C. A task cannot, since it may be suspended at any time: its chain is lent to the thread
 * for one event at a time. In Python, a chain is a tuple of weft_chain's fields. */
#include "module.h"

/* The variable's value is a bytearray of this. */
struct membership {
	weft_chain chain;
	bool arriving; /* the caller's arrow has no end yet */
};

bool chain_used;

static PyObject *variable;
/* The value that the thread's own chain stands for. C code may have changed that since. */
static __thread const void *installed;

static struct membership *membership_of(PyObject *value)
{
	return (struct membership *)PyByteArray_AS_STRING(value);
}

/* Borrowed from the context. */
static struct membership *current(void)
{
	PyObject *value = NULL;

	if (PyContextVar_Get(variable, NULL, &value) < 0)
		PyErr_Clear();
	Py_XDECREF(value);
	return value && PyByteArray_CheckExact(value) &&
			       PyByteArray_GET_SIZE(value) == sizeof(struct membership)
		       ? membership_of(value)
		       : NULL;
}

bool chain_is_foreign(void)
{
	const struct membership *membership = current();

	return membership && membership != installed;
}

void chain_borrow(struct loan *loan)
{
	if (!chain_is_foreign())
		return;
	*loan = (struct loan){ true, weft_chain_get() };
	weft_chain_restore(current()->chain);
}

static void arrive(struct membership *membership, uint64_t task)
{
	if (!membership || !membership->arriving)
		return;
	membership->arriving = false;
	place_aim(task);
	weft_chain_restore(weft_chain_enter(membership->chain));
}

void chain_arrive(uint64_t task)
{
	arrive(current(), task);
}

static PyObject *to_tuple(weft_chain chain)
{
	return Py_BuildValue("KKKKI", (unsigned long long)chain.high, (unsigned long long)chain.low,
			     (unsigned long long)chain.span, (unsigned long long)chain.parent,
			     chain.flags);
}

static bool from_tuple(PyObject *tuple, weft_chain *chain)
{
	unsigned long long high, low, span, parent;
	unsigned flags;

	if (!PyArg_Parse(tuple, "(KKKKI)", &high, &low, &span, &parent, &flags))
		return false;
	*chain = (weft_chain){ high, low, span, parent, flags };
	return true;
}

static bool is_some(weft_chain chain)
{
	return chain.high || chain.low;
}

/* The running context's chain. With `begin`, a new one in place of none. */
static weft_chain get(bool begin)
{
	struct loan loan;

	chain_lend(&loan);

	weft_chain chain = weft_chain_get();
	if (begin && !is_some(chain))
		weft_chain_end(chain = weft_chain_begin());
	chain_return(&loan);
	return chain;
}

static PyObject *chain_get(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	return to_tuple(get(false));
}

static PyObject *chain_child(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	uint64_t task = place_here(false).task;
	struct loan loan;

	chain_lend(&loan);
	task = is_some(weft_chain_get()) ? task : 0;
	if (task)
		place_aim(task);

	weft_chain child = task ? weft_site_chain_child() : weft_chain_child();
	chain_return(&loan);
	return to_tuple(child);
}

/* Returns the chain that it joined or began, and what to give chain_leave(). */
static PyObject *chain_enter(PyObject *Py_UNUSED(module), PyObject *tuple)
{
	struct membership joined = { 0 };

	if (!from_tuple(tuple, &joined.chain))
		return NULL;

	uint64_t task = place_here(true).task;
	bool is_given = is_some(joined.chain);
	bool installs = !task || task == place_beside_calls(PyThreadState_Get());
	if (!is_given)
		joined.chain = get(true);
	joined.arriving = is_given && !installs && joined.chain.span;

	PyObject *value = PyByteArray_FromStringAndSize((const char *)&joined, sizeof(joined));
	PyObject *token = value ? PyContextVar_Set(variable, value) : NULL;
	PyObject *result = token ? Py_BuildValue("N(OOKN)", to_tuple(joined.chain), value, token,
						 (unsigned long long)(uintptr_t)installed,
						 to_tuple(weft_chain_get()))
				 : NULL;

	chain_used = true;
	if (result && installs) {
		installed = membership_of(value);
		if (is_given)
			weft_chain_enter(joined.chain);
		else
			weft_chain_restore(joined.chain);
	}
	Py_XDECREF(token);
	Py_XDECREF(value);
	return result;
}

static PyObject *chain_leave(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *value, *token, *tuple;
	unsigned long long installed_before;
	weft_chain saved;

	if (!PyArg_ParseTuple(args, "YOKO", &value, &token, &installed_before, &tuple) ||
	    !from_tuple(tuple, &saved))
		return NULL;
	if (membership_of(value)->arriving)
		arrive(membership_of(value), place_here(false).task);
	if (installed == membership_of(value)) {
		installed = (const void *)(uintptr_t)installed_before;
		weft_chain_restore(saved);
	}
	/* It fails for a generator that is finished in another context, which has nothing to undo.
	 */
	if (PyContextVar_Reset(variable, token) < 0)
		PyErr_Clear();
	Py_RETURN_NONE;
}

/* For a plain function, which cannot be suspended: the C code that it calls is in its chain too. */
static PyObject *chain_call(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
			    PyObject *keys)
{
	const void *installed_before = installed;
	struct loan loan;

	if (!count)
		return PyErr_Format(PyExc_TypeError, "chain_call() needs a function");
	chain_lend(&loan);
	if (loan.made)
		installed = current();

	PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, keys);
	if (loan.made)
		installed = installed_before;
	chain_return(&loan);
	return result;
}

/* Is there a chain that the thread does not have, and can it be lent for a whole call? */
static PyObject *chain_is_lendable(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	if (!chain_used || !chain_is_foreign())
		Py_RETURN_FALSE;

	PyObject *in_greenlet = module_ask("in_greenlet", "()");
	bool is_lendable = in_greenlet == Py_False;

	Py_XDECREF(in_greenlet);
	return PyBool_FromLong(is_lendable);
}

static PyObject *chain_encode(PyObject *Py_UNUSED(module), PyObject *tuple)
{
	unsigned char bytes[WEFT_CHAIN_BYTES];
	char text[WEFT_TRACEPARENT_SIZE];
	weft_chain chain;

	if (!from_tuple(tuple, &chain))
		return NULL;
	weft_chain_to_bytes(chain, bytes);
	weft_chain_to_traceparent(chain, text);
	return Py_BuildValue("y#s", bytes, (Py_ssize_t)sizeof(bytes), text);
}

static PyObject *chain_decode(PyObject *Py_UNUSED(module), PyObject *bytes)
{
	char *data;
	Py_ssize_t size;

	if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0)
		return NULL;
	return to_tuple(size == WEFT_CHAIN_BYTES ? weft_chain_from_bytes((unsigned char *)data)
						 : weft_chain_from_traceparent(data));
}

PyMethodDef chain_functions[] = {
	{ "chain_get", chain_get, METH_NOARGS },
	{ "chain_child", chain_child, METH_NOARGS },
	{ "chain_enter", chain_enter, METH_O },
	{ "chain_leave", chain_leave, METH_VARARGS },
	{ "chain_call", METHOD(chain_call), FAST_KEYWORDS },
	{ "chain_is_lendable", chain_is_lendable, METH_NOARGS },
	{ "chain_encode", chain_encode, METH_O },
	{ "chain_decode", chain_decode, METH_O },
	{ 0 },
};

int chain_setup(void)
{
	return (variable = PyContextVar_New("weft.chain", NULL)) ? 0 : -1;
}
