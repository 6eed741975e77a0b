/* command.h - the commands of `weft`: one file and one row of commands.def each. */
#pragma once
#include "base/json.h"
#include "base/log.h"
#include "base/options.h"
#include "base/text.h"

/* A string of a JSON report, safe to print. */
#define TEXT_OF(object, key) TEXT_SAFE(str_from(json_get_text(object, key, "")))

struct command {
	struct usage usage;
	/* Gets the operands, with the options already in their targets. Returns the exit status. */
	int (*run)(int argc, char **argv);
};

#define COMMAND(name) extern const struct command command_##name;
#include "cli/commands.def"
#undef COMMAND
