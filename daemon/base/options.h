/* options.h - table-driven command lines: one table gives parsing, --help and suggestions. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum option_type {
	OPTION_END,
	OPTION_FLAG,	 /* bool */
	OPTION_TEXT,	 /* const char * */
	OPTION_COUNT,	 /* int64_t */
	OPTION_SIZE,	 /* int64_t, in bytes */
	OPTION_DURATION, /* int64_t, in ns */
	OPTION_CUSTOM,	 /* `parse` fills `target`; it may be given many times */
	OPTION_GROUP,	 /* `target` is another table, shared between commands */
};

struct option_spec {
	const char *name;
	char letter;
	enum option_type type;
	void *target;
	const char *value; /* its placeholder in the help, such as "FILE" */
	const char *help;  /* NULL hides an option that only weft's own programs pass */
	/* Returns NULL, or what a right value looks like: "a pid, such as 4711". */
	const char *(*parse)(const char *text, void *target);
};

struct usage {
	const char *command;		   /* "weft dump" */
	const char *operands;		   /* "[FILE...]"; NULL refuses any */
	const char *summary;		   /* one line, lower case, no full stop */
	const char *details;		   /* optional paragraphs */
	const char *examples;		   /* one command a line */
	const struct option_spec *options; /* ends with { 0 }; may be NULL */
	bool runs_command;		   /* the first operand ends the options */
};

/* Fills the targets and returns the index of the first operand in `argv`, which it reorders.
 * Exits after --help, and with EXIT_USAGE after a mistake. */
int options_parse(const struct usage *usage, int argc, char **argv);
/* For a command line that has passed once. Returns false if a value is no longer right. */
bool options_parse_again(const struct usage *usage, int argc, char **argv);

/* Parses one value, as in a config file. Returns NULL, or what a right value looks like. */
const char *options_set(const struct option_spec *option, const char *text);
