#include "trace/replay/selection.h"

#include <weft_filter.h>

enum verdict {
	VERDICT_UNKNOWN,
	VERDICT_KEEP,
	VERDICT_DROP
};

bool selection_has_process(const struct filter *filter, int64_t pid, struct str name)
{
	for (size_t i = 0; i < filter->pids.len; i++)
		if (filter->pids.items[i] == pid)
			return true;
	for (size_t i = 0; i < filter->names.len; i++)
		if (filter_glob(filter->names.items[i], strlen(filter->names.items[i]), name.text,
				name.len))
			return true;
	return !filter_picks_processes(filter);
}

static bool has_process(const struct filter *filter, const struct process *process)
{
	const struct process *owner = process->owner;

	return selection_has_process(filter, process->real_pid, process->name) ||
	       (owner && selection_has_process(filter, owner->real_pid, owner->name));
}

void selection_init(struct selection *selection, struct trace *trace, const struct filter *filter)
{
	*selection = (struct selection){
		.filter = filter,
		.by_event = filter->categories || filter->level || filter->has_chain ||
			    filter->by_period,
	};
	for (size_t i = 0; i < trace->processes.len; i++)
		trace->processes.items[i]->selected =
			has_process(filter, trace->processes.items[i]);
}

void selection_free(struct selection *selection)
{
	free(selection->verdicts.items);
}

bool selection_has_track(const struct selection *selection, const struct track *track)
{
	if (track->process)
		return track->process->selected;
	return !filter_picks_processes(selection->filter) || track->kind == TRACK_HOST;
}

/* Chrome's events may have several categories, with commas between. One is enough. */
static bool has_category(const char *patterns, struct str category)
{
	for (;;) {
		const char *comma = category.len ? memchr(category.text, ',', category.len) : NULL;
		size_t len = comma ? (size_t)(comma - category.text) : category.len;

		if (filter_allows(patterns, category.text, len))
			return true;
		if (!comma)
			return false;
		category = (struct str){ comma + 1, category.len - len - 1 };
	}
}

static bool judge(const struct filter *filter, const struct site *site)
{
	/* Hiding a gap would hide a loss. */
	if (str_equal(site->category, STR("weft")))
		return true;
	return site->level >= filter->level &&
	       (!filter->categories || has_category(filter->categories, site->category));
}

static bool has_chain(const struct chain *wanted, const struct chain *chain)
{
	return chain && chain->low == wanted->low && (!wanted->high || chain->high == wanted->high);
}

bool selection_has_event(struct selection *selection, const struct site *site,
			 const struct chain *chain)
{
	const struct filter *filter = selection->filter;

	if (filter->has_chain && !has_chain(&filter->chain, chain))
		return false;
	if (!site)
		return true;
	if (!site->index)
		return judge(filter, site);

	uint8_t *verdict = ARRAY_AT(selection->verdicts, site->index);

	if (*verdict == VERDICT_UNKNOWN)
		*verdict = judge(filter, site) ? VERDICT_KEEP : VERDICT_DROP;
	return *verdict == VERDICT_KEEP;
}
