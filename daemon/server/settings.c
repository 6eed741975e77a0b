#include "server/settings.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <unistd.h>
#include <weft_dir.h>

#include "base/file.h"
#include "base/log.h"
#include "server/server.h"
#include "trace/fields.h"
#include "trace/store/store.h"

#define CONFIG_FILE "/weft/weftd.conf"
#define CONFIG_MAX MIB

static const struct settings defaults = {
	.buffer_bytes = 64 * MIB,
	.dump_max_count = 100,
	.dump_max_bytes = GIB,
	.categories = "",
	.level = LEVEL_INFO,
	.user_limits = { [QUOTA_CONNECTIONS] = 4096,
			 [QUOTA_REQUESTS] = 32,
			 [QUOTA_SNAPSHOTS] = 4,
			 [QUOTA_MEMORY] = 256 * MIB },
	.user_capture_bytes = 256 * MIB,
};

/* What the option tables write to. */
static struct settings settings;
static const char *config_path;
static bool wants_check, wants_version;

static int argument_count;
static char **arguments;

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

static const char *parse_categories(const char *text, void *target)
{
	*(const char **)target = text;
	return strlen(text) > RECORDER_FILTER_MAX
		       ? "at most 1,000 bytes; use patterns such as 'net*'"
		       : NULL;
}

static const char *parse_group(const char *text, void *target)
{
	struct settings *out = target;
	int64_t number = 0;

	out->has_admin_group = *text;
	out->admin_group_is_chosen = true;
	if (!*text)
		return NULL;
	if (units_parse_count(text, &number) < 0) {
		struct group *group = getgrnam(text);

		number = group ? group->gr_gid : UINT32_MAX;
	}
	out->admin_group = (gid_t)number;
	return number < UINT32_MAX ? NULL : "the name or number of a group that exists";
}

static const struct option_spec keys[] = {
	{ "buffer", 0, OPTION_CUSTOM, &settings.buffer_bytes, "SIZE",
	  "how much history to keep (64M)", parse_buffer },
	{ "dump-dir", 0, OPTION_TEXT, &settings.dump_dir, "DIR",
	  "where signals and triggers put their dumps" },
	{ "storage-dir", 0, OPTION_TEXT, &settings.storage_dir, "DIR",
	  "keep a file of hotness counters there for each run" },
	{ "dump-max-count", 0, OPTION_COUNT, &settings.dump_max_count, "N",
	  "how many dumps to keep there; the oldest go first (100)" },
	{ "dump-max-size", 0, OPTION_SIZE, &settings.dump_max_bytes, "SIZE",
	  "and how much room they may take (1G)" },
	{ "paused", 0, OPTION_FLAG, &settings.paused, NULL, "record nothing until 'weft start'" },
	{ "stop-when-full", 0, OPTION_FLAG, &settings.stops_when_full, NULL,
	  "keep the oldest events, and count later ones as lost" },
	{ "categories", 0, OPTION_CUSTOM, &settings.categories, "LIST",
	  "record only these: 'db,net*,-net.verbose'", parse_categories },
	{ "level", 0, OPTION_CUSTOM, &settings.level, "LEVEL",
	  "the lowest to record: debug, info (default), critical, commercial",
	  fields_level_option },
	{ "kernel", 0, OPTION_CUSTOM, &settings.kernel_sources, "LIST", KERNEL_SOURCES_HELP,
	  kernel_sources_option },
	{ "admin-group", 0, OPTION_CUSTOM, &settings, "GROUP",
	  "its members see and control everything (the system's: weft)", parse_group },
	{ "user-connections", 0, OPTION_COUNT, &settings.user_limits[QUOTA_CONNECTIONS], "N",
	  "traced processes and text streams of one user (4096)" },
	{ "user-memory", 0, OPTION_SIZE, &settings.user_limits[QUOTA_MEMORY], "SIZE",
	  "pool tables and unread replies of one user (256M)" },
	{ "user-requests", 0, OPTION_COUNT, &settings.user_limits[QUOTA_REQUESTS], "N",
	  "control connections of one user who is no admin (32)" },
	{ "user-snapshots", 0, OPTION_COUNT, &settings.user_limits[QUOTA_SNAPSHOTS], "N",
	  "dumps and captures that such a user may have open (4)" },
	{ "user-capture-size", 0, OPTION_SIZE, &settings.user_capture_bytes, "SIZE",
	  "how large each of those captures may grow (256M)" },
	{ "clock", 0, OPTION_CUSTOM, &settings.use_clock_gettime, "CLOCK",
	  "auto (the cycle counter, if the kernel uses it) or clock_gettime", parse_clock },
	{ 0 },
};

static void apply_quotas(struct server *server, const struct config *config UNUSED)
{
	memcpy(server->quotas.limits, server->settings->user_limits, sizeof(server->quotas.limits));
}

const struct config_kind config_daemon = {
	.word = "daemon",
	.options = keys,
	.draft = &settings,
	.defaults = &defaults,
	.size = sizeof(settings),
	.apply = apply_quotas,
};

static const struct option_spec options[] = {
	{ .type = OPTION_GROUP, .target = (void *)keys },
	{ "config", 0, OPTION_TEXT, &config_path, "FILE", "read the settings from this file" },
	{ "check-config", 0, OPTION_FLAG, &wants_check, NULL, "only say whether they are right" },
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
		"dump directory, and SIGUSR2 a timed capture; SIGHUP reloads; SIGTERM and SIGINT stop it.\n"
		"WEFT_DIR chooses the runtime directory.\n"
		"The system's daemon reads " SYSCONFDIR CONFIG_FILE ", and any other\n"
		"~/.config" CONFIG_FILE ". Its keys are these options; the command line wins.",
	.examples = "weftd --buffer 256M --dump-dir /var/tmp/dumps",
	.options = options,
};

static bool serves_the_system(void)
{
	char dir[DIR_PATH_SIZE];

	return dir_resolve(dir, getenv("WEFT_DIR")) == 0 && !strcmp(dir, DIR_SYSTEM);
}

static char *find_config(void)
{
	const char *config_home = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

	if (config_path)
		return mem_printf("%s", config_path);
	if (serves_the_system())
		return mem_printf("%s", SYSCONFDIR CONFIG_FILE);
	if (config_home && *config_home)
		return mem_printf("%s" CONFIG_FILE, config_home);
	return mem_printf("%s/.config" CONFIG_FILE, home ? home : "");
}

static struct config *read_config(const char *path, bool is_private)
{
	struct config_error error;
	struct buf text = { 0 };
	struct config *config = NULL;
	int r = is_private && !config_path ? 0 : file_load(path, CONFIG_MAX, &text);

	/* A default file need not be there, nor a home that belongs to somebody else be open. */
	if (r < 0 && (config_path || access(path, F_OK) == 0))
		log_error("cannot read %s: %s (name another file with --config)", path,
			  strerror(-r));
	else if (!(config = config_parse(buf_str(&text), &error)))
		log_error("%s:%u: %s", path, error.line, error.message);
	else if (wants_check)
		printf(r < 0 ? "%s is absent, so the defaults hold\n" : "%s is right\n", path);
	buf_free(&text);
	return config;
}

struct settings *settings_load(bool is_private)
{
	char *path = find_config();
	struct config *config = read_config(path, is_private);

	free(path);
	if (!config)
		return NULL;
	settings = *(const struct settings *)config_get(config, &config_daemon);
	if (!options_parse_again(&usage, argument_count, arguments)) {
		config_free(config);
		return NULL;
	}
	if (!settings.admin_group_is_chosen && serves_the_system() &&
	    parse_group(PACKAGE, &settings))
		settings.has_admin_group = false;
	settings.config = config;
	return mem_copy(&settings, sizeof(settings));
}

struct settings *settings_parse(int argc, char **argv)
{
	argument_count = argc;
	arguments = argv;
	options_parse(&usage, argc, argv);
	if (wants_version) {
		puts(PACKAGE_STRING);
		exit(EXIT_DONE);
	}

	struct settings *loaded = settings_load(settings.is_private);
	if (!loaded)
		exit(EXIT_USAGE);
	if (wants_check) {
		settings_free(loaded);
		exit(EXIT_DONE);
	}
	return loaded;
}

void settings_free(struct settings *loaded)
{
	config_free(loaded->config);
	free(loaded);
}

/* The variable is a list, and may be that of another service, which ran `weft start`. */
static char *find_service_dir(void)
{
	const char *list = getenv("STATE_DIRECTORY");
	char *copy = mem_printf("%s", list ? list : ""), *found = NULL;

	for (char *rest = copy, *dir; !found && (dir = strsep(&rest, ":"));)
		if (strrchr(dir, '/') && !strcmp(strrchr(dir, '/'), "/" PACKAGE))
			found = mem_printf("%s", dir);
	free(copy);
	return found;
}

char *settings_state_dir(const char *runtime_dir)
{
	const char *own_dir = getenv("WEFT_DIR");
	const char *state_home = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

	if (own_dir && *own_dir && strcmp(runtime_dir, DIR_SYSTEM) != 0)
		return mem_printf("%s", runtime_dir);

	char *service_dir = find_service_dir();
	if (service_dir)
		return service_dir;
	if (geteuid() == 0)
		return mem_printf("/var/lib/weft");
	if (state_home && *state_home)
		return mem_printf("%s/weft", state_home);
	return home && *home ? mem_printf("%s/.local/state/weft", home)
			     : mem_printf("%s", runtime_dir);
}

char *settings_dump_dir(const struct settings *chosen, const char *runtime_dir)
{
	char *state_dir = settings_state_dir(runtime_dir);
	char *dir = chosen->dump_dir ? mem_printf("%s", chosen->dump_dir)
				     : mem_printf("%s/dumps", state_dir);
	/* Its paths are shown to users who stand in other folders. */
	char *here = *dir == '/' ? NULL : getcwd(NULL, 0);
	char *whole = here ? mem_printf("%s/%s", here, dir) : mem_printf("%s", dir);

	free(here);
	free(dir);
	free(state_dir);
	return whole;
}

void settings_share(const struct settings *chosen, const char *path)
{
	struct stat info;

	if (!chosen->has_admin_group)
		return;

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0 || fstat(fd, &info) < 0 || fchown(fd, -1, chosen->admin_group) < 0 ||
	    fchmod(fd, S_ISDIR(info.st_mode) ? 0750 : 0640) < 0)
		log_warning("admins cannot read %s: %s (add the daemon's user to the admin group)",
			    path, strerror(errno));
	file_close(&fd);
}

int settings_make_dir(const struct settings *chosen, const char *path)
{
	char *copy = mem_printf("%s/", path);
	int r = 0;

	for (char *slash = copy; r == 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (access(copy, F_OK) == 0)
			continue;
		if (mkdir(copy, 0700) == 0)
			settings_share(chosen, copy);
		else
			r = -errno;
	}
	free(copy);
	return r;
}
