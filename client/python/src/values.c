/* values.c - turns any Python object into an argument, a name or an id. */
#include "module.h"

/* More characters than the library keeps bytes, so that it still marks the cut. */
#define TEXT_MAX 4100

static PyObject *own(struct values *values, PyObject *object)
{
	if (object)
		values->owned[values->owned_count++] = object;
	return object;
}

static PyObject *encode(PyObject *text)
{
	PyObject *start = PyUnicode_Substring(text, 0, TEXT_MAX);
	PyObject *bytes = start ? PyUnicode_AsEncodedString(start, NULL, "backslashreplace") : NULL;

	if (!bytes)
		PyErr_Clear();
	Py_XDECREF(start);
	return bytes;
}

/* It also ends in a NUL, and owns at most one object. */
weft_arg values_text(struct values *values, PyObject *object)
{
	if (PyUnicode_Check(object) && PyUnicode_IS_COMPACT_ASCII(object))
		return weft_arg_sized("", PyUnicode_DATA(object),
				      (size_t)PyUnicode_GET_LENGTH(object));

	PyObject *text =
		PyUnicode_Check(object) ? Py_NewRef(object) : module_ask("text_of", "(O)", object);
	PyObject *bytes = text ? own(values, encode(text)) : NULL;

	Py_XDECREF(text);
	if (bytes)
		return weft_arg_sized("", PyBytes_AS_STRING(bytes),
				      (size_t)PyBytes_GET_SIZE(bytes));
	return weft_arg_text("", Py_TYPE(object)->tp_name);
}

static bool convert_number(PyObject *object, weft_arg *arg)
{
	int overflow;

	if (PyBool_Check(object)) {
		*arg = weft_arg_bool("", object == Py_True);
	} else if (PyLong_Check(object)) {
		*arg = weft_arg_int("", PyLong_AsLongLongAndOverflow(object, &overflow));
		if (overflow)
			*arg = weft_arg_uint("", PyLong_AsUnsignedLongLong(object));
		if (overflow && PyErr_Occurred()) {
			PyErr_Clear();
			return false;
		}
	} else if (PyFloat_Check(object)) {
		*arg = weft_arg_real("", PyFloat_AS_DOUBLE(object));
	} else {
		return false;
	}
	return true;
}

weft_arg values_convert(struct values *values, PyObject *object)
{
	weft_arg arg;

	if (convert_number(object, &arg))
		return arg;
	if (object == Py_None)
		return weft_arg_text("", "None");
	if (!PyUnicode_Check(object) && PyNumber_Check(object)) {
		PyObject *number = module_ask("number_of", "(O)", object);
		bool converted = number && convert_number(number, &arg);

		Py_XDECREF(number);
		if (converted)
			return arg;
	}
	return values_text(values, object);
}

void values_put(struct values *values, weft_arg arg)
{
	if (values->count < VALUES_MAX)
		values->args[values->count++] = arg;
}

void values_add(struct values *values, PyObject *key, PyObject *value)
{
	if (values->count == VALUES_MAX)
		return;

	weft_arg arg = values_convert(values, value);

	arg.key = values_text(values, key).as.text;
	values_put(values, arg);
}

void values_add_name(struct values *values, PyObject *name)
{
	values_put(values, weft_arg_as(WEFT_TYPE_NAME, values_text(values, name)));
}

/* Python's own hash of a string differs between processes; FNV-1a does not. */
uint64_t values_id(PyObject *object)
{
	if (PyLong_Check(object))
		return PyLong_AsUnsignedLongLongMask(object);

	uint64_t id = UINT64_C(0xcbf29ce484222325);
	PyObject *plain = module_ask("identity_of", "(O)", object);

	if (plain && PyLong_Check(plain))
		id = PyLong_AsUnsignedLongLongMask(plain);
	else if (plain)
		for (Py_ssize_t i = 0; i < PyBytes_GET_SIZE(plain); i++)
			id = (id ^ (uint8_t)PyBytes_AS_STRING(plain)[i]) * UINT64_C(0x100000001b3);
	Py_XDECREF(plain);
	return id;
}

void values_release(struct values *values)
{
	while (values->owned_count) {
		PyObject *object = values->owned[--values->owned_count];

		Py_DECREF(object);
	}
}
