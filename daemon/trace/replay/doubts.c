#include "trace/replay/doubts.h"

#include "trace/replay/merge.h"
#include "trace/replay/origins.h"

/* One of the open spans of an id, which nest. The outermost is always doubtful. */
struct waiting_begin {
	struct waiting_begin *outer;
	int64_t ts_ns;
	bool is_doubtful;
};

static uint64_t key_of(const struct event *event)
{
	return scoped_key(event->track->input, event->key);
}

static uint64_t key_at(uint64_t key, int64_t ts_ns)
{
	return key ^ map_mix(ts_ns);
}

static void take(struct map *open, const struct event *event)
{
	struct waiting_begin *inner = map_get(open, key_of(event), event->id);
	bool is_doubtful = event->flags & EVENT_DOUBTFUL;

	if (event->kind == EVENT_ASYNC_BEGIN && (inner || is_doubtful)) {
		struct waiting_begin begin = { inner, event->ts_ns, is_doubtful };

		map_put(open, key_of(event), event->id, mem_copy(&begin, sizeof(begin)));
	} else if (event->kind == EVENT_ASYNC_END && inner) {
		if (inner->outer)
			map_put(open, key_of(event), event->id, inner->outer);
		else
			map_remove(open, key_of(event), event->id);
		free(inner);
	}
}

static void keep_endless(struct doubts *doubts, struct map *open)
{
	map_for_each (entry, open) {
		for (struct waiting_begin *begin = entry->value, *outer; begin; begin = outer) {
			if (begin->is_doubtful)
				map_put(&doubts->endless, key_at(entry->a, begin->ts_ns), entry->b,
					doubts);
			outer = begin->outer;
			free(begin);
		}
	}
	map_free(open);
}

static void set_skimmed(struct trace *trace, bool is_skimmed)
{
	for (size_t i = 0; i < trace->inputs.len; i++)
		trace->inputs.items[i]->is_skimmed = is_skimmed;
}

static int search(struct doubts *doubts, struct trace *trace, const int64_t *offsets_ns,
		  int64_t until_ns)
{
	uint64_t repairs[REPAIR_COUNT] = { 0 };
	struct map open = { 0 };
	struct merge merge;
	int r;

	set_skimmed(trace, true);
	merge_init(&merge, trace, offsets_ns, repairs);
	while ((r = merge_next(&merge)) > 0 && (open.len || merge.top->ts_ns < until_ns)) {
		const struct event *event = &merge.top->event;

		if (event->kind == EVENT_ASYNC_BEGIN || event->kind == EVENT_ASYNC_END)
			take(&open, event);
	}
	merge_free(&merge);
	set_skimmed(trace, false);
	keep_endless(doubts, &open);
	return MIN(r, 0);
}

int doubts_find(struct doubts *doubts, struct trace *trace, const int64_t *offsets_ns)
{
	int64_t until_ns = INT64_MIN;

	for (size_t i = 0; i < trace->inputs.len; i++)
		if (trace->inputs.items[i]->doubtful_ns)
			until_ns = MAX(until_ns, time_add(trace->inputs.items[i]->doubtful_ns,
							  offsets_ns[i]));
	return until_ns == INT64_MIN ? 0 : search(doubts, trace, offsets_ns, until_ns);
}

bool doubts_is_endless(const struct doubts *doubts, const struct event *begin)
{
	return map_get(&doubts->endless, key_at(key_of(begin), begin->ts_ns), begin->id);
}

void doubts_free(struct doubts *doubts)
{
	map_free(&doubts->endless);
}
