#include "cli/common/unmatched.h"

#include <errno.h>

#include "base/log.h"
#include "cli/common/spelling.h"

struct search {
	struct sink sink;
	struct spellings patterns;
	ARRAY(bool) seen; /* by site */
};

static int search_event(struct sink *sink, const struct event *event)
{
	struct search *search = CONTAINER_OF(sink, struct search, sink);
	const struct site *site = event->site;

	if (!site || (site->index && *ARRAY_AT(search->seen, site->index)))
		return 0;
	*ARRAY_AT(search->seen, site->index) = true;
	spellings_see(&search->patterns, site->category);
	/* Usually every pattern has matched within the first few events. */
	return search->patterns.matched < search->patterns.list.len ? 0 : -ECANCELED;
}

void unmatched_categories(struct trace *trace, const char *filter)
{
	struct search search = { .sink.event = search_event };

	spellings_add_list(&search.patterns, filter);
	if (replay_run(trace, NULL, &search.sink, NULL, NULL) == 0)
		spellings_warn(&search.patterns, "no category matches", true);
	spellings_free(&search.patterns);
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

void unmatched_processes(const struct trace *trace, const struct filter *filter)
{
	struct spellings patterns = { 0 };

	for (size_t i = 0; i < filter->pids.len; i++)
		check_pid(trace, filter->pids.items[i]);
	for (size_t i = 0; i < filter->names.len; i++)
		spellings_add(&patterns, str_from(filter->names.items[i]));
	for (size_t i = 0; i < trace->processes.len; i++)
		spellings_see(&patterns, trace->processes.items[i]->name);
	spellings_warn(&patterns, "no process matches", true);
	spellings_free(&patterns);
}
