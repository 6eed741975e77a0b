/* category.c - weft.Category: a name and a level, and the trace points made under them.
 * Its tables are caches of bounded size. A name that is in none travels with each event. */
#include "module.h"

#define POINTS_MAX 4096
#define POINT_NAME_MAX 256
#define CATEGORIES_MAX 256
#define MISSES 1024
#define LEVELS 4

static const char *const level_names[LEVELS] = { "debug", "info", "critical", "commercial" };
static const char *const option_names[OPTIONS] = { "_category", "_level", "_at",
						   "_track",	"_scope", "_unit" };

static PyObject *by_keyword[LEVELS]; /* the categories that `_category` has named */
static int point_count;
static Py_hash_t misses[MISSES];

static void point_free(struct point *point)
{
	point_count -= point->name != NULL;
	Py_XDECREF(point->name);
	PyObject_Free(point);
}

static PyTypeObject point_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft._weft.Point",
	.tp_basicsize = sizeof(struct point),
	.tp_dealloc = (destructor)point_free,
};

static struct point *point_new(const struct category *category, PyObject *name, const char *text)
{
	struct point *point = PyObject_New(struct point, &point_type);

	if (!point)
		return NULL;
	point_count += name != NULL;
	point->name = Py_XNewRef(name);
	for (int kind = 0; kind < KINDS; kind++)
		point->sites[kind] = (weft_site){ .category = category->question.category,
						  .name = text,
						  .kind = (uint16_t)kind,
						  .flags = WEFT_SITE_VARYING_KEYS };
	return point;
}

/* Only a name that comes twice is worth keeping: most of those made at run time never do. */
static struct point *admit(struct category *category, PyObject *name)
{
	Py_hash_t hash = PyObject_Hash(name), *miss = &misses[(size_t)hash % MISSES];
	bool is_known = *miss == hash;
	Py_ssize_t size;

	*miss = hash;
	if (!is_known || point_count >= POINTS_MAX || PyUnicode_GET_LENGTH(name) > POINT_NAME_MAX)
		return NULL;

	const char *text = PyUnicode_AsUTF8AndSize(name, &size);
	struct point *point =
		text && strlen(text) == (size_t)size ? point_new(category, name, text) : NULL;
	bool kept = point && PyDict_SetItem(category->points, name, (PyObject *)point) == 0;

	PyErr_Clear();
	Py_XDECREF(point);
	return kept ? point : NULL;
}

struct point *category_find_point(struct category *category, PyObject *name)
{
	if (!PyUnicode_CheckExact(name))
		return category->nameless;

	struct point *point = (struct point *)PyDict_GetItemWithError(category->points, name);
	if (!point && !(point = admit(category, name)))
		return category->nameless;
	if (point->name == name)
		*category_recent(category, name) = point;
	return point;
}

static int level_of(PyObject *name)
{
	const char *text = PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : NULL;

	for (int level = 0; text && level < LEVELS; level++)
		if (!strcasecmp(text, level_names[level]))
			return level;
	PyErr_Clear();
	PyErr_Format(PyExc_ValueError,
		     "%R is no level (choose 'debug', 'info', 'critical' or 'commercial')", name);
	return -1;
}

static struct category *create(PyObject *name, int level)
{
	struct category *self = (struct category *)PyType_GenericAlloc(&category_type, 0);
	struct values values;

	if (!self)
		return NULL;
	values_init(&values);
	self->name = Py_NewRef(name);
	self->coded = PyBytes_FromFormat("%c%s", level + 1, values_text(&values, name).as.text);
	values_release(&values);
	if (self->coded) {
		self->question = (weft_site){ .category = PyBytes_AS_STRING(self->coded),
					      .name = "",
					      .kind = WEFT_KIND_QUESTION };
		self->points = PyDict_New();
		self->nameless = self->points ? point_new(self, NULL, "") : NULL;
	}
	if (!self->nameless)
		Py_CLEAR(self);
	return self;
}

struct category *category_named(const char *name)
{
	PyObject *text = PyUnicode_FromString(name);
	struct category *category = text ? create(text, 1) : NULL;

	Py_XDECREF(text);
	return category;
}

static int own_level(const struct category *self)
{
	return self->question.category[0] - 1;
}

static struct category *choose(struct category *self, PyObject *name, PyObject *level_name)
{
	if (name && Py_IS_TYPE(name, &category_type)) {
		self = (struct category *)name;
		name = NULL;
	}
	if (!name && !level_name)
		return (struct category *)Py_NewRef(self);
	if (name && !PyUnicode_Check(name))
		return (void *)PyErr_Format(PyExc_TypeError, "_category must be a str or Category");

	int level = level_name ? level_of(level_name) : own_level(self);
	if (level < 0)
		return NULL;

	PyObject *known = by_keyword[level], *key = name ? name : self->name;
	PyObject *found = Py_XNewRef(PyDict_GetItemWithError(known, key));
	if (found || PyErr_Occurred())
		return (struct category *)found;
	if (PyDict_GET_SIZE(known) >= CATEGORIES_MAX)
		PyDict_Clear(known);
	found = (PyObject *)create(key, level);
	if (found && PyDict_SetItem(known, key, found) < 0)
		Py_CLEAR(found);
	return (struct category *)found;
}

static int option_of(PyObject *key)
{
	if (PyUnicode_GET_LENGTH(key) && PyUnicode_READ_CHAR(key, 0) == '_')
		for (int option = 0; option < OPTIONS; option++)
			if (!PyUnicode_CompareWithASCIIString(key, option_names[option]))
				return option;
	return -1;
}

struct category *category_parse(struct category *self, struct keywords *keywords, unsigned allowed)
{
	PyObject *keys = keywords->keys;

	for (Py_ssize_t i = 0; keys && i < PyTuple_GET_SIZE(keys); i++) {
		int option = option_of(PyTuple_GET_ITEM(keys, i));

		if (option > OPTION_LEVEL && !(allowed >> option & 1))
			return (void *)PyErr_Format(PyExc_TypeError,
						    "%s does not apply to this kind of event",
						    option_names[option]);
		if (option >= 0 && keywords->values[i] != Py_None)
			keywords->options[option] = keywords->values[i];
	}
	return choose(self, keywords->options[OPTION_CATEGORY], keywords->options[OPTION_LEVEL]);
}

void category_add_keywords(struct values *values, PyObject *keys, PyObject *const *items)
{
	for (Py_ssize_t i = 0; keys && i < PyTuple_GET_SIZE(keys); i++)
		if (option_of(PyTuple_GET_ITEM(keys, i)) < 0)
			values_add(values, PyTuple_GET_ITEM(keys, i), items[i]);
}

static PyObject *category_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords)
{
	static char *names[] = { "name", "level", NULL };
	PyObject *name, *level_name = NULL;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "U|O:Category", names, &name, &level_name))
		return NULL;

	int level = level_name ? level_of(level_name) : 1;
	return level < 0 ? NULL : (PyObject *)create(name, level);
}

static void category_free(struct category *self)
{
	Py_XDECREF(self->nameless);
	Py_XDECREF(self->points);
	Py_XDECREF(self->coded);
	Py_XDECREF(self->name);
	PyObject_Free(self);
}

static PyObject *category_repr(struct category *self)
{
	return PyUnicode_FromFormat("weft.Category(%R, '%s')", self->name,
				    level_names[own_level(self)]);
}

static PyObject *get_name(struct category *self, void *Py_UNUSED(closure))
{
	return Py_NewRef(self->name);
}

static PyObject *get_level(struct category *self, void *Py_UNUSED(closure))
{
	return PyUnicode_FromString(level_names[own_level(self)]);
}

PyTypeObject category_type = {
	PyVarObject_HEAD_INIT(NULL, 0).tp_name = "weft.Category",
	.tp_doc =
		"Category(name, level='info')\n--\n\nEvents that are switched on and off together.",
	.tp_basicsize = sizeof(struct category),
	.tp_new = category_new,
	.tp_dealloc = (destructor)category_free,
	.tp_repr = (reprfunc)category_repr,
	.tp_methods = events_methods,
	.tp_getset = (PyGetSetDef[]){ { "name", (getter)get_name },
				      { "level", (getter)get_level },
				      { 0 } },
};

int category_setup(void)
{
	for (int level = 0; level < LEVELS; level++)
		if (!(by_keyword[level] = PyDict_New()))
			return -1;
	return PyType_Ready(&point_type) < 0 ? -1 : PyType_Ready(&category_type);
}
