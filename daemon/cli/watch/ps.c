/* ps.c - `weft ps`: the spans that each thread is inside. It reads only what the threads have
 * written, so they need not be running. */
#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/answer.h"
#include "cli/common/load.h"
#include "cli/common/offers.h"
#include "cli/watch/sample.h"
#include "cli/watch/states.h"

/* Of each thread, besides the one being written: how far back async spans are found that the daemon
 * has forgotten. */
#define CHUNKS 1
#define ASYNC_SHOWN 20

static bool as_json, show_all;

static const struct option_spec options[] = {
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print one JSON document" },
	{ "all", 'a', OPTION_FLAG, &show_all, NULL,
	  "list over 20 async spans, and search the buffer for forgotten ones" },
	{ .type = OPTION_GROUP, .target = (void *)load_process_options },
	{ 0 },
};

struct open_span {
	const struct track *track;
	uint16_t depth;
	int64_t start_ns;
	cJSON *row;
};

struct listing {
	struct sink sink;
	struct sample sample;
	struct states states;
	int64_t shift_ns; /* from the replay's times to the daemon's */
	ARRAY(struct open_span) spans;
	ARRAY(cJSON *) by_process;
	ARRAY(cJSON *) by_track;
};

static int on_start(struct sink *sink, const struct replay *replay)
{
	CONTAINER_OF(sink, struct listing, sink)->shift_ns =
		replay->wall_offset_ns - replay->trace->inputs.items[0]->wall_offset_ns;
	return 0;
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct listing *listing = CONTAINER_OF(sink, struct listing, sink);

	if (event->kind != EVENT_END || !(event->flags & EVENT_UNFINISHED))
		return 0;

	const struct track *track = event->track;
	int64_t end_ns = event->ts_ns + listing->shift_ns, start_ns = end_ns - event->dur_ns;
	if (!track->process || end_ns < track->input->end_ns)
		return 0; /* its thread has exited */

	cJSON *row = cJSON_CreateObject();
	json_add_str(row, "name", event->site->name);
	json_add_str(row, "category", event->site->category);
	json_add_int(row, "age_ns", MAX(0, listing->sample.now_ns - start_ns));
	if (track->kind == TRACK_ASYNC) {
		char id[24];

		snprintf(id, sizeof(id), "%" PRIu64, event->id);
		cJSON_AddStringToObject(row, "id", id);
	}
	answer_add_args(cJSON_AddObjectToObject(row, "args"), event->args);
	ARRAY_PUSH(listing->spans, (struct open_span){ track, event->depth, start_ns, row });
	return 0;
}

static void add_state(cJSON *row, const char *state)
{
	if (state && *state)
		cJSON_AddStringToObject(row, "state", state);
}

static void add_processes(struct listing *listing, cJSON *rows)
{
	const struct trace *trace = listing->sample.trace;

	for (size_t i = 0; i < trace->processes.len; i++) {
		const struct process *process = trace->processes.items[i];

		if (!process->selected || process->is_device || process->end_ns != TIME_NEVER ||
		    !process->real_pid || !process->shortfall.is_known)
			continue;

		cJSON *row = *ARRAY_AT(listing->by_process, i) = json_add_row(rows);
		struct shortfall shortfall = process->shortfall;

		json_add_int(row, "pid", process->real_pid);
		json_add_str(row, "name", process->name);
		add_state(row, states_of_process(&listing->states, process));
		cJSON_AddArrayToObject(row, "threads");
		cJSON_AddArrayToObject(row, "async");
		if (shortfall.async_ns)
			json_add_int(row, "async_complete_ns",
				     MAX(0, listing->sample.now_ns - shortfall.async_ns));
	}
}

static cJSON *process_row(struct listing *listing, const struct track *track)
{
	const struct process *process = track->process;

	process = process && process->owner ? process->owner : process;
	return process ? *ARRAY_AT(listing->by_process, process->index) : NULL;
}

/* A track that is no thread has no tid. Returns the list of its spans. */
static cJSON *add_thread(struct listing *listing, const struct track *track, const char *state)
{
	cJSON *row = json_add_row(json_get(process_row(listing, track), "threads"));

	if (track->kind == TRACK_THREAD)
		json_add_int(row, "tid", track->real_tid);
	json_add_str(row, "name", states_name(&listing->states, track));
	add_state(row, state);
	return *ARRAY_AT(listing->by_track, track->index) = cJSON_AddArrayToObject(row, "spans");
}

static void add_threads(struct listing *listing)
{
	const struct trace *trace = listing->sample.trace;

	for (size_t i = 0; i < trace->tracks.len; i++) {
		const struct track *track = trace->tracks.items[i];
		const char *state = states_of_thread(&listing->states, track);

		if (state && process_row(listing, track))
			add_thread(listing, track, state);
	}
}

static int outermost_first(const void *left, const void *right)
{
	const struct open_span *a = left, *b = right;

	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns ? -1 : 1;
	return a->depth - b->depth;
}

static void add_spans(struct listing *listing)
{
	if (listing->spans.len)
		qsort(listing->spans.items, listing->spans.len, sizeof(struct open_span),
		      outermost_first);
	for (size_t i = 0; i < listing->spans.len; i++) {
		const struct open_span *span = &listing->spans.items[i];
		cJSON *process = process_row(listing, span->track);
		cJSON *list = span->track->kind == TRACK_ASYNC
				      ? json_get(process, "async")
				      : *ARRAY_AT(listing->by_track, span->track->index);

		if (process)
			cJSON_AddItemToArray(list ? list : add_thread(listing, span->track, NULL),
					     span->row);
		else
			cJSON_Delete(span->row);
	}
}

static void print_span(const cJSON *span, int indent)
{
	const char *separator = "  ";
	const cJSON *arg;

	printf("%8s %8s %-8s %9s  %*s%s", "", "", "",
	       units_duration(json_get_int(span, "age_ns", 0)).text, indent, "",
	       TEXT_OF(span, "name"));
	if (json_get(span, "id"))
		printf(" #%s", TEXT_OF(span, "id"));
	if (*json_get_text(span, "category", ""))
		printf(" [%s]", TEXT_OF(span, "category"));
	cJSON_ArrayForEach (arg, json_get(span, "args")) {
		char *bare = cJSON_IsString(arg) ? NULL : cJSON_PrintUnformatted(arg);

		printf("%s%s=%s", separator, TEXT_SAFE(str_from(arg->string)),
		       TEXT_SAFE(str_from(bare ? bare : arg->valuestring)));
		cJSON_free(bare);
		separator = ", ";
	}
	putchar('\n');
}

static void print_thread(const cJSON *thread)
{
	const cJSON *span;
	int indent = 2;
	char tid[24] = "-";

	if (json_get(thread, "tid"))
		snprintf(tid, sizeof(tid), "%" PRId64, json_get_int(thread, "tid", 0));
	printf("%8s %8s %-8s %9s    %s\n", "", tid, TEXT_OF(thread, "state"), "",
	       TEXT_OF(thread, "name"));
	cJSON_ArrayForEach (span, json_get(thread, "spans"))
		print_span(span, indent = MIN(indent + 2, 40));
}

static void print_async(const cJSON *process)
{
	const cJSON *spans = json_get(process, "async"), *span;
	int64_t complete_ns = json_get_int(process, "async_complete_ns", -1);
	int count = 0;

	if (!spans->child && complete_ns < 0)
		return;
	printf("%8s %8s %-8s %9s    %sasync spans", "", "-", "", "", spans->child ? "" : "no ");
	if (complete_ns >= 0)
		printf("; any older than %s may be missing%s", units_duration(complete_ns).text,
		       show_all ? "" : " (--all looks further back)");
	putchar('\n');
	cJSON_ArrayForEach (span, spans)
		if (count++ < ASYNC_SHOWN || show_all)
			print_span(span, 4);
	if (count > ASYNC_SHOWN && !show_all)
		printf("%42sand %s more (--all lists them)\n", "",
		       units_count(count - ASYNC_SHOWN).text);
}

static void print_process(const cJSON *process)
{
	const cJSON *thread;

	printf("%8" PRId64 " %8s %-8s %9s  %s\n", json_get_int(process, "pid", 0), "",
	       TEXT_OF(process, "state"), "", TEXT_OF(process, "name"));
	cJSON_ArrayForEach (thread, json_get(process, "threads"))
		print_thread(thread);
	print_async(process);
}

static int print_listing(struct listing *listing)
{
	cJSON *document = cJSON_CreateObject(),
	      *rows = cJSON_AddArrayToObject(document, "processes");
	const cJSON *process;

	add_processes(listing, rows);
	add_threads(listing);
	add_spans(listing);
	if (as_json) {
		json_print(document);
	} else if (rows->child) {
		printf("%8s %8s %-8s %9s  %s\n", "PID", "TID", "STATE", "AGE", "NAME");
		cJSON_ArrayForEach (process, rows)
			print_process(process);
	}

	bool is_missing = !rows->child && filter_picks_processes(&load_filter);
	if (is_missing) {
		offers_check_processes(&load_filter);
		log_error("no such process is being traced ('weft doctor --pid PID' says why)");
	} else if (!rows->child && !as_json) {
		log_info("no process is being traced ('weft doctor --pid PID' says why)");
	}
	cJSON_Delete(document);
	return is_missing ? EXIT_FAILED : EXIT_DONE;
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	struct listing listing = { .sink = { .start = on_start, .event = on_event } };
	int status = sample_take(&listing.sample, 0, show_all ? 0 : CHUNKS);

	if (!status) {
		states_start(&listing.states, listing.sample.trace, &load_filter);
		status = answer_status(
			replay_run(listing.sample.trace, &load_filter, &listing.sink, NULL, NULL));
		states_wait(&listing.states);
	}
	for (size_t i = 0; status && i < listing.spans.len; i++)
		cJSON_Delete(listing.spans.items[i].row);
	if (!status)
		status = print_listing(&listing);
	free(listing.spans.items);
	free(listing.by_process.items);
	free(listing.by_track.items);
	states_free(&listing.states);
	sample_free(&listing.sample);
	return status;
}

const struct command command_ps = {
	.usage = { .command = "weft ps",
		   .summary = "show the spans that each traced thread is inside right now",
		   .details =
			   "It asks nothing of the processes, so it works on hung and stopped ones.",
		   .examples = "weft ps\nweft ps --pid 4711 --json",
		   .options = options },
	.run = run,
};
