#include "server/timed.h"

#include "base/log.h"
#include "server/dump_dir.h"
#include "trace/fields.h"
#include "trace/kernel/sources.h"

#define DURATION "5s"
#define ITERATIONS_DURATION "10m" /* in case they never come */

/* Each is checked here, and passed on as it was written. */
enum key {
	KEY_DURATION,
	KEY_WARMUP,
	KEY_ITERATIONS,
	KEY_FROM_STEP,
	KEY_WARMUP_ITERATIONS,
	KEY_LOOP,
	KEY_CATEGORIES,
	KEY_LEVEL,
	KEY_KERNEL,
	KEY_PROCESS,
	KEY_UNIT,
	KEYS
};

struct timed {
	uv_process_t process;
	struct server *server;
	char *path;
	int64_t time_ns;
};

static const char *draft[KEYS];

static const char *take(const char *text, void *target, const char *problem)
{
	*(const char **)target = text;
	return problem;
}

static const char *parse_duration(const char *text, void *target)
{
	int64_t ns;

	return take(
		text, target,
		options_set(&(struct option_spec){ .type = OPTION_DURATION, .target = &ns }, text));
}

static const char *parse_count(const char *text, void *target)
{
	int64_t count;

	return take(
		text, target,
		options_set(&(struct option_spec){ .type = OPTION_COUNT, .target = &count }, text));
}

static const char *parse_level(const char *text, void *target)
{
	enum level level;

	return take(text, target, fields_level_option(text, &level));
}

static const char *parse_kernel(const char *text, void *target)
{
	unsigned sources;

	return take(text, target, kernel_sources_option(text, &sources));
}

#define CHECKED(key, name, parse) [key] = { name, 0, OPTION_CUSTOM, &draft[key], "", "", parse }
#define TEXT(key, name) [key] = { name, 0, OPTION_TEXT, &draft[key], "", "" }

static const struct option_spec keys[KEYS + 1] = {
	CHECKED(KEY_DURATION, "duration", parse_duration),
	CHECKED(KEY_WARMUP, "warmup", parse_duration),
	CHECKED(KEY_ITERATIONS, "iterations", parse_count),
	CHECKED(KEY_FROM_STEP, "from-step", parse_count),
	CHECKED(KEY_WARMUP_ITERATIONS, "warmup-iterations", parse_count),
	TEXT(KEY_LOOP, "loop"),
	TEXT(KEY_CATEGORIES, "categories"),
	CHECKED(KEY_LEVEL, "level", parse_level),
	CHECKED(KEY_KERNEL, "kernel", parse_kernel),
	TEXT(KEY_PROCESS, "process"),
	TEXT(KEY_UNIT, "unit"),
};

static const char *check_section(void *section, const char *name UNUSED)
{
	const char *const *values = section;

	return !values[KEY_ITERATIONS] && (values[KEY_FROM_STEP] || values[KEY_WARMUP_ITERATIONS] ||
					   values[KEY_LOOP])
		       ? "it does not say how many iterations (add 'iterations = 5')"
		       : NULL;
}

static const char *const nothing[KEYS];

const struct config_kind config_capture = {
	.word = "capture",
	.options = keys,
	.draft = draft,
	.defaults = nothing,
	.size = sizeof(draft),
	.check = check_section,
};

static void on_closed(uv_handle_t *handle)
{
	struct timed *timed = CONTAINER_OF(handle, struct timed, process);

	timed->server->timed = NULL;
	free(timed->path);
	free(timed);
}

static void on_exit_of_weft(uv_process_t *process, int64_t status UNUSED, int signal_number UNUSED)
{
	struct timed *timed = CONTAINER_OF(process, struct timed, process);

	if (access(timed->path, F_OK) == 0) {
		cJSON *record = cJSON_CreateObject();

		cJSON_AddStringToObject(record, "cause", "capture");
		json_add_wide(record, "time_ns", timed->time_ns);
		dump_dir_add(timed->server, timed->path, record, 0);
	} else {
		log_error("could not write %s (see above, or try 'weft record')", timed->path);
	}
	uv_close((uv_handle_t *)process, on_closed);
}

static int spawn(struct timed *timed)
{
	const char *const *values = config_get(timed->server->settings->config, &config_capture);
	char *arguments[KEYS + 6] = { "weft", "record", "--unattended", "-o", timed->path };
	char **given = arguments + 5, **next = given;
	uv_stdio_container_t stdio[] = { { UV_IGNORE },
					 { UV_IGNORE },
					 { UV_INHERIT_FD, { .fd = STDERR_FILENO } } };

	for (size_t i = 0; i < KEYS; i++)
		if (values[i])
			*next++ = mem_printf("--%s=%s", keys[i].name, values[i]);
	if (!values[KEY_DURATION])
		*next++ = mem_printf("--duration=%s",
				     values[KEY_ITERATIONS] ? ITERATIONS_DURATION : DURATION);

	uv_process_options_t options = { .exit_cb = on_exit_of_weft,
					 .args = arguments,
					 .stdio = stdio,
					 .stdio_count = COUNT_OF(stdio) };
	int r = server_run_weft(timed->server, &timed->process, options);
	while (next > given)
		free(*--next);
	return r;
}

void timed_start(struct server *server)
{
	if (server->timed) {
		log_warning("no capture for this signal: one is under way already");
		return;
	}

	int r = settings_make_dir(server->settings, server->dump_dir);
	if (r < 0) {
		log_error("cannot make %s: %s (choose another with --dump-dir)", server->dump_dir,
			  strerror(-r));
		return;
	}

	struct timed *timed = server->timed = MEM_NEW(struct timed);
	timed->server = server;
	timed->path = dump_dir_new_path(server, "capture");
	timed->time_ns = units_now_ns(CLOCK_REALTIME);
	if (spawn(timed) < 0)
		uv_close((uv_handle_t *)&timed->process, on_closed);
}

void timed_stop(struct server *server)
{
	if (server->timed && !uv_is_closing((uv_handle_t *)&server->timed->process))
		uv_process_kill(&server->timed->process, SIGTERM);
}
