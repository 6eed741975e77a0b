/* track.c - weft.Track: a named row for events that belong to no thread. */
#include "module.h"

struct track {
	PyObject_HEAD weft_track track;
	PyObject *args, *keywords; /* they own its strings */
};

static PyObject *track_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	static char *names[] = {
		"name", "device", "device_label", "sort_index", "device_sort_index", NULL
	};
	weft_track track = { 0 };

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "s|z$zii:Track", names, &track.name,
					 &track.device, &track.device_label, &track.sort_index,
					 &track.device_sort_index))
		return NULL;

	struct track *self = (struct track *)PyType_GenericAlloc(type, 0);
	if (!self)
		return NULL;
	self->track = track;
	self->args = Py_NewRef(args);
	self->keywords = keywords ? PyDict_Copy(keywords) : PyDict_New();
	if (!self->keywords)
		Py_CLEAR(self);
	return (PyObject *)self;
}

static void track_free(struct track *self)
{
	Py_XDECREF(self->args);
	Py_XDECREF(self->keywords);
	PyObject_Free(self);
}

static PyObject *track_arguments(struct track *self, PyObject *Py_UNUSED(nothing))
{
	return Py_BuildValue("ON", self->args, PyDict_Copy(self->keywords));
}

weft_track *track_of(PyObject *object)
{
	if (Py_IS_TYPE(object, &track_type))
		return &((struct track *)object)->track;
	PyErr_SetString(PyExc_TypeError, "_track must be a weft.Track");
	return NULL;
}

PyTypeObject track_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft.Track",
	.tp_doc = "Track(name, device=None, *, device_label=None, sort_index=0, "
		  "device_sort_index=0)\n--\n\nA named row, under a device or under this process.",
	.tp_basicsize = sizeof(struct track),
	.tp_new = track_new,
	.tp_dealloc = (destructor)track_free,
	.tp_methods =
		(PyMethodDef[]){ { "__getnewargs_ex__", METHOD(track_arguments), METH_NOARGS },
				 { 0 } },
};
