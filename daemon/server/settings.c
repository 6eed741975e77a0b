#include "server/settings.h"

#include <grp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"
#include "trace/fields.h"
#include "trace/store.h"

static struct settings settings = { .buffer_bytes = 64 * MIB,
				    .categories = "",
				    .level = LEVEL_INFO };
static bool wants_version;

static const char *parse_buffer(const char *text, void *target)
{
	int64_t *bytes = target;

	return units_parse_size(text, bytes) < 0 || *bytes < STORE_SIZE_MIN ||
			       *bytes > STORE_SIZE_MAX
		       ? "a size from 256K to 256G, such as 64M"
		       : NULL;
}

static const char *parse_clock(const char *text, void *target)
{
	*(bool *)target = !strcasecmp(text, "clock_gettime");
	return *(bool *)target || !strcasecmp(text, "auto") ? NULL : "auto or clock_gettime";
}

static const char *parse_group(const char *text, void *target)
{
	struct settings *out = target;
	struct group *group = getgrnam(text);
	int64_t number = 0;

	if (!group && (units_parse_count(text, &number) < 0 || number >= UINT32_MAX))
		return "the name or number of a group that exists";
	out->has_admin_group = true;
	out->admin_group = group ? group->gr_gid : (gid_t)number;
	return NULL;
}

static const struct option_spec options[] = {
	{ "buffer", 0, OPTION_CUSTOM, &settings.buffer_bytes, "SIZE",
	  "how much history to keep (64M)", parse_buffer },
	{ "dump-dir", 0, OPTION_TEXT, &settings.dump_dir, "DIR",
	  "where signals and triggers put their dumps" },
	{ "paused", 0, OPTION_FLAG, &settings.paused, NULL, "record nothing until 'weft start'" },
	{ "categories", 0, OPTION_TEXT, &settings.categories, "LIST",
	  "record only these: 'db,net*,-net.verbose'" },
	{ "level", 0, OPTION_CUSTOM, &settings.level, "LEVEL",
	  "the lowest to record: debug, info (default), critical, commercial",
	  fields_level_option },
	{ "admin-group", 0, OPTION_CUSTOM, &settings, "GROUP",
	  "its members see and control everything", parse_group },
	{ "clock", 0, OPTION_CUSTOM, &settings.use_clock_gettime, "CLOCK",
	  "auto (the cycle counter, if the kernel uses it) or clock_gettime", parse_clock },
	{ "private", 0, OPTION_FLAG, &settings.is_private, NULL,
	  "serve one 'weft record', which passes this itself" },
	{ "version", 0, OPTION_FLAG, &wants_version, NULL, "show the version" },
	{ 0 },
};

static const struct usage usage = {
	.command = "weftd",
	.summary = "keep the recent past of every traced process",
	.details =
		"It stays in the foreground, and records from the start. SIGUSR1 writes a dump into the\n"
		"dump directory; SIGTERM and SIGINT stop it. WEFT_DIR chooses the runtime directory.",
	.examples = "weftd --buffer 256M --dump-dir /var/tmp/dumps",
	.options = options,
};

const struct settings *settings_parse(int argc, char **argv)
{
	options_parse(&usage, argc, argv);
	if (wants_version) {
		puts(PACKAGE_STRING);
		exit(EXIT_DONE);
	}
	return &settings;
}

char *settings_dump_dir(const struct settings *chosen, const char *runtime_dir)
{
	const char *service_dir = getenv("STATE_DIRECTORY"), *own_dir = getenv("WEFT_DIR");
	const char *state_home = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

	if (chosen->dump_dir)
		return mem_printf("%s", chosen->dump_dir);
	if (own_dir && *own_dir)
		return mem_printf("%s/dumps", runtime_dir);
	if (service_dir && *service_dir)
		return mem_printf("%s/dumps", service_dir);
	if (geteuid() == 0)
		return mem_printf("/var/lib/weft/dumps");
	if (state_home && *state_home)
		return mem_printf("%s/weft/dumps", state_home);
	return home && *home ? mem_printf("%s/.local/state/weft/dumps", home)
			     : mem_printf("%s/dumps", runtime_dir);
}
