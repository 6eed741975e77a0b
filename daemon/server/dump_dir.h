/* dump_dir.h - the dump directory: its list of dumps, and its quota. Loop thread only.
 * The list is a hidden file there. Only a file that is in it, unchanged, is ever deleted. */
#pragma once
#include "base/json.h"
#include "server/server.h"

/* A new file's path, for a cause made of letters, digits and "-_.". The caller frees it. */
char *dump_dir_new_path(const struct server *server, const char *cause);

/* Lists the complete file at `path` and makes room for it. It takes `record`, which has "cause" and
 * "time_ns", perhaps "rule", and "uid" if the dump holds only that user's events and is theirs. Of
 * the dumps with one cause, rule and uid the newest `keep` stay; all, if it is 0. */
void dump_dir_add(const struct server *server, const char *path, cJSON *record, int64_t keep);

/* Applies the quota, which may have changed. */
void dump_dir_prune(const struct server *server);

/* The records of the dumps that are still there, oldest first. The caller deletes them. */
cJSON *dump_dir_list(const struct server *server);
