/* idle.c - the cheapest context manager that the interpreter allows, for spans that are off.
 * Neither method is a descriptor, so `with` binds nothing. __exit__ is a built-in function because
 * the interpreter specialises that call. __enter__ is not, because there it does not, and a
 * built-in would count the depth of recursion. */
#include "module.h"

PyObject *idle_span;

static PyObject *enter(PyObject *Py_UNUSED(self), PyObject *const *Py_UNUSED(args),
		       size_t Py_UNUSED(count), PyObject *Py_UNUSED(keys))
{
	Py_RETURN_NONE;
}

static PyObject *leave(PyObject *Py_UNUSED(self), PyObject *const *Py_UNUSED(args),
		       Py_ssize_t Py_UNUSED(count))
{
	Py_RETURN_NONE;
}

static PyTypeObject idle_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft._weft.IdleSpan",
	.tp_basicsize = sizeof(PyObject),
};

int idle_setup(void)
{
	static PyMethodDef definition = { "__exit__", METHOD(leave), METH_FASTCALL };

	idle_type.tp_dict = Py_BuildValue("{sNsN}", "__enter__", module_callable(enter), "__exit__",
					  PyCFunction_New(&definition, NULL));
	if (!idle_type.tp_dict || PyType_Ready(&idle_type) < 0)
		return -1;
	return (idle_span = PyType_GenericAlloc(&idle_type, 0)) ? 0 : -1;
}
