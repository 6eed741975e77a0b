/* names.h - gives each distinct name a small number, for tables indexed by name. One thread. */
#pragma once
#include "base/map.h"
#include "trace/event.h"

#define NAMES_MAX 250000
#define NAMES_OTHER 0 /* the number that all names past the cap share */

/* All zeros is an empty table. It serves one trace, because it remembers that trace's sites. */
struct names {
	struct map numbers;
	ARRAY(struct str) texts;
	ARRAY(uint32_t) by_site;
};

/* Numbers are dense, from 1. The text is copied. */
uint32_t names_add(struct names *names, struct str text);
uint32_t names_find(const struct names *names, struct str text); /* NAMES_OTHER if absent */
struct str names_text(const struct names *names, uint32_t number);
void names_free(struct names *names);

uint32_t names_add_new_site(struct names *names, const struct site *site);

/* The same as adding the site's name, without hashing it each time. */
static inline uint32_t names_add_site(struct names *names, const struct site *site)
{
	if (LIKELY(site->index < names->by_site.len && names->by_site.items[site->index]))
		return names->by_site.items[site->index];
	return names_add_new_site(names, site);
}

/* What to call a process, which may be NULL, in an answer: its name, else "pid N". */
uint32_t names_add_process(struct names *names, const struct process *process);

/* Orders texts by their bytes, so that ties in a table come out the same each time. */
int names_compare(struct str a, struct str b);
