#include "server/dump_dir.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/log.h"
#include "server/ledger.h"
#include "server/request.h"
#include "trace/store/snapshot.h"

#define LIST_FILE "/.weft-dumps.json"
#define USER_SHARE 4  /* an ordinary user may fill one part in this many */
#define USERS_SHARE 2 /* and all of them together, once room is short */

struct folder {
	char *dir, *list_path;
	cJSON *records;
	bool has_changed;
};

/* Whose dumps a limit is about: a uid's, or these. */
enum {
	EVERYBODYS = -2,
	ORDINARY_USERS = -3,
};

char *dump_dir_new_path(const struct server *server, const char *cause)
{
	int64_t now_ns = units_now_ns(CLOCK_REALTIME);
	time_t seconds = now_ns / NS_PER_S;
	char date[32];

	strftime(date, sizeof(date), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &(struct tm){ 0 }));
	return mem_printf("%s/weft-%s.%06dZ-%s.pftrace", server->dump_dir, date,
			  (int)(now_ns % NS_PER_S / NS_PER_US), cause);
}

static int64_t owner_of(const cJSON *record)
{
	return json_get_int(record, "uid", SNAPSHOT_EVERYONE);
}

static const char *path_of(char path[PATH_MAX], const char *dir, const cJSON *record)
{
	const char *file = json_get_text(record, "file", "/");

	return strchr(file, '/') || snprintf(path, PATH_MAX, "%s/%s", dir, file) >= PATH_MAX ? ""
											     : path;
}

/* In seconds, which is what a backup keeps. */
static bool is_as_written(const cJSON *record, const struct stat *info)
{
	return S_ISREG(info->st_mode) && info->st_size == json_get_int(record, "size", -1) &&
	       info->st_mtime == json_get_int(record, "mtime", -1);
}

static void forget(struct folder *folder, cJSON *record)
{
	cJSON_Delete(cJSON_DetachItemViaPointer(folder->records, record));
	folder->has_changed = true;
}

/* A file that somebody has changed or replaced is theirs from then on. */
static struct folder folder_open(struct str dir)
{
	struct folder folder = { mem_copy(dir.text, dir.len),
				 mem_printf("%.*s" LIST_FILE, STR_FORMAT(dir)) };
	char path[PATH_MAX];
	struct stat info;

	folder.records = ledger_load(folder.list_path);
	for (cJSON *record = folder.records->child, *next; record; record = next) {
		next = record->next;
		if (lstat(path_of(path, folder.dir, record), &info) < 0 ||
		    !is_as_written(record, &info))
			forget(&folder, record);
	}
	return folder;
}

static void folder_close(struct folder *folder)
{
	int r = folder->has_changed ? ledger_save(folder->list_path, folder->records) : 0;

	if (r < 0)
		log_error(
			"cannot write %s: %s (make room there, and remove unlisted dumps by hand)",
			folder->list_path, strerror(-r));
	cJSON_Delete(folder->records);
	free(folder->list_path);
	free(folder->dir);
}

static void discard(struct folder *folder, cJSON *record, const char *limit)
{
	char buffer[PATH_MAX];
	const char *path = path_of(buffer, folder->dir, record);

	if (unlink(path) < 0) {
		log_error("cannot remove %s: %s (remove it by hand)", path, strerror(errno));
		return;
	}
	log_info("removed %s to stay within %s", path, limit);
	forget(folder, record);
}

static bool belongs(const cJSON *record, int64_t whose)
{
	return whose == EVERYBODYS || whose == owner_of(record) ||
	       (whose == ORDINARY_USERS && owner_of(record) != SNAPSHOT_EVERYONE);
}

/* Are those dumps over one part in `share` of the quota? */
static bool is_over(const struct folder *folder, const struct settings *settings, int64_t whose,
		    int64_t share)
{
	int64_t count = 0, bytes = 0;
	const cJSON *record;

	cJSON_ArrayForEach (record, folder->records) {
		count += belongs(record, whose);
		bytes += belongs(record, whose) ? json_get_int(record, "size", 0) : 0;
	}
	return count > settings->dump_max_count / share || bytes > settings->dump_max_bytes / share;
}

/* The newest dump always stays: it is the moment that somebody was waiting for. */
static void make_room(struct folder *folder, const struct settings *settings, int64_t whose)
{
	bool is_user = whose >= 0;

	for (cJSON *record = folder->records->child, *next; record && record->next; record = next) {
		next = record->next;
		if (!belongs(record, whose))
			continue;
		if (!is_over(folder, settings, is_user ? whose : EVERYBODYS,
			     is_user ? USER_SHARE : 1) ||
		    (whose == ORDINARY_USERS && !is_over(folder, settings, whose, USERS_SHARE)))
			return;
		discard(folder, record,
			is_user ? "its user's share" : "--dump-max-count and --dump-max-size");
	}
}

static bool has_same_cause(const cJSON *a, const cJSON *b)
{
	return owner_of(a) == owner_of(b) &&
	       !strcmp(json_get_text(a, "cause", ""), json_get_text(b, "cause", "")) &&
	       !strcmp(json_get_text(a, "rule", ""), json_get_text(b, "rule", ""));
}

static void keep_newest(struct folder *folder, const cJSON *newest, int64_t keep)
{
	cJSON *record, *next;
	int64_t count = 0;

	cJSON_ArrayForEach (record, folder->records)
		count += has_same_cause(record, newest);
	for (record = folder->records->child; count > keep && record != newest; record = next) {
		next = record->next;
		if (has_same_cause(record, newest)) {
			discard(folder, record, "--keep");
			count--;
		}
	}
}

static void apply_quota(struct folder *folder, const struct settings *settings)
{
	make_room(folder, settings, ORDINARY_USERS);
	make_room(folder, settings, EVERYBODYS);
}

void dump_dir_add(const struct server *server, const char *path, cJSON *record, int64_t keep)
{
	const char *slash = strrchr(path, '/');
	struct folder folder = folder_open((struct str){ path, slash - path });
	struct stat info = { 0 };

	settings_share(server->settings, path);
	lstat(path, &info);
	cJSON_AddStringToObject(record, "file", slash + 1);
	json_add_int(record, "size", info.st_size);
	json_add_int(record, "mtime", info.st_mtime);
	cJSON_AddItemToArray(folder.records, record);
	folder.has_changed = true;
	if (keep)
		keep_newest(&folder, record, keep);
	if (owner_of(record) != SNAPSHOT_EVERYONE)
		make_room(&folder, server->settings, owner_of(record));
	apply_quota(&folder, server->settings);
	folder_close(&folder);
}

void dump_dir_prune(const struct server *server)
{
	struct folder folder = folder_open(str_from(server->dump_dir));

	apply_quota(&folder, server->settings);
	folder_close(&folder);
}

cJSON *dump_dir_list(const struct server *server)
{
	struct folder folder = folder_open(str_from(server->dump_dir));
	cJSON *records = folder.records;

	folder.records = NULL;
	folder.has_changed = false;
	folder_close(&folder);
	return records;
}

static bool may_have(const struct connection *connection, const cJSON *record)
{
	return connection->is_admin || owner_of(record) == connection->peer.uid;
}

void request_dumps(struct connection *connection, const cJSON *request UNUSED)
{
	const struct server *server = connection->server;
	cJSON *reply = cJSON_CreateObject(), *records = dump_dir_list(server), *record;
	char path[PATH_MAX];

	json_add_str(reply, "dir", str_from(server->dump_dir));
	json_add_int(reply, "max_count", server->settings->dump_max_count);
	json_add_int(reply, "max_size", server->settings->dump_max_bytes);
	cJSON_AddBoolToObject(reply, "admin", connection->is_admin);

	cJSON *rows = cJSON_AddArrayToObject(reply, "dumps");
	cJSON_ArrayForEach (record, records) {
		if (!may_have(connection, record))
			continue;
		json_add_str(record, "path", str_from(path_of(path, server->dump_dir, record)));
		cJSON_AddItemToArray(rows, cJSON_Duplicate(record, true));
	}
	cJSON_Delete(records);
	connection_reply(connection, reply, -1);
}

/* Hands over the dump called "file": an ordinary user cannot enter the directory. */
void request_fetch(struct connection *connection, const cJSON *request)
{
	const char *file = json_get_text(request, "file", "");
	cJSON *records = dump_dir_list(connection->server);
	const cJSON *record;
	char path[PATH_MAX];
	struct stat info;
	int fd = -1;

	cJSON_ArrayForEach (record, records)
		if (may_have(connection, record) &&
		    !strcmp(json_get_text(record, "file", ""), file))
			break;
	if (record)
		fd = open(path_of(path, connection->server->dump_dir, record),
			  O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd >= 0 && fstat(fd, &info) == 0 && is_as_written(record, &info)) {
		connection_reply(connection, NULL, fd);
	} else {
		if (fd >= 0)
			close(fd);
		connection_fail(connection, "you have no dump '%.128s' ('weft dumps' lists them)",
				file);
	}
	cJSON_Delete(records);
}
