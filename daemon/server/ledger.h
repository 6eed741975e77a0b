/* ledger.h - a small list that outlives the daemon: {"version": 1, "entries": [...]} in a file.
 * Loop thread only. Keys are only ever added, so that every later release can read it. */
#pragma once
#include "base/json.h"

/* Returns the entries, or NULL if the text is no ledger of a version that this one reads. */
cJSON *ledger_parse(struct str text);

/* Returns the entries; none if there is no file. One that cannot be read is logged and set aside.
 */
cJSON *ledger_load(const char *path);
/* Gives the file a second name, under which it survives the next save. */
void ledger_set_aside(const char *path, const char *why);

/* Replaces the file whole, or not at all. Returns 0 or -errno. */
int ledger_save(const char *path, cJSON *entries);
