#include "cli/unmatched.h"

#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "trace/replay.h"
#include "weft_filter.h"

struct pattern {
	char *text;
	struct suggestion suggestion; /* owns its `best` */
};

struct search {
	struct sink sink;
	ARRAY(struct pattern) unmatched;
	ARRAY(bool) seen; /* by site */
};

static void pattern_free(struct pattern *pattern)
{
	free(pattern->text);
	free((char *)pattern->suggestion.best);
}

static void consider(struct suggestion *suggestion, struct str category)
{
	const char *before = suggestion->best;
	char *candidate = mem_copy(category.text, category.len);

	text_suggest(suggestion, candidate);
	free(suggestion->best == candidate ? (char *)before : candidate);
}

static int search_event(struct sink *sink, const struct event *event)
{
	struct search *search = CONTAINER_OF(sink, struct search, sink);
	const struct site *site = event->site;

	if (!site || (site->index && *ARRAY_AT(search->seen, site->index)))
		return 0;
	*ARRAY_AT(search->seen, site->index) = true;
	for (size_t i = search->unmatched.len; i--;) {
		struct pattern *pattern = &search->unmatched.items[i];

		consider(&pattern->suggestion, site->category);
		if (filter_glob(pattern->text, strlen(pattern->text), site->category.text,
				site->category.len)) {
			pattern_free(pattern);
			*pattern = search->unmatched.items[--search->unmatched.len];
		}
	}
	/* Usually every pattern has matched within the first few events. */
	return search->unmatched.len ? 0 : -ECANCELED;
}

void unmatched_categories(struct trace *trace, const char *filter)
{
	struct search search = { .sink.event = search_event };
	const char *at;

	for (size_t len; (len = filter_next(&filter, &at));) {
		bool excludes = *at == '-';
		char *text = mem_copy(at + excludes, len - excludes);

		ARRAY_PUSH(search.unmatched, (struct pattern){ text, { .typed = text } });
	}

	int r = replay_run(trace, NULL, &search.sink, NULL, NULL);
	for (size_t i = 0; i < search.unmatched.len; i++) {
		struct pattern *pattern = &search.unmatched.items[i];

		if (!r && pattern->suggestion.best)
			log_warning("no category matches '%s' (did you mean '%s'?)", pattern->text,
				    pattern->suggestion.best);
		else if (!r)
			log_warning("no category matches '%s'", pattern->text);
		pattern_free(pattern);
	}
	free(search.unmatched.items);
	free(search.seen.items);
}
