#include "cli/common/unmatched.h"

#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "trace/replay/replay.h"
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

static void consider(struct suggestion *suggestion, struct str name)
{
	const char *before = suggestion->best;
	char *candidate = mem_copy(name.text, name.len);

	text_suggest(suggestion, candidate);
	free(suggestion->best == candidate ? (char *)before : candidate);
}

static void warn(const char *noun, const struct suggestion *suggestion)
{
	if (suggestion->best)
		log_warning("no %s matches '%s' (did you mean '%s'?)", noun, suggestion->typed,
			    suggestion->best);
	else
		log_warning("no %s matches '%s'", noun, suggestion->typed);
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

		if (!r)
			warn("category", &pattern->suggestion);
		pattern_free(pattern);
	}
	free(search.unmatched.items);
	free(search.seen.items);
}

static void check_pid(const struct trace *trace, int32_t pid)
{
	for (size_t i = 0; i < trace->processes.len; i++) {
		if (trace->processes.items[i]->real_pid == pid)
			return;
	}
	log_warning("the trace has no process %d", pid);
}

static void check_name(const struct trace *trace, const char *pattern)
{
	struct suggestion suggestion = { .typed = pattern };
	bool matches = false;

	for (size_t i = 0; i < trace->processes.len && !matches; i++) {
		struct str name = trace->processes.items[i]->name;

		matches = filter_glob(pattern, strlen(pattern), name.text, name.len);
		consider(&suggestion, name);
	}
	if (!matches)
		warn("process", &suggestion);
	free((char *)suggestion.best);
}

void unmatched_processes(const struct trace *trace, const struct filter *filter)
{
	for (size_t i = 0; i < filter->pids.len; i++)
		check_pid(trace, filter->pids.items[i]);
	for (size_t i = 0; i < filter->names.len; i++)
		check_name(trace, filter->names.items[i]);
}
