/* lexicon.h - gives each distinct name a small number, for tables indexed by name. One thread. */
#pragma once
#include "base/arena.h"
#include "base/finder.h"
#include "trace/event.h"

#define LEXICON_MAX 250000
#define LEXICON_OTHER 0 /* the number that all names past the cap share */

/* All zeros is an empty table. It serves one trace, because it remembers that trace's sites. */
struct lexicon {
	struct finder numbers;
	struct arena arena;
	ARRAY(struct str) texts;
	ARRAY(uint32_t) by_site;
};

/* Numbers are dense, from 1. The text is copied. */
uint32_t lexicon_add(struct lexicon *names, struct str text);
uint32_t lexicon_find(const struct lexicon *names, struct str text); /* LEXICON_OTHER if absent */
struct str lexicon_text(const struct lexicon *names, uint32_t number);
void lexicon_free(struct lexicon *names);

/* The name under which a site is counted. Each iteration has one of its own, ProfilerStep#n, and
 * all of those count as ProfilerStep*, as they do in PyTorch's tables. */
static inline struct str lexicon_name_of(const struct site *site)
{
	return str_starts(site->name, STR("ProfilerStep#")) ? STR("ProfilerStep*") : site->name;
}

static inline bool lexicon_is_called(const struct site *site, struct str name)
{
	return str_equal(site->name, name) || str_equal(lexicon_name_of(site), name);
}

uint32_t lexicon_add_new_site(struct lexicon *names, const struct site *site);

/* The same as adding lexicon_name_of(), without hashing it each time. */
static inline uint32_t lexicon_add_site(struct lexicon *names, const struct site *site)
{
	if (LIKELY(site->index < names->by_site.len && names->by_site.items[site->index]))
		return names->by_site.items[site->index];
	return lexicon_add_new_site(names, site);
}

/* What to call a process, which may be NULL, in an answer: its name, else "pid N". */
uint32_t lexicon_add_process(struct lexicon *names, const struct process *process);

/* Orders texts by their bytes, so that ties in a table come out the same each time. */
int lexicon_compare(struct str a, struct str b);
