/* offers.h - the categories and names that the daemon's programs offer. */
#pragma once
#include "base/json.h"
#include "trace/replay/replay.h"

struct offer {
	char *category, *program;
	enum level level;
	int32_t pid;
};

/* By category, level and pid, with no two alike. */
struct offers {
	bool with_exited; /* also of the programs that the daemon remembers */
	ARRAY(struct offer) list;
};

/* Fills the empty list; free them either way. Returns an exit status, having logged any failure.
 */
int offers_load(struct offers *offers);
void offers_free(struct offers *offers);

/* By the level and categories in the daemon's `status`, whether or not it is recording. */
bool offer_passes_level(const struct offer *offer, const cJSON *status);
bool offer_is_chosen(const struct offer *offer, const cJSON *status);

/* Warns of each pattern in `filter` that matches none of them, unless there are none at all. */
void offers_check_filter(const char *filter);
/* These warn only of a near miss: a name may be made at run time, and a process start later. */
void offers_check_name(const char *pattern);
void offers_check_process_list(const char *list);
void offers_check_processes(const struct filter *filter);
