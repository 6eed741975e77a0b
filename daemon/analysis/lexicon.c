#include "analysis/lexicon.h"

#include <stdio.h>

static uint32_t hash_of(struct str text)
{
	static char salt; /* its address differs from run to run */

	return str_hash(text, (uintptr_t)&salt);
}

static uint32_t find(const struct lexicon *names, struct str text, uint32_t hash)
{
	finder_for_each (number, &names->numbers, hash)
		if (str_equal(names->texts.items[number - 1], text))
			return number;
	return LEXICON_OTHER;
}

uint32_t lexicon_find(const struct lexicon *names, struct str text)
{
	return find(names, text, hash_of(text));
}

uint32_t lexicon_add(struct lexicon *names, struct str text)
{
	uint32_t hash = hash_of(text), number = find(names, text, hash);

	if (number || names->texts.len == LEXICON_MAX)
		return number;
	ARRAY_PUSH(names->texts, arena_copy(&names->arena, text));
	finder_add(&names->numbers, hash, names->texts.len);
	return names->texts.len;
}

uint32_t lexicon_add_new_site(struct lexicon *names, const struct site *site)
{
	uint32_t number = lexicon_add(names, lexicon_name_of(site));

	if (site->index)
		*ARRAY_AT(names->by_site, site->index) = number;
	return number;
}

uint32_t lexicon_add_process(struct lexicon *names, const struct process *process)
{
	char text[24];

	if (!process)
		return lexicon_add(names, STR("host"));
	if (process->name.len)
		return lexicon_add(names, process->name);
	snprintf(text, sizeof(text), "pid %d", process->real_pid);
	return lexicon_add(names, str_from(text));
}

struct str lexicon_text(const struct lexicon *names, uint32_t number)
{
	return number ? names->texts.items[number - 1] : STR("(other names)");
}

int lexicon_compare(struct str a, struct str b)
{
	int order = a.len && b.len ? memcmp(a.text, b.text, MIN(a.len, b.len)) : 0;

	return order ? order : (a.len > b.len) - (a.len < b.len);
}

void lexicon_free(struct lexicon *names)
{
	arena_free(&names->arena);
	free(names->texts.items);
	free(names->by_site.items);
	finder_free(&names->numbers);
	*names = (struct lexicon){ 0 };
}
