/* config.h - the config file: INI, whose keys are the long options of option tables.
 * Reading checks everything and changes nothing. Loop thread only.
 *
 * To add a kind of section, define a `const struct config_kind config_NAME` and list it in
 * sections.def. */
#pragma once
#include "base/options.h"
#include "base/str.h"

struct server;
struct config;

struct config_kind {
	const char *word; /* "trigger", for [trigger NAME] */
	bool is_named;	  /* a file may have many of these, but only one without a name */
	/* The options point into `draft`, which is set to `defaults` (zeros if NULL) at the head of
	 * a section and copied at its end. Text in it lasts as long as the config. */
	const struct option_spec *options;
	void *draft;
	const void *defaults;
	size_t size;
	/* Optional. Returns NULL, or what is wrong with a whole section and how to mend it. */
	const char *(*check)(void *values, const char *name);
	/* Optional. Frees what custom options allocated. */
	void (*release)(void *values);
	/* Optional. Called once the daemon is up and after each reload, even if the file has no
	 * such section. The config before it is freed afterwards. */
	void (*apply)(struct server *server, const struct config *config);
};

#define SECTION(name) extern const struct config_kind config_##name;
#include "server/sections.def"
#undef SECTION

struct config_section {
	const struct config_kind *kind;
	const char *name; /* "" unless its kind is named */
	void *values;
};

struct config {
	ARRAY(struct config_section) sections; /* in the file's order */
	ARRAY(char *) texts;
};

struct config_error {
	unsigned line;
	char message[512];
};

/* Keys above the first heading belong to [daemon]. Returns NULL after filling `error`. */
struct config *config_parse(struct str text, struct config_error *error);
void config_free(struct config *config); /* accepts NULL */

/* The values of a kind's only section, or else its defaults. */
const void *config_get(const struct config *config, const struct config_kind *kind);

void config_apply(const struct config *config, struct server *server);
