/* settings.h - how the daemon was asked to run. */
#pragma once
#include <sys/types.h>

#include "base/quota.h"
#include "server/config.h"
#include "trace/event.h"

struct settings {
	int64_t buffer_bytes;
	const char *dump_dir;
	int64_t dump_max_count, dump_max_bytes;
	const char *storage_dir;
	const char *categories;
	enum level level;
	unsigned kernel_sources;
	bool paused;
	bool stops_when_full;
	bool use_clock_gettime;
	bool has_admin_group, admin_group_is_chosen;
	gid_t admin_group;
	int64_t user_limits[QUOTA_KINDS];
	int64_t user_capture_bytes;
	/* For `weft record`: nothing is kept on disk or logged, writers wait for room, and the
	 * daemon ends with its parent and removes its directory. */
	bool is_private;
	struct config *config; /* the file, for its other sections */
};

/* Reads the command line and the config file; exits after --help, --check-config or a mistake. */
struct settings *settings_parse(int argc, char **argv);
/* Reads both again. Returns NULL after logging a mistake. */
struct settings *settings_load(bool is_private);
void settings_free(struct settings *settings);

/* Where the daemon keeps what must survive a reboot. The caller frees it. */
char *settings_state_dir(const char *runtime_dir);
/* The dump directory, which depends on the runtime directory if none was given. The caller frees
 * it. */
char *settings_dump_dir(const struct settings *settings, const char *runtime_dir);

/* Lets the admin group, if there is one, read a file or directory that the daemon has made. */
void settings_share(const struct settings *settings, const char *path);
/* Makes a directory and its missing parents, for the daemon and that group. Returns 0 or -errno. */
int settings_make_dir(const struct settings *settings, const char *path);
