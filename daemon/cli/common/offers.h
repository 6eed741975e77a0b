/* offers.h - the categories that running programs offer. */
#pragma once
#include "trace/event.h"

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

/* Warns of each pattern in `filter` that matches none of them, unless there are none at all. */
void offers_check_filter(const char *filter);
