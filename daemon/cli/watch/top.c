/* top.c - `weft top`: the busiest span names and processes, over and over. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/control.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/load.h"
#include "cli/common/offers.h"
#include "cli/watch/rates.h"
#include "cli/watch/screen.h"
#include "trace/replay/selection.h"

#define INTERVAL_MIN_NS (100 * NS_PER_MS)

static const struct column {
	const char *word, *heading, *key;
	char letter;
	int width;
	int needs_width; /* on a narrower terminal it gives way to the name, unless it sorts */
} columns[] = {
	{ "rate", "RATE/S", "per_second", 'r', 12, 0 },
	{ "p50", "P50", "p50_ns", '5', 9, 68 },
	{ "p99", "P99", "p99_ns", '9', 9, 0 },
	{ "max", "MAX", "max_ns", 'm', 9, 58 },
	{ "self", "SELF/S", "self_ns", 's', 9, 48 },
	{ "open", "OPEN", "open", 'o', 6, 76 },
	{ "name", "SPAN", NULL, 'n', 5, 0 },
};

static bool as_json, is_reversed;
static int64_t interval_ns = NS_PER_S, count = -1;
static size_t sort_column = 4;
static int scrolled, screen_width = INT32_MAX;

static const char *parse_sort(const char *text, void *target)
{
	for (size_t i = 0; i < COUNT_OF(columns); i++) {
		if (!strcasecmp(columns[i].word, text)) {
			*(size_t *)target = i;
			return NULL;
		}
	}
	return "rate, p50, p99, max, self, open or name";
}

static const char *parse_interval(const char *text, void *target)
{
	int64_t *ns = target;

	return units_parse_duration(text, ns) < 0 || *ns < INTERVAL_MIN_NS || *ns > 3600 * NS_PER_S
		       ? "a duration from 100ms to 1h, such as 2s"
		       : NULL;
}

static const struct option_spec options[] = {
	{ "sort", 0, OPTION_CUSTOM, &sort_column, "COLUMN",
	  "rate, p50, p99, max, self (default), open or name", parse_sort },
	{ "interval", 'i', OPTION_CUSTOM, &interval_ns, "DURATION",
	  "the time that each view covers (1s)", parse_interval },
	{ "count", 'n', OPTION_COUNT, &count, "N",
	  "print this many views as text; 0 is no end (1, unless on a terminal)" },
	{ "json", 0, OPTION_FLAG, &as_json, NULL, "print a JSON document for each view" },
	{ .type = OPTION_GROUP, .target = (void *)load_process_options },
	{ "categories", 0, OPTION_TEXT, &load_filter.categories, "LIST",
	  "only these categories: 'db,net*,-net.verbose'" },
	{ 0 },
};

/* The data. */

static double number_of(const cJSON *row, const char *key)
{
	const cJSON *item = json_get(row, key);

	return cJSON_IsNumber(item) ? item->valuedouble : (double)json_get_int(row, key, -1);
}

struct ranked {
	double value;
	const char *name;
	cJSON *row;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->value != b->value)
		return a->value > b->value ? -1 : 1;
	return strcmp(a->name, b->name);
}

/* Largest first, and then by name; by name alone if `key` is NULL. */
static void sort_rows(cJSON *rows, const char *key, bool reverse)
{
	ARRAY(struct ranked) ranked = { 0 };

	while (rows->child) {
		cJSON *row = cJSON_DetachItemViaPointer(rows, rows->child);

		ARRAY_PUSH(ranked, (struct ranked){ key ? number_of(row, key) : 0,
						    json_get_text(row, "name", ""), row });
	}
	if (ranked.len)
		qsort(ranked.items, ranked.len, sizeof(*ranked.items), compare_ranked);
	for (size_t i = 0; i < ranked.len; i++)
		cJSON_AddItemToArray(rows, ranked.items[reverse ? ranked.len - 1 - i : i].row);
	free(ranked.items);
}

static bool is_wanted(const cJSON *process)
{
	return json_get_bool(process, "alive") &&
	       selection_has_process(&load_filter, json_get_int(process, "pid", 0),
				     str_from(json_get_text(process, "name", "")));
}

/* Takes what it needs out of `status`. */
static void add_status(cJSON *frame, cJSON *status)
{
	cJSON *rows = cJSON_AddArrayToObject(frame, "processes");
	cJSON *all = json_get(status, "processes");

	for (cJSON *process = all ? all->child : NULL, *next; process; process = next) {
		next = process->next;
		if (is_wanted(process))
			cJSON_AddItemToArray(rows, cJSON_DetachItemViaPointer(all, process));
	}
	sort_rows(rows, "events_per_second", false);
	cJSON_AddBoolToObject(frame, "recording", json_get_bool(status, "recording"));
	cJSON_AddItemToObject(frame, "events", cJSON_DetachItemFromObject(status, "events"));
	cJSON_AddItemToObject(frame, "buffer", cJSON_DetachItemFromObject(status, "buffer"));
}

/* Replaces *frame. */
static int take_frame(struct rates *rates, cJSON **frame)
{
	cJSON *reply = NULL;

	cJSON_Delete(*frame);
	*frame = cJSON_CreateObject();

	int status = rates_measure(rates, interval_ns, &load_filter, *frame);
	if (!status)
		status = control_ask(control_request("status"), &reply, NULL);
	if (!status)
		add_status(*frame, reply);
	cJSON_Delete(reply);
	return status;
}

/* The text. */

static struct units_text count_of(const cJSON *object, const char *key)
{
	return units_count(json_get_int(json_get(object, "events"), key, 0));
}

static void add_title(struct buf *out, const cJSON *frame)
{
	const cJSON *buffer = json_get(frame, "buffer"), *process;
	int64_t rate = 0;

	cJSON_ArrayForEach (process, json_get(frame, "processes"))
		rate += json_get_int(process, "events_per_second", 0);
	buf_printf(out, "%s; %s events/s; buffer %s of %s; %s lost\n\n",
		   json_get_bool(frame, "recording") ? "recording" : "NOT RECORDING",
		   units_count(rate).text, units_size(json_get_int(buffer, "used", 0)).text,
		   units_size(json_get_int(buffer, "size", 0)).text, count_of(frame, "lost").text);
}

/* Returns how many lines it took. */
static int add_processes(struct buf *out, const cJSON *processes, int most)
{
	int total = cJSON_GetArraySize(processes), lines = 0;
	const cJSON *process;

	buf_printf(out, "%8s %12s %9s %15s %12s  %s\n", "PID", "EVENTS/S", "HISTORY", "OVERWRITTEN",
		   "LOST", "PROCESS");
	cJSON_ArrayForEach (process, processes) {
		if (++lines == most && total > most) {
			buf_printf(out, "%8s and %d more\n", "", total - most + 1);
			break;
		}
		buf_printf(
			out, "%8" PRId64 " %12s %9s %15s %12s  %s\n",
			json_get_int(process, "pid", 0),
			units_count(json_get_int(process, "events_per_second", 0)).text,
			units_duration((int64_t)(number_of(process, "history_seconds") * 1e9)).text,
			count_of(process, "overwritten").text, count_of(process, "lost").text,
			TEXT_OF(process, "name"));
	}
	buf_printf(out, "\n");
	return lines + 2;
}

static bool is_shown(size_t column)
{
	return column == sort_column || screen_width >= columns[column].needs_width;
}

static void add_headings(struct buf *out)
{
	for (size_t i = 0; i < COUNT_OF(columns); i++) {
		char heading[16];

		if (!is_shown(i))
			continue;
		snprintf(heading, sizeof(heading), "%s%s",
			 i != sort_column ? ""
			 : is_reversed	  ? "-"
					  : "*",
			 columns[i].heading);
		buf_printf(out, "%*s%s", columns[i].width, heading, columns[i].key ? " " : "\n");
	}
}

static struct units_text cell(const cJSON *row, const char *key, double seconds)
{
	double value = number_of(row, key);
	struct units_text shown = { "-" };

	if (!json_get(row, key))
		return shown;
	if (strstr(key, "_ns"))
		return units_duration((int64_t)(strcmp(key, "self_ns") ? value : value / seconds));
	if (strcmp(key, "per_second") != 0 || !value || value >= 9.95)
		return units_count((uint64_t)(value + 0.5));
	snprintf(shown.text, sizeof(shown.text), "%.2f", value);
	return shown;
}

static void add_span(struct buf *out, const cJSON *row, double seconds)
{
	for (size_t i = 0; columns[i].key; i++)
		if (is_shown(i))
			buf_printf(out, "%*s ", columns[i].width,
				   cell(row, columns[i].key, seconds).text);
	buf_printf(out, "%c%s\n", json_get_bool(row, "sampled") ? '~' : ' ', TEXT_OF(row, "name"));
}

/* With `height` 0 there is room for everything. */
static void render(struct buf *out, const cJSON *frame, int height)
{
	const cJSON *spans = json_get(frame, "spans"), *row;
	bool is_sampled = json_get_bool(frame, "sampled");
	int room = height ? height - 4 - is_sampled : INT32_MAX, place = 0;

	add_title(out, frame);
	if (room >= 8)
		room -= add_processes(out, json_get(frame, "processes"), room / 3);
	scrolled = MAX(0, MIN(scrolled, cJSON_GetArraySize(spans) - room));
	add_headings(out);
	cJSON_ArrayForEach (row, spans)
		if (place++ >= scrolled && room-- > 0)
			add_span(out, row, number_of(frame, "interval_ns") / 1e9);
	while (height && room-- > 0)
		buf_printf(out, "\n");
	if (is_sampled)
		buf_printf(
			out,
			"~ a flood: estimated from its newest spans, so its true MAX may be higher\n");
	if (height)
		buf_printf(
			out,
			"q quits; sort by r 5 9 m s o n, again to reverse; space pauses; arrows scroll\n");
}

static int print_frames(struct rates *rates)
{
	struct buf out = { 0 };
	cJSON *frame = NULL;
	int status = EXIT_DONE;

	for (int64_t i = 0; (!count || i < count) && !ferror(stdout); i++) {
		if (i)
			nanosleep(&(struct timespec){ interval_ns / NS_PER_S,
						      interval_ns % NS_PER_S },
				  NULL);
		if ((status = take_frame(rates, &frame)))
			break;
		sort_rows(json_get(frame, "spans"), columns[sort_column].key, false);
		out.len = 0;
		if (as_json)
			json_append_line(&out, frame);
		else
			render(&out, frame, 0);
		printf("%s%s", i && !as_json ? "\n" : "", buf_text(&out));
		fflush(stdout);
	}
	cJSON_Delete(frame);
	buf_free(&out);
	return status;
}

/* The terminal. */

static void draw(cJSON *frame)
{
	struct buf out = { 0 };

	sort_rows(json_get(frame, "spans"), columns[sort_column].key, is_reversed);
	screen_width = screen_size().columns;
	render(&out, frame, screen_size().rows);
	screen_draw(buf_str(&out));
	buf_free(&out);
}

static void obey(int key)
{
	size_t before = sort_column, last = COUNT_OF(columns) - 1;

	scrolled += (key == SCREEN_DOWN) - (key == SCREEN_UP);
	if (key == SCREEN_LEFT || key == SCREEN_RIGHT)
		sort_column = (sort_column + (key == SCREEN_LEFT ? last : 1)) % COUNT_OF(columns);
	for (size_t i = 0; i <= last; i++) {
		if (key < SCREEN_TIMEOUT && tolower(key) == columns[i].letter) {
			is_reversed = i == before && !is_reversed;
			sort_column = i;
		}
	}
}

/* An error that was shown on the other screen has gone with it, so a failure is tried again. */
static int show_frames(struct rates *rates)
{
	cJSON *frame = NULL;
	int status = take_frame(rates, &frame), key = SCREEN_REDRAW;
	int64_t due_ns = units_now_ns(CLOCK_MONOTONIC) + interval_ns;
	bool is_paused = false;

	if (!status)
		screen_open();
	while (!status && key != 'q' && key != 'Q' && key != SCREEN_HANGUP) {
		draw(frame);
		key = screen_wait(is_paused ? INT64_MAX : due_ns);
		is_paused ^= key == ' ';
		obey(key);
		if (key != SCREEN_TIMEOUT)
			continue;
		due_ns = units_now_ns(CLOCK_MONOTONIC) + interval_ns;
		if (take_frame(rates, &frame)) {
			screen_close();
			if (!(status = take_frame(rates, &frame)))
				screen_open();
		}
	}
	screen_close();
	cJSON_Delete(frame);
	return status;
}

static int run(int argc UNUSED, char **argv UNUSED)
{
	struct rates rates = { 0 };
	bool is_live = count < 0 && !as_json && screen_is_there();

	count = count < 0 ? 1 : count;

	int status = is_live ? show_frames(&rates) : print_frames(&rates);
	rates_free(&rates);
	if (!status && load_filter.categories)
		offers_check_filter(load_filter.categories);
	if (!status)
		offers_check_processes(&load_filter);
	return status;
}

const struct command command_top = {
	.usage = { .command = "weft top",
		   .summary =
			   "watch each span name's rate and durations, and each process's history",
		   .details =
			   "SELF/S is the time a second spent in a span and in none inside it, summed over threads.",
		   .examples = "weft top --sort p99\nweft top --json --interval 10s --count 0",
		   .options = options },
	.run = run,
};
