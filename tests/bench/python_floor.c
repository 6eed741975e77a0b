/* python_floor.c - a Python module that does nothing, as cheaply as CPython allows: the least that
 * a span or a profile function can cost. For bench_python.py. */
#include <Python.h>
#include <stddef.h>
#include <weft_wire.h>

struct manager {
	PyObject_HEAD vectorcallfunc call;
};

static PyObject *enter(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
	Py_RETURN_NONE;
}

static PyObject *leave(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
	Py_RETURN_NONE;
}

static PyTypeObject manager_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "Manager",
	.tp_basicsize = sizeof(struct manager),
	.tp_flags = Py_TPFLAGS_HAVE_VECTORCALL,
	.tp_vectorcall_offset = offsetof(struct manager, call),
	.tp_call = PyVectorcall_Call,
};

/* It is never allocated, and is its type's __enter__, so that `with` binds no method. */
static struct manager manager = { PyObject_HEAD_INIT(&manager_type) enter };

static PyObject *span(PyObject *module, PyObject *name)
{
	return Py_NewRef(&manager);
}

static int read_clock(PyObject *object, PyFrameObject *frame, int what, PyObject *argument)
{
	volatile uint64_t now = wire_counter();

	(void)now;
	return 0;
}

static PyObject *profile(PyObject *module, PyObject *nothing)
{
	PyEval_SetProfile(read_clock, NULL);
	Py_RETURN_NONE;
}

PyMODINIT_FUNC PyInit_python_floor(void);

PyMODINIT_FUNC PyInit_python_floor(void)
{
	static PyMethodDef leaving = { "__exit__", _PyCFunction_CAST(leave), METH_FASTCALL };
	static PyMethodDef functions[] = { { "span", span, METH_O },
					   { "profile", profile, METH_NOARGS },
					   { 0 } };
	static PyModuleDef module = { PyModuleDef_HEAD_INIT, "python_floor", NULL, -1, functions };

	manager_type.tp_dict = Py_BuildValue("{sOsN}", "__enter__", &manager, "__exit__",
					     PyCFunction_New(&leaving, NULL));
	if (!manager_type.tp_dict || PyType_Ready(&manager_type) < 0)
		return NULL;
	return PyModule_Create(&module);
}
