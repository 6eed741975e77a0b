#include "analysis/lexicon.h"

#include <stdio.h>

uint32_t lexicon_find(const struct lexicon *names, struct str text)
{
	return (uintptr_t)map_get(&names->numbers, str_hash(text, 1), str_hash(text, 2));
}

uint32_t lexicon_add(struct lexicon *names, struct str text)
{
	uint32_t number = lexicon_find(names, text);

	if (number || names->texts.len == LEXICON_MAX)
		return number;
	ARRAY_PUSH(names->texts, str_copy(text));
	map_put(&names->numbers, str_hash(text, 1), str_hash(text, 2), (void *)names->texts.len);
	return names->texts.len;
}

uint32_t lexicon_add_new_site(struct lexicon *names, const struct site *site)
{
	uint32_t number = lexicon_add(names, site->name);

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
	for (size_t i = 0; i < names->texts.len; i++)
		free((char *)names->texts.items[i].text);
	free(names->texts.items);
	free(names->by_site.items);
	map_free(&names->numbers);
	*names = (struct lexicon){ 0 };
}
