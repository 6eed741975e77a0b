/* module.c - weft._weft: its start-up, and the calls that concern the whole run. */
#include "module.h"

#include <pthread.h>
#include <sys/syscall.h>

unsigned module_forks;

static PyObject *support;

static int raise_again(void *error)
{
	PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)error), error);
	Py_DECREF((PyObject *)error);
	return -1;
}

static bool is_interruption(PyObject *error)
{
	/* Signal handlers, like pending calls, run on the main thread alone. */
	if (syscall(SYS_gettid) != getpid())
		return false;
	if (!PyErr_GivenExceptionMatches(error, PyExc_Exception))
		return true;

	PyObject *answer = PyObject_CallMethod(support, "is_interruption", "O", error);
	bool is_one = answer == Py_True;

	PyErr_Clear();
	Py_XDECREF(answer);
	return is_one;
}

/* Clears the exception. One that a signal caused is raised again once the event is over. */
static void forgive(void)
{
	PyObject *type, *error, *traceback;

	PyErr_Fetch(&type, &error, &traceback);
	PyErr_NormalizeException(&type, &error, &traceback);
	if (error && traceback)
		PyException_SetTraceback(error, traceback);
	if (error && (!is_interruption(error) || Py_AddPendingCall(raise_again, error) < 0))
		Py_DECREF(error);
	Py_XDECREF(type);
	Py_XDECREF(traceback);
}

PyObject *module_ask(const char *function, const char *format, ...)
{
	PyThreadState *thread = PyThreadState_Get();
	va_list list;

	va_start(list, format);
	PyObject *args = Py_VaBuildValue(format, list);
	va_end(list);

	PyThreadState_EnterTracing(thread);
	PyObject *callable = args ? PyObject_GetAttrString(support, function) : NULL;
	PyObject *answer = callable ? PyObject_CallObject(callable, args) : NULL;
	if (!answer)
		forgive();
	PyThreadState_LeaveTracing(thread);
	Py_XDECREF(callable);
	Py_XDECREF(args);
	return answer;
}

struct callable {
	PyObject_HEAD vectorcallfunc call;
};

static PyTypeObject callable_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft._weft.Callable",
	.tp_basicsize = sizeof(struct callable),
	.tp_flags = Py_TPFLAGS_HAVE_VECTORCALL,
	.tp_vectorcall_offset = offsetof(struct callable, call),
	.tp_call = PyVectorcall_Call,
};

PyObject *module_callable(vectorcallfunc call)
{
	struct callable *callable = PyType_Ready(&callable_type) < 0
					    ? NULL
					    : PyObject_New(struct callable, &callable_type);

	if (callable)
		callable->call = call;
	return (PyObject *)callable;
}

static PyObject *with_text(void (*function)(const char *), PyObject *object)
{
	struct values values;

	values_init(&values);
	function(values_text(&values, object).as.text);
	values_release(&values);
	Py_RETURN_NONE;
}

/* The names that Python knows go first, so that they never replace the user's. */
static PyObject *thread_name(PyObject *Py_UNUSED(module), PyObject *name)
{
	place_refresh(PyThreadState_Get());
	return with_text(weft_thread_name, name);
}

static PyObject *process_name(PyObject *Py_UNUSED(module), PyObject *name)
{
	place_refresh(PyThreadState_Get());
	return with_text(weft_process_name, name);
}

static PyObject *trigger(PyObject *Py_UNUSED(module), PyObject *reason)
{
	place_refresh(PyThreadState_Get());
	return with_text(weft_trigger, reason);
}

static PyObject *metadata(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
	PyObject *key, *value;

	if (!PyArg_ParseTuple(args, ":metadata"))
		return NULL;
	for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &value);) {
		struct values values;

		values_init(&values);
		values_add(&values, key, value);
		weft_metadata(*values_list(&values));
		values_release(&values);
	}
	Py_RETURN_NONE;
}

static PyObject *feature(PyObject *Py_UNUSED(module), PyObject *args)
{
	const char *name;
	Py_buffer data;

	if (!PyArg_ParseTuple(args, "sy*:feature", &name, &data))
		return NULL;
	weft_feature(name, data.buf, (size_t)data.len);
	PyBuffer_Release(&data);
	Py_RETURN_NONE;
}

static PyObject *now(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	return PyLong_FromLongLong(weft_now());
}

/* The module's state is the process's, and refers to the objects of one interpreter. */
static PyObject *require_main_interpreter(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	if (PyInterpreterState_Get() == PyInterpreterState_Main())
		Py_RETURN_NONE;
	return PyErr_Format(PyExc_ImportError,
			    "weft works only in the main interpreter (under mod_wsgi, set "
			    "WSGIApplicationGroup %%{GLOBAL})");
}

static PyMethodDef functions[] = {
	{ "require_main_interpreter", require_main_interpreter, METH_NOARGS },
	{ "thread_name", thread_name, METH_O, "thread_name(name, /)\n--\n\nName this thread." },
	{ "process_name", process_name, METH_O, "process_name(name, /)\n--\n\nName this process." },
	{ "trigger", trigger, METH_O,
	  "trigger(reason, /)\n--\n\nAsk the daemon for a dump, and return at once." },
	{ "metadata", METHOD(metadata), METH_VARARGS | METH_KEYWORDS,
	  "metadata(**values)\n--\n\nDescribe the whole run, as in metadata(rank=3)." },
	{ "feature", feature, METH_VARARGS,
	  "feature(name, data, /)\n--\n\nKeep some bytes with this run's hotness counters." },
	{ "now", now, METH_NOARGS,
	  "now()\n--\n\nThe time in ns, as time.monotonic_ns() tells it." },
	{ 0 },
};

static struct PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "weft._weft",
					 .m_size = -1, .m_methods = functions };

static void in_child(void)
{
	module_forks++;
	place_seen.thread_id = 0;
}

PyMODINIT_FUNC PyInit__weft(void);

PyMODINIT_FUNC PyInit__weft(void)
{
	PyObject *allowed = require_main_interpreter(NULL, NULL);

	if (!allowed)
		return NULL;
	Py_DECREF(allowed);
	support = PyImport_ImportModule("weft._support");

	PyObject *module = support ? PyModule_Create(&definition) : NULL;
	if (!module || category_setup() < 0 || events_setup() < 0 || span_setup(support) < 0 ||
	    idle_setup() < 0 || place_setup() < 0 || chain_setup() < 0 || calls_setup() < 0 ||
	    PyModule_AddType(module, &category_type) < 0 ||
	    PyModule_AddType(module, &span_type) < 0 || PyModule_AddType(module, &track_type) < 0 ||
	    PyModule_AddFunctions(module, events_functions) < 0 ||
	    PyModule_AddFunctions(module, chain_functions) < 0 ||
	    PyModule_AddFunctions(module, calls_functions) < 0) {
		Py_XDECREF(module);
		return NULL;
	}
	pthread_atfork(NULL, NULL, in_child);
	return module;
}
