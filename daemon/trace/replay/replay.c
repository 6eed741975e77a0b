#include "trace/replay/pass.h"

#define FIRST_PASS_SHARE 0.3

/* Puts all inputs on the clock of the first that has a wall clock. */
static void align_clocks(struct replay *replay, int64_t *offsets_ns)
{
	const struct trace *trace = replay->trace;

	for (size_t i = 0; i < trace->inputs.len; i++) {
		const struct input *input = trace->inputs.items[i];

		if (input->has_wall_clock && !replay->has_wall_clock) {
			replay->has_wall_clock = true;
			replay->wall_offset_ns = time_clamp(input->wall_offset_ns);
		}
		if (input->has_wall_clock)
			offsets_ns[i] = time_add(input->wall_offset_ns, -replay->wall_offset_ns);
		offsets_ns[i] = time_add(offsets_ns[i], input->correction_ns);
	}
}

/* Where a trace with no event both starts and ends. */
static int64_t end_of_inputs(const struct trace *trace, const int64_t *offsets_ns)
{
	int64_t end_ns = 0;

	for (size_t i = 0; i < trace->inputs.len; i++)
		if (trace->inputs.items[i]->has_end)
			end_ns = MAX(end_ns,
				     time_add(trace->inputs.items[i]->end_ns, offsets_ns[i]));
	return end_ns;
}

/* Looks at the first event, and moves all times up if its time is negative. */
static int find_start(struct replay *replay, int64_t *offsets_ns)
{
	uint64_t repairs[REPAIR_COUNT] = { 0 };
	struct merge merge;

	merge_init(&merge, replay->trace, offsets_ns, repairs);

	int r = merge_next(&merge);
	int64_t first_ns = r > 0 ? merge.top->ts_ns : end_of_inputs(replay->trace, offsets_ns);

	merge_free(&merge);
	replay->start_ns = replay->end_ns = MAX(first_ns, 0);
	if (first_ns < 0) {
		replay->wall_offset_ns += first_ns;
		for (size_t i = 0; i < replay->trace->inputs.len; i++)
			offsets_ns[i] -= first_ns;
	}
	return MIN(r, 0);
}

static void set_window(struct plan *plan, const struct filter *filter)
{
	struct replay *replay = plan->replay;
	int64_t from_ns = time_add(replay->start_ns, MAX(filter->from_ns, 0));
	int64_t to_ns = filter->to_ns ? time_add(replay->start_ns, filter->to_ns) : TIME_LIMIT;

	if (filter->last_ns)
		from_ns = MAX(from_ns, time_add(replay->end_ns, -time_clamp(filter->last_ns)));
	if (filter->since_ns)
		from_ns = MAX(from_ns, time_add(filter->since_ns, -replay->wall_offset_ns));
	if (filter->until_ns)
		to_ns = MIN(to_ns, time_add(filter->until_ns, -replay->wall_offset_ns));
	replay->origin_ns = replay->start_ns;
	replay->from_ns = plan->from_ns = from_ns;
	plan->to_ns = to_ns;
}

/* An input's own counts take in processes that are gone; a foreign file has none at all. */
static struct counts whole_counts(struct input *input, struct counts of_processes)
{
	struct counts counts = { MAX(input->counts.kept, of_processes.kept),
				 MAX(input->counts.overwritten, of_processes.overwritten),
				 MAX(input->counts.lost, of_processes.lost) };

	if (!counts.kept)
		counts.kept = source_of(input)->added;
	return counts;
}

/* Starts the account from what was known when the inputs were loaded. */
static void open_account(struct replay *replay, const struct filter *filter)
{
	const struct trace *trace = replay->trace;
	struct counts *sums = mem_zero(trace->inputs.len * sizeof(*sums));

	for (size_t i = 0; i < trace->processes.len; i++) {
		const struct process *process = trace->processes.items[i];

		if (process->selected)
			counts_add(&sums[process->input->index], process->counts);
	}
	for (size_t i = 0; i < trace->inputs.len; i++) {
		struct input *input = trace->inputs.items[i];
		struct counts counts =
			filter_picks_processes(filter) ? sums[i] : whole_counts(input, sums[i]);

		counts_add(&replay->counts, counts);
		replay->filtered += input->filtered;
		for (size_t j = 0; j < REPAIR_COUNT; j++)
			replay->repairs[j] += input->repairs[j];
	}
	free(sums);
}

/* Fills the foresight, if there is one, and finds the trace's end. */
static int run_first_pass(struct plan *plan)
{
	struct replay trial = *plan->replay;
	struct plan first = *plan;

	first.replay = &trial;
	first.sink = NULL;
	first.share = plan->done = FIRST_PASS_SHARE;
	plan->share = 1 - FIRST_PASS_SHARE;

	int r = pass_run(&first);

	plan->replay->end_ns = trial.end_ns;
	return r;
}

/* What it leaves out changes where flows lie, so this comes before the first pass. */
static int fill_carry(const struct plan *plan)
{
	struct replay trial = *plan->replay;
	struct plan search = { .replay = &trial,
			       .selection = plan->selection,
			       .offsets_ns = plan->offsets_ns,
			       .doubts = plan->doubts,
			       .origins = plan->origins,
			       .carry = plan->carry,
			       .fills_carry = true };
	struct input *input = trial.trace->inputs.items[0];

	carry_open(plan->carry);
	input->is_skimmed = true;

	int r = input->has_untold ? pass_run(&search) : 0;
	input->is_skimmed = false;
	carry_close(plan->carry);
	return r;
}

static int run_passes(struct plan *plan, const struct filter *filter)
{
	struct replay *replay = plan->replay;
	int r = plan->foresight || filter->last_ns ? run_first_pass(plan) : 0;

	if (r < 0)
		return r;
	set_window(plan, filter);
	if (plan->foresight &&
	    (r = foresight_open(plan->foresight, plan->from_ns, plan->to_ns)) < 0)
		return r;
	open_account(replay, filter);
	r = pass_run(plan);
	if (r < 0)
		return r;
	replay->end_ns = MAX(replay->start_ns, MIN(replay->end_ns, plan->to_ns));
	return plan->sink->finish ? plan->sink->finish(plan->sink, replay) : 0;
}

int replay_run(struct trace *trace, const struct filter *filter, struct sink *sink,
	       struct progress *progress, struct replay *result)
{
	static const struct filter everything;
	int64_t *offsets_ns = mem_zero(trace->inputs.len * sizeof(*offsets_ns));
	struct replay replay = { .trace = trace };
	struct selection selection;
	struct foresight foresight;
	struct doubts doubts = { 0 };
	struct origins origins = { 0 };
	struct plan plan = { .replay = &replay,
			     .selection = &selection,
			     .offsets_ns = offsets_ns,
			     .sink = sink,
			     .doubts = &doubts,
			     .origins = &origins,
			     .with_ends = sink->needs_ends,
			     .progress = progress,
			     .share = 1 };

	if (!filter)
		filter = &everything;
	for (size_t i = 0; i < trace->inputs.len; i++) {
		plan.with_arrows |= sink->needs_flows && trace->inputs.items[i]->has_flows;
		origins_prepare(trace->inputs.items[i]);
	}
	if (plan.with_ends || plan.with_arrows) {
		foresight_init(&foresight);
		plan.foresight = &foresight;
	}
	selection_init(&selection, trace, filter);
	align_clocks(&replay, offsets_ns);

	int r = find_start(&replay, offsets_ns);

	if (!r)
		r = doubts_find(&doubts, trace, offsets_ns);
	plan.carry = filter->carry;
	if (!r && plan.carry)
		r = fill_carry(&plan);
	if (!r)
		r = run_passes(&plan, filter);
	if (result)
		*result = replay;
	if (plan.foresight)
		foresight_free(&foresight);
	origins_free(&origins);
	doubts_free(&doubts);
	selection_free(&selection);
	free(offsets_ns);
	return r;
}
