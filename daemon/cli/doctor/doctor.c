/* doctor.c - `weft doctor`: says why a program is not showing up. This half checks the daemon. */
#include "cli/doctor/doctor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <weft_wire.h>

#include "base/control.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"

static bool as_json;
static int64_t chosen_pid = -1;

static const struct option_spec options[] = {
	{ "pid", 'p', OPTION_COUNT, &chosen_pid, "PID", "also examine this process" },
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print one JSON document" },
	{ 0 },
};

void doctor_say(struct doctor *doctor, const char *check, enum verdict verdict, const char *format,
		...)
{
	static const char *const words[] = { "ok", "note", "problem" };
	cJSON *finding = json_add_row(doctor->findings);
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	cJSON_AddStringToObject(finding, "check", check);
	cJSON_AddStringToObject(finding, "verdict", words[verdict]);
	json_add_str(finding, "text", str_from(text));
	doctor->problems += verdict == VERDICT_PROBLEM;
}

unsigned doctor_check_refusals(struct doctor *doctor, pid_t pid)
{
	const cJSON *row;
	unsigned count = 0;

	cJSON_ArrayForEach (row, json_get(doctor->status, "refused")) {
		int64_t refused = json_get_int(row, "pid", 0);

		if (pid && pid != refused)
			continue;
		doctor_say(doctor, "refused", pid ? VERDICT_PROBLEM : VERDICT_NOTE,
			   "the daemon refused process %" PRId64 ": %s", refused,
			   json_get_text(row, "why", ""));
		count++;
	}
	return count;
}

/* By its state page: connecting could start a daemon that is socket-activated. */
static int read_page(const char *dir, struct wire_state *page)
{
	char path[DIR_PATH_SIZE];
	int fd = open(dir_join(path, dir, WIRE_STATE_FILE), O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	page->magic = 0;

	int r = fd < 0 ? -errno : file_read_at(fd, page, sizeof(*page), 0);
	file_close(&fd);
	return r < 0 ? r : page->magic == WIRE_MAGIC ? 0 : -EBADMSG;
}

static void look_elsewhere(struct doctor *doctor)
{
	char *own = mem_printf("/tmp/weft-%u", geteuid());
	const char *dirs[] = { DIR_SYSTEM, own };
	struct wire_state page;
	uid_t owner;

	for (size_t i = 0; i < COUNT_OF(dirs); i++)
		if (strcmp(dirs[i], doctor->dir) != 0 && dir_check(dirs[i], &owner) == 0 &&
		    read_page(dirs[i], &page) == 0 && page.configs[page.generation & 1].daemon_id)
			doctor_say(doctor, "directory", VERDICT_NOTE,
				   "another daemon uses %s (set WEFT_DIR to that to reach it)",
				   dirs[i]);
	free(own);
}

static void connect_to_daemon(struct doctor *doctor)
{
	const char *chosen = getenv("WEFT_DIR");
	int r = doctor->control_fd = control_try_connect(doctor->dir);

	if (r == -EPERM)
		doctor_say(
			doctor, "directory", VERDICT_PROBLEM,
			"%s is not trusted: another user owns it or what is in it, or can write to "
			"it (remove it, or set WEFT_DIR to a directory of your own)",
			doctor->dir);
	else if (r == -EACCES)
		doctor_say(doctor, "permissions", VERDICT_PROBLEM,
			   "%s is closed to you (set WEFT_DIR to a directory of your own)",
			   doctor->dir);
	else
		doctor_say(doctor, "directory", VERDICT_OK, "%s, %s", doctor->dir,
			   chosen && *chosen ? "from WEFT_DIR" : "the default");
	if (r < 0 && r != -EPERM && r != -EACCES)
		doctor_say(doctor, "daemon", VERDICT_PROBLEM,
			   "none is running: %s (start one with '%s')", strerror(-r),
			   strcmp(doctor->dir, DIR_SYSTEM) != 0
				   ? "weft start"
				   : "systemctl start weftd', or as root 'weft start");
	if (r >= 0 && control_call(r, control_request("status"), &doctor->status, NULL))
		doctor_say(doctor, "daemon", VERDICT_PROBLEM, "it gave no status (see its log)");
}

static void check_versions(struct doctor *doctor)
{
	const char *version = json_get_text(doctor->status, "version", "");
	int64_t protocol = json_get_int(doctor->status, "protocol", 0);

	doctor_say(doctor, "daemon", VERDICT_OK, "weftd %s, pid %" PRId64, version,
		   json_get_int(doctor->status, "pid", 0));
	if (protocol < WIRE_VERSION || strcmp(version, PACKAGE_VERSION) != 0)
		doctor_say(doctor, "protocol", VERDICT_PROBLEM,
			   "the daemon is %s with protocol %" PRId64
			   ", and this is " PACKAGE_VERSION " with %u (restart the daemon)",
			   version, protocol, WIRE_VERSION);
	else
		doctor_say(doctor, "protocol", VERDICT_OK, "version %" PRId64, protocol);
}

static void check_client_files(struct doctor *doctor)
{
	char path[DIR_PATH_SIZE];
	struct wire_state page;
	struct stat clients, info;
	int r = read_page(doctor->dir, &page);

	if (r == 0 && (stat(dir_join(path, doctor->dir, WIRE_CLIENTS_DIR), &clients) < 0 ||
		       stat(dir_join(path, doctor->dir, WIRE_STATE_FILE), &info) < 0 ||
		       access(dir_join(path, doctor->dir, WIRE_EVENTS_SOCKET), W_OK) < 0))
		r = -errno;
	else if (r == 0 && (!dir_is_closed(&clients) || !dir_is_closed(&info) ||
			    info.st_uid != clients.st_uid))
		r = -EPERM;
	if (r < 0)
		doctor_say(doctor, "permissions", VERDICT_PROBLEM,
			   "programs cannot use the state page and socket in %s" WIRE_CLIENTS_DIR
			   ": %s (remove that directory and restart the daemon)",
			   doctor->dir,
			   r == -EPERM ? "their owner or mode was changed" : strerror(-r));
	else
		doctor_say(doctor, "permissions", VERDICT_OK, "you see %s",
			   json_get_bool(doctor->status, "admin") ? "every user's processes"
								  : "your own processes");
}

static void check_recording(struct doctor *doctor)
{
	const cJSON *status = doctor->status;
	const char *categories = json_get_text(status, "categories", "");
	const char *full = json_get_text(json_get(status, "buffer"), "cannot_grow", NULL);

	if (json_get_bool(status, "recording"))
		doctor_say(doctor, "recording", VERDICT_OK, "%s, from level %s",
			   *categories ? categories : "all categories",
			   json_get_text(status, "level", ""));
	else
		doctor_say(doctor, "recording", VERDICT_PROBLEM,
			   "it is stopped (start it with 'weft start')");
	if (full)
		doctor_say(doctor, "buffer", VERDICT_PROBLEM,
			   "it cannot grow: %s (make room in %s)", full, doctor->dir);
}

static void check_clock(struct doctor *doctor)
{
	struct buf text = { 0 };

	file_load("/sys/devices/system/clocksource/clocksource0/current_clocksource", 64, &text);

	char *rest = buf_text(&text), *source = strsep(&rest, "\n");
	bool is_fast = !strcmp(source, WIRE_COUNTER_SOURCE);
	doctor_say(doctor, "clock", is_fast ? VERDICT_OK : VERDICT_NOTE, "%s; the kernel's is %s%s",
		   json_get_text(doctor->status, "clock", ""), *source ? source : "unknown",
		   is_fast ? "" : ", not the cycle counter, so an event costs more");
	buf_free(&text);
}

static void print(const struct doctor *doctor)
{
	const cJSON *finding;

	cJSON_ArrayForEach (finding, doctor->findings) {
		char text[2048];

		printf("%-8s %-12s %s\n", json_get_text(finding, "verdict", ""),
		       json_get_text(finding, "check", ""),
		       text_escape(text, sizeof(text),
				   str_from(json_get_text(finding, "text", ""))));
	}
	if (!doctor->problems && chosen_pid < 0)
		puts("\nThe daemon is well. If a program is missing, run 'weft doctor --pid N'.");
}

static void examine(struct doctor *doctor)
{
	connect_to_daemon(doctor);
	look_elsewhere(doctor);
	if (doctor->status) {
		check_versions(doctor);
		check_client_files(doctor);
		check_recording(doctor);
		check_clock(doctor);
	}
	if (chosen_pid > 0)
		doctor_check_process(doctor, (pid_t)chosen_pid);
	else
		doctor_check_refusals(doctor, 0);
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	struct doctor doctor = { 0 };

	if (!chosen_pid || chosen_pid > INT32_MAX) {
		log_error("--pid cannot be '%" PRId64 "' (give a pid, such as 4711)", chosen_pid);
		return EXIT_USAGE;
	}
	if (control_find_dir(doctor.dir))
		return EXIT_FAILED;

	cJSON *report = cJSON_CreateObject();
	doctor.findings = cJSON_AddArrayToObject(report, "findings");
	examine(&doctor);
	json_add_int(report, "problems", doctor.problems);
	if (as_json)
		json_print(report);
	else
		print(&doctor);

	int status = !doctor.status ? EXIT_NO_DAEMON : doctor.problems ? EXIT_FAILED : EXIT_DONE;
	file_close(&doctor.control_fd);
	cJSON_Delete(doctor.status);
	cJSON_Delete(report);
	return status;
}

const struct command command_doctor = {
	.usage = { .command = "weft doctor",
		   .summary = "say why a program is not showing up",
		   .details =
			   "It changes nothing. It exits with 1 if it finds a problem, and 3 with no daemon.",
		   .examples = "weft doctor --pid 4711",
		   .options = options },
	.run = run,
};
