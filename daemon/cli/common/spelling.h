/* spelling.h - checks a typed pattern against the names that exist, and finds the one it meant. */
#pragma once
#include "base/text.h"

struct spelling {
	char *pattern;
	struct suggestion suggestion; /* owns both of its strings */
	bool matches;
};

struct spellings {
	ARRAY(struct spelling) list;
	size_t matched;
};

void spellings_add(struct spellings *spellings, struct str pattern);
/* Adds each pattern of a list such as 'db,net*,-net.verbose'. */
void spellings_add_list(struct spellings *spellings, const char *list);

void spellings_see(struct spellings *spellings, struct str name);

/* Warns "LEAD 'pattern' (did you mean 'name'?)" of each that matched nothing. If the names seen
 * were not all that there may be, it warns only where one of them is close. */
void spellings_warn(const struct spellings *spellings, const char *lead, bool saw_all);
void spellings_free(struct spellings *spellings);
