#include "cli/script/script.h"

#include <weft_wire.h>

#include "base/control.h"
#include "base/log.h"
#include "base/socket.h"
#include "format/marker.h"
#include "trace/fields.h"

/* A daemon that is stopped or stuck must not hang the script. It still gets the event later. */
#define PATIENCE_S 2

static const char *category = "shell";
static enum level level = LEVEL_INFO;

const struct option_spec script_options[] = {
	{ "category", 'c', OPTION_TEXT, &category, "NAME", "the event's category (shell)" },
	{ "level", 0, OPTION_CUSTOM, &level, "LEVEL",
	  "debug, info (default), critical or commercial", fields_level_option },
	{ 0 },
};

cJSON *script_event(const char *phase, const char *name)
{
	cJSON *event = cJSON_CreateObject();

	cJSON_AddStringToObject(event, "ph", phase);
	json_add_str(event, "name", (struct str){ name, strnlen(name, 2 * (size_t)WIRE_NAME_MAX) });
	json_add_str(event, "cat", str_from(category));
	cJSON_AddStringToObject(cJSON_AddObjectToObject(event, "weft"), "level",
				fields_level_name(level));
	cJSON_AddObjectToObject(event, "args");
	return event;
}

/* Numbers and booleans get their types by the rules for a marker's arguments. */
static cJSON *new_value(const char *text)
{
	char *pair = mem_printf("k=%s", text);
	struct marker marker = { .custom_args = str_from(pair) };
	struct arg arg;
	bool is_typed =
		marker_next_arg(&marker, &arg) && arg.type != ARG_TEXT && !marker.custom_args.len;

	free(pair);
	return is_typed ? cJSON_CreateRaw(text)
			: json_new_str((struct str){ text, strnlen(text, WIRE_TEXT_MAX + 8) });
}

int script_add_args(cJSON *event, int count, char **words)
{
	for (int i = 0; i < count; i++) {
		const char *equals = strchr(words[i], '=');

		if (!equals || equals == words[i]) {
			log_error("'%s' is not KEY=VALUE (put a name with spaces in quotes)",
				  words[i]);
			return EXIT_USAGE;
		}

		cJSON *key = json_new_str((struct str){ words[i], equals - words[i] });
		cJSON_AddItemToObject(json_get(event, "args"), key->valuestring,
				      new_value(equals + 1));
		cJSON_Delete(key);
	}
	return EXIT_DONE;
}

int script_connect(void)
{
	char dir[DIR_PATH_SIZE];
	int r = dir_resolve(dir, getenv("WEFT_DIR"));

	return r < 0 ? r : control_dial(dir, WIRE_TEXT_SOCKET, PATIENCE_S);
}

static int await_answer(int fd)
{
	char answer[256];
	ssize_t len = socket_receive(fd, answer, sizeof(answer), NULL);

	if (len == -EAGAIN || (len >= 3 && !memcmp(answer, "ok\n", 3)))
		return 0;
	if (len <= 0)
		return len ? (int)len : -ECONNRESET;
	log_warning("the daemon refused the event: %.*s", (int)len - 1, answer);
	return -EBADMSG;
}

int script_send(int fd, const char *directive, const cJSON *event)
{
	struct buf lines = { 0 };
	ssize_t sent = 0;

	buf_printf(&lines, "%s", directive);
	json_append_line(&lines, event);
	buf_printf(&lines, "@sync\n");
	for (size_t done = 0; done < lines.len && sent >= 0; done += MAX(sent, 0))
		sent = socket_send(fd, lines.data + done, lines.len - done, -1);
	buf_free(&lines);
	return sent < 0 ? (int)sent : await_answer(fd);
}

int script_emit(cJSON *event)
{
	int fd = script_connect(), r = fd < 0 ? fd : script_send(fd, "@caller\n", event);

	cJSON_Delete(event);
	if (fd >= 0)
		close(fd);
	if (r == 0 || r == -EBADMSG)
		return r ? EXIT_FAILED : EXIT_DONE;

	char dir[DIR_PATH_SIZE];
	if (control_find_dir(dir))
		return EXIT_FAILED;
	if (r == -EPERM || r == -EACCES) {
		control_refuse_dir(dir, r);
		return EXIT_FAILED;
	}
	log_error("cannot reach %s" WIRE_TEXT_SOCKET ": %s (start the daemon with 'weft start')",
		  dir, strerror(-r));
	return EXIT_NO_DAEMON;
}
