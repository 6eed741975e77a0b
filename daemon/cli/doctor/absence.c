/* absence.c - `weft doctor --pid`: follows the steps by which a program reaches the daemon,
 * through /proc, and stops at the first that failed. */
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <weft_wire.h>

#include "base/file.h"
#include "base/units.h"
#include "cli/doctor/doctor.h"

#define PROBLEM(check, ...) doctor_say(patient->doctor, check, VERDICT_PROBLEM, __VA_ARGS__)

struct patient {
	struct doctor *doctor;
	pid_t pid;
	uid_t uid;
	struct buf maps, status;
	char path[PATH_MAX + 64];
};

static const char *path_of(struct patient *patient, const char *name)
{
	snprintf(patient->path, sizeof(patient->path), "/proc/%d/%s", patient->pid, name);
	return patient->path;
}

static int load(struct patient *patient, const char *name, struct buf *out)
{
	int r = file_load(path_of(patient, name), 64 * MIB, out);

	buf_text(out);
	return r;
}

/* The number in column `column`, from 0, after `label` in its status; or 0. */
static unsigned long status_number(const struct patient *patient, const char *label, int column)
{
	char *at = strstr(patient->status.data, label);
	unsigned long number = 0;

	for (at = at ? at + strlen(label) : NULL; at && column >= 0; column--)
		number = strtoul(at, &at, 10);
	return number;
}

static bool has_mapped(const struct patient *patient, const char *name)
{
	return strstr(patient->maps.data, name);
}

/* Linked statically, the library leaves its variable among the program's strings. */
static bool has_library_inside(struct patient *patient)
{
	int fd = open(path_of(patient, "exe"), O_RDONLY | O_CLOEXEC);
	off_t size = lseek(fd, 0, SEEK_END);
	void *bytes = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
	bool found = bytes != MAP_FAILED && memmem(bytes, size, "WEFT_DIR", sizeof("WEFT_DIR"));

	if (bytes != MAP_FAILED)
		munmap(bytes, size);
	file_close(&fd);
	return found;
}

static bool is_setuid(struct patient *patient)
{
	struct buf vector = { 0 };
	unsigned long pair[2];
	bool secure = false;

	load(patient, "auxv", &vector);
	for (size_t at = 0; at + sizeof(pair) <= vector.len; at += sizeof(pair)) {
		memcpy(pair, vector.data + at, sizeof(pair));
		secure |= pair[0] == AT_SECURE && pair[1];
	}
	buf_free(&vector);
	return secure;
}

static bool can_see(struct patient *patient, const char *path, struct stat *info)
{
	char *name = mem_printf("%s/%s", *path == '/' ? "root" : "cwd", path);
	bool seen = stat(path_of(patient, name), info) == 0;

	free(name);
	return seen;
}

/* As dir_resolve() would in that process, when it started. The caller frees it. */
static char *its_directory(struct patient *patient)
{
	struct buf variables = { 0 };
	struct stat info;
	char *dir = NULL;

	if (!is_setuid(patient))
		load(patient, "environ", &variables);
	for (size_t at = 0; !dir && at < variables.len; at += strlen(variables.data + at) + 1)
		if (!strncmp(variables.data + at, "WEFT_DIR=", 9) && variables.data[at + 9])
			dir = mem_printf("%s", variables.data + at + 9);
	buf_free(&variables);
	if (dir)
		return dir;
	return !patient->uid || can_see(patient, DIR_SYSTEM, &info)
		       ? mem_printf(DIR_SYSTEM)
		       : mem_printf("/tmp/weft-%u", patient->uid);
}

static bool reaches_our_directory(struct patient *patient)
{
	char *dir = its_directory(patient), *clients = mem_printf("%s" WIRE_CLIENTS_DIR, dir);
	const char *ours = patient->doctor->dir;
	char path[DIR_PATH_SIZE];
	struct stat its, own;
	bool exists = stat(dir_join(path, ours, WIRE_CLIENTS_DIR), &own) == 0;
	bool same = exists ? can_see(patient, clients, &its) && its.st_dev == own.st_dev &&
				     its.st_ino == own.st_ino
			   : !strcmp(dir, ours);

	if (!same && strcmp(dir, ours) != 0)
		PROBLEM("directory",
			"it looks for its daemon in %s%s (give it and weft the same WEFT_DIR)", dir,
			is_setuid(patient) ? ", since a setuid program ignores WEFT_DIR" : "");
	else if (!same)
		PROBLEM("directory", "a container or PrivateTmp= hides %s from it (mount %s there)",
			ours, path);
	free(clients);
	free(dir);
	return same;
}

static bool may_enter(struct patient *patient)
{
	struct stat info;
	const char *dir = patient->doctor->dir;

	if (!patient->uid || stat(dir, &info) < 0 || info.st_uid == patient->uid ||
	    info.st_mode & S_IXOTH)
		return true;
	PROBLEM("permissions", "it runs as user %u, to whom %s is closed (use the system's daemon)",
		patient->uid, dir);
	return false;
}

/* A soft limit from /proc, which needs no right to change it. */
static uint64_t limit_of(struct patient *patient, const char *label)
{
	struct buf limits = { 0 };
	char *end = NULL;

	load(patient, "limits", &limits);

	const char *at = strstr(limits.data, label);
	uint64_t limit = at ? strtoull(at += strlen(label), &end, 10) : 0;
	if (end == at)
		limit = UINT64_MAX;
	buf_free(&limits);
	return limit;
}

static bool is_out_of_descriptors(struct patient *patient)
{
	DIR *folder = opendir(path_of(patient, "fd"));
	uint64_t entries = 0;

	while (folder && readdir(folder))
		entries++;
	if (folder)
		closedir(folder);
	/* "." and ".." stand in for the two that the library needs. */
	return entries > limit_of(patient, "Max open files");
}

/* Why a step that needs the kernel's help would fail, or NULL. */
static const char *find_obstacle(struct patient *patient)
{
	if (limit_of(patient, "Max file size") < WIRE_POOL_MIN)
		return "its limit on a file's size is under 1 MiB (raise 'ulimit -f')";
	if (limit_of(patient, "Max address space") <
	    status_number(patient, "\nVmSize:", 0) * KIB + WIRE_POOL_MIN)
		return "its address space is used up (raise 'ulimit -v')";
	if (is_out_of_descriptors(patient))
		return "it has no descriptor to spare (raise 'ulimit -n')";
	return NULL;
}

static void explain_silence(struct patient *patient)
{
	const char *obstacle = find_obstacle(patient);
	const char *filtered = status_number(patient, "\nSeccomp:", 0)
				       ? "; or its seccomp filter stops the library"
				       : "";

	if (has_mapped(patient, "/memfd:weft"))
		PROBLEM("connection", "it has a pool, which this daemon has not been given: %s%s",
			obstacle ? obstacle
				 : "it tries again at its next event (make it do some work)",
			filtered);
	else if (obstacle)
		PROBLEM("pool", "its pool cannot be made: %s", obstacle);
	else
		PROBLEM("events",
			"it has passed no trace point while recording (make it do some work)%s",
			filtered);
}

static void follow_steps(struct patient *patient)
{
	const cJSON *status = patient->doctor->status;

	if (status && !json_get_bool(status, "admin") && patient->uid != geteuid())
		PROBLEM("permissions", "it is user %u's, and you see only your own (ask an admin)",
			patient->uid);
	else if (load(patient, "maps", &patient->maps) < 0)
		PROBLEM("process",
			"the daemon does not list it, and you may not look inside it (try as root)");
	else if (!has_mapped(patient, "/libweft.so") && !has_mapped(patient, WIRE_STATE_FILE) &&
		 !has_library_inside(patient))
		PROBLEM("library",
			"it does not link libweft (build it with 'pkg-config --cflags --libs weft' "
			"and without WEFT_DISABLE; if it is a wrapper, give its child's pid)");
	else if (reaches_our_directory(patient) && may_enter(patient) && status)
		explain_silence(patient);
}

void doctor_explain_absence(struct doctor *doctor, pid_t pid)
{
	struct patient patient = { .doctor = doctor, .pid = pid };

	load(&patient, "status", &patient.status);
	patient.uid = status_number(&patient, "\nUid:", 1);
	follow_steps(&patient);
	buf_free(&patient.maps);
	buf_free(&patient.status);
}
