#include "server/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/replacement.h"
#include "base/units.h"

#define VERSION_WRITTEN 1
#define LEDGER_MAX (32 * MIB)

cJSON *ledger_parse(struct str text)
{
	cJSON *document = cJSON_ParseWithLength(text.text, text.len), *entries = NULL;

	if (json_get_int(document, "version", 0) == VERSION_WRITTEN &&
	    cJSON_IsArray(json_get(document, "entries")))
		entries = cJSON_DetachItemFromObjectCaseSensitive(document, "entries");
	cJSON_Delete(document);
	return entries;
}

void ledger_set_aside(const char *path, const char *why)
{
	struct stat info = { 0 };

	lstat(path, &info);

	char *aside = mem_printf("%s.%" PRId64 ".bad", path,
				 info.st_mtim.tv_sec * NS_PER_S + info.st_mtim.tv_nsec);
	if (link(path, aside) == 0)
		log_error("cannot use all of %s: %s (mend its copy, %s, and put that back)", path,
			  why, aside);
	else if (errno != EEXIST)
		log_error("cannot use all of %s: %s (mend or remove it)", path, why);
	free(aside);
}

cJSON *ledger_load(const char *path)
{
	struct buf text = { 0 };
	struct stat info;

	if (lstat(path, &info) < 0)
		return cJSON_CreateArray();

	/* In a directory that others can write to, theirs could name any file for deletion. */
	int r = S_ISREG(info.st_mode) && (info.st_uid == geteuid() || !info.st_uid)
			? file_load(path, LEDGER_MAX, &text)
			: -EPERM;
	cJSON *entries = r < 0 ? NULL : ledger_parse(buf_str(&text));
	buf_free(&text);
	if (!entries)
		ledger_set_aside(path,
				 r < 0 ? strerror(-r) : "it is damaged, or from a later release");
	return entries ? entries : cJSON_CreateArray();
}

int ledger_save(const char *path, cJSON *entries)
{
	cJSON *document = cJSON_CreateObject();
	struct replacement file;
	struct buf text = { 0 };
	int r = replacement_open(&file, AT_FDCWD, path, 0600);

	json_add_int(document, "version", VERSION_WRITTEN);
	cJSON_AddItemReferenceToObject(document, "entries", entries);
	json_append_line(&text, document);
	if (r == 0)
		r = file_write(file.fd, text.data, text.len);
	if (r == 0)
		r = replacement_commit(&file);
	replacement_close(&file);
	buf_free(&text);
	cJSON_Delete(document);
	return r;
}
