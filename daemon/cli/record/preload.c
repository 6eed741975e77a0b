#include "cli/record/preload.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <weft_wire.h>

#include "base/log.h"
#include "base/program.h"
#include "base/units.h"

static bool libc, functions;
static int64_t depth, least_ns;

static const char *parse_depth(const char *text, void *target)
{
	return units_parse_count(text, target) < 0 || depth < 1 || depth > WIRE_DEPTH_MAX
		       ? "a number from 1 to 250"
		       : NULL;
}

const struct option_spec preload_options[] = {
	{ "libc", 0, OPTION_FLAG, &libc, NULL, "trace COMMAND's blocking calls of libc" },
	{ "functions", 0, OPTION_FLAG, &functions, NULL,
	  "trace code built with -finstrument-functions" },
	{ "depth", 0, OPTION_CUSTOM, &depth, "N", "... only to this depth of calls (200)",
	  parse_depth },
	{ "min-duration", 0, OPTION_DURATION, &least_ns, "DURATION",
	  "... only calls that take this long" },
	{ 0 },
};

bool preload_is_wanted(void)
{
	return libc || functions || depth || least_ns;
}

/* In the build folder, in an installation that was moved, or where it was installed. */
static char *find_library(const char *name)
{
	static const char *const beside[] = { "client/.libs", "../lib" };

	for (size_t i = 0; i < COUNT_OF(beside); i++) {
		char *folder = program_beside(beside[i]), *path = mem_printf("%s/%s", folder, name);

		free(folder);
		if (access(path, R_OK) == 0)
			return path;
		free(path);
	}
	return mem_printf(LIBDIR "/%s", name);
}

static int preload(const char *name)
{
	const char *earlier = getenv("LD_PRELOAD");
	char *path = find_library(name), *list = mem_printf("%s %s", earlier ? earlier : "", path);
	bool usable = access(path, R_OK) == 0 && !strpbrk(path, " :");

	if (usable)
		setenv("LD_PRELOAD", list + !earlier, 1);
	else
		log_error(
			"cannot preload %s (install weft again, in a folder whose path has no space or colon)",
			path);
	free(list);
	free(path);
	return usable ? EXIT_DONE : EXIT_FAILED;
}

static void pass(const char *variable, int64_t value)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRId64, value);
	if (value)
		setenv(variable, text, 1);
}

int preload_apply(void)
{
	pass("WEFT_FUNCTIONS_DEPTH", depth);
	pass("WEFT_FUNCTIONS_MIN_NS", least_ns);

	int status = libc ? preload("libweft-libc.so") : EXIT_DONE;
	return status || !(functions || depth || least_ns) ? status
							   : preload("libweft-functions.so");
}
