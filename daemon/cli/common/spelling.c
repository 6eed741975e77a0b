#include "cli/common/spelling.h"

#include <weft_filter.h>

#include "base/log.h"

void spellings_add(struct spellings *spellings, struct str pattern)
{
	char *text = mem_copy(pattern.text, pattern.len);
	char *stem = mem_copy(text, strcspn(text, "*"));

	ARRAY_PUSH(spellings->list, (struct spelling){ text, { .typed = stem } });
}

void spellings_add_list(struct spellings *spellings, const char *list)
{
	const char *start;

	for (size_t len; (len = filter_next(&list, &start));) {
		bool excludes = *start == '-';

		spellings_add(spellings, (struct str){ start + excludes, len - excludes });
	}
}

static void consider(struct suggestion *suggestion, struct str name)
{
	const char *before = suggestion->best;
	char *candidate = mem_copy(name.text, name.len);

	text_suggest(suggestion, candidate);
	free(suggestion->best == candidate ? (char *)before : candidate);
}

void spellings_see(struct spellings *spellings, struct str name)
{
	for (size_t i = 0; i < spellings->list.len; i++) {
		struct spelling *spelling = &spellings->list.items[i];

		if (spelling->matches)
			continue;
		spelling->matches = filter_glob(spelling->pattern, strlen(spelling->pattern),
						name.text, name.len);
		spellings->matched += spelling->matches;
		if (name.len && *spelling->suggestion.typed)
			consider(&spelling->suggestion, name);
	}
}

void spellings_warn(const struct spellings *spellings, const char *lead, bool saw_all)
{
	for (size_t i = 0; i < spellings->list.len; i++) {
		const struct spelling *spelling = &spellings->list.items[i];

		if (!spelling->matches && spelling->suggestion.best)
			log_warning("%s '%s' (did you mean '%s'?)", lead, spelling->pattern,
				    spelling->suggestion.best);
		else if (!spelling->matches && saw_all)
			log_warning("%s '%s'", lead, spelling->pattern);
	}
}

void spellings_free(struct spellings *spellings)
{
	for (size_t i = 0; i < spellings->list.len; i++) {
		struct spelling *spelling = &spellings->list.items[i];

		free(spelling->pattern);
		free((char *)spelling->suggestion.typed);
		free((char *)spelling->suggestion.best);
	}
	free(spellings->list.items);
}
