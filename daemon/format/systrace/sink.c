/* sink.c - writes a trace as HiTrace markers and kernel lines. docs/systrace.md has the mapping. */
#include <inttypes.h>

#include "base/units.h"
#include "format/marker.h"
#include "format/systrace/file.h"
#include "format/systrace/line.h"
#include "format/systrace/printer.h"
#include "trace/fields.h"

/* What the format has no place for. */
enum loss {
	LOSS_ARROW,
	LOSS_SAMPLE,
	LOSS_INSTANT,
	LOSS_SCOPE,
	LOSS_COUNT
};

static const char *const loss_texts[LOSS_COUNT] = {
	"flow arrows left out",
	"stack samples left out",
	"instants written as spans of no length",
	"values of a thread's or the host's counter moved to a process",
};

struct process_state {
	const struct track *main_thread;
	bool is_named;
};

/* An open async span. Viewers pair by process, name and cookie. */
struct cookie {
	uint64_t scope, value;
};

struct lane {
	ARRAY(struct cookie) open;
};

struct text_sink {
	struct sink sink;
	struct writer *writer;
	struct systrace_printer printer;
	ARRAY(struct process_state) processes; /* by index */
	ARRAY(struct lane) lanes;	       /* by track index */
	ARRAY(uint8_t) tags;		       /* by site index: 0 until known, then tag + 1 */
	struct map cookies;		       /* those in use */
	uint64_t next_cookie;
	uint64_t losses[LOSS_COUNT];
	struct buf args, value;
};

/* Its category's own tag, else "app", or "always" for none. */
static int tag_of(struct text_sink *text, const struct site *site)
{
	uint8_t *known = ARRAY_AT(text->tags, site->index);

	if (!*known || !site->index) {
		int tag = site->category.len ? marker_tag(site->category) : 0;

		*known = 1 + (tag < 0 ? MARKER_TAG_APP : tag);
	}
	return *known - 1;
}

static const struct track *speaker_of(struct text_sink *text, const struct event *event)
{
	const struct track *track = event->track;
	struct process *process = track->process;

	if (!process)
		return track;

	struct process_state *state = ARRAY_AT(text->processes, process->index);
	if (!state->is_named && process->name.len) {
		buf_printf(&text->writer->buf, LINE_PROCESS "%d ", printer_pid(process));
		line_escape(&text->writer->buf, process->name, LINE_NAME);
		printer_add(&text->writer->buf, STR("\n"));
	}
	state->is_named = true;
	if (printer_is_thread(track))
		return track;
	if (track->kind == TRACK_ASYNC && event->other && event->other->process == process)
		return event->other;
	return state->main_thread ? state->main_thread : track;
}

static struct buf *start_marker(struct text_sink *text, const struct event *event, char letter)
{
	struct buf *out = &text->writer->buf;

	printer_start_line(&text->printer, out, speaker_of(text, event), 0, event->ts_ns);
	printer_add(out, STR("tracing_mark_write: "));
	buf_add(out, (char[]){ letter, '|' }, 2);
	printer_add_unsigned(out, printer_pid(event->track->process), 0);
	printer_add(out, STR("|"));
	return out;
}

/* The prefix of the end of a chain call that the event is, or nothing. */
static struct str role_of(const struct event *event)
{
	struct arg role;

	if (!event->chain || event->track->kind == TRACK_ASYNC ||
	    !args_find(event->args, STR(MARKER_ARG_ROLE), &role))
		return STR("");
	if (str_equal(role.text, STR("client")))
		return STR("C##");
	return str_equal(role.text, STR("server")) ? STR("S##") : STR("");
}

static void add_name(struct buf *out, struct str name, const struct chain *chain, struct str role)
{
	printer_add(out, STR("H:"));
	if (chain) {
		if (chain->high)
			buf_printf(out, "[%" PRIx64 "%016" PRIx64, chain->high, chain->low);
		else
			buf_printf(out, "[%" PRIx64, chain->low);
		buf_printf(out, ",%" PRIx64 ",%" PRIx64 "]#", chain->span, chain->parent);
		printer_add(out, role);
	}
	/* It must not pass for a chain prefix, or for the rest of one. */
	if (name.len && (chain || name.text[0] == '[') &&
	    memchr(name.text, '#', chain ? MIN(name.len, 2) : name.len)) {
		line_escape_byte(out, name.text[0]);
		name = (struct str){ name.text + 1, name.len - 1 };
	}
	line_escape(out, name, LINE_NAME);
}

static void add_level(struct buf *out, const struct site *site, int tag)
{
	buf_add(out,
		(char[]){ marker_level_letter(site->level), (char)('0' + tag / 10),
			  (char)('0' + tag % 10) },
		3);
}

static bool needs_category(const struct site *site, int tag)
{
	return tag == MARKER_TAG_APP && !str_equal(site->category, STR("app"));
}

/* `separator` is what the first pair needs before it. */
static void start_pair(struct buf *out, struct str *separator)
{
	printer_add(out, *separator);
	*separator = STR(",");
}

static void add_args(struct text_sink *text, struct str args, struct str *separator, bool has_role)
{
	struct buf *out = &text->writer->buf;
	struct arg arg;

	while (args_next(&args, &arg)) {
		if (has_role && str_equal(arg.key, STR(MARKER_ARG_ROLE)))
			continue;
		start_pair(out, separator);
		line_escape(out, arg.key, LINE_KEY);
		printer_add(out, STR("="));
		text->value.len = 0;
		args_format_value(&text->value, &arg);
		line_escape(out, buf_str(&text->value), LINE_VALUE);
	}
}

static void end_with_args(struct text_sink *text, const struct event *event, struct str separator,
			  bool has_role)
{
	text->args.len = 0;
	fields_to_args(&text->args, event->flags, NULL);
	add_args(text, event->args, &separator, has_role);
	add_args(text, buf_str(&text->args), &separator, false);
	printer_add(&text->writer->buf, STR("\n"));
}

static void write_begin(struct text_sink *text, const struct event *event)
{
	struct buf *out = start_marker(text, event, 'B');
	struct str role = role_of(event), separator = STR("|");
	int tag = tag_of(text, event->site);

	add_name(out, event->site->name, event->chain, role);
	printer_add(out, STR("|"));
	add_level(out, event->site, tag);
	if (needs_category(event->site, tag)) {
		start_pair(out, &separator);
		printer_add(out, STR("@cat="));
		line_escape(out, event->site->category, LINE_KEY);
	}
	end_with_args(text, event, separator, role.len);
}

static void write_end(struct text_sink *text, const struct event *event)
{
	struct buf *out = start_marker(text, event, 'E');

	add_level(out, event->site, tag_of(text, event->site));
	printer_add(out, STR("\n"));
}

/* "name|number|LT", of an async span. */
static struct buf *start_async(struct text_sink *text, const struct event *event, char letter,
			       uint64_t cookie)
{
	struct buf *out = start_marker(text, event, letter);

	add_name(out, event->site->name, event->chain, STR(""));
	printer_add(out, STR("|"));
	printer_add_signed(out, (int64_t)cookie);
	printer_add(out, STR("|"));
	add_level(out, event->site, tag_of(text, event->site));
	return out;
}

/* Returns what separates the custom arguments from all that is there. */
static struct str add_category(struct text_sink *text, const struct site *site)
{
	if (!needs_category(site, tag_of(text, site)))
		return STR("||");
	printer_add(&text->writer->buf, STR("|"));
	line_escape(&text->writer->buf, site->category, LINE_NAME);
	return STR("|");
}

static void write_async_begin(struct text_sink *text, const struct event *event)
{
	struct lane *lane = ARRAY_AT(text->lanes, event->track->index);
	struct cookie cookie = { str_hash(event->site->name, printer_pid(event->track->process)),
				 event->id };

	while (map_get(&text->cookies, cookie.scope, cookie.value))
		cookie.value = INT32_MAX - text->next_cookie++;
	map_put(&text->cookies, cookie.scope, cookie.value, text);
	ARRAY_PUSH(lane->open, cookie);

	struct buf *out = start_async(text, event, 'S', cookie.value);
	struct str separator = add_category(text, event->site);
	if (!str_equal(event->track->name, event->site->name)) {
		start_pair(out, &separator);
		printer_add(out, STR("@track="));
		line_escape(out, event->track->name, LINE_KEY);
	}
	end_with_args(text, event, separator, false);
}

static void write_async_end(struct text_sink *text, const struct event *event)
{
	struct lane *lane = &text->lanes.items[event->track->index];
	struct cookie cookie = lane->open.items[--lane->open.len];

	map_remove(&text->cookies, cookie.scope, cookie.value);
	printer_add(start_async(text, event, 'F', cookie.value), STR("\n"));
}

static void write_counter(struct text_sink *text, const struct event *event)
{
	const struct track *track = event->track;
	struct buf *out = start_marker(text, event, 'C');
	struct arg value = { .type = event->flags & EVENT_REAL ? ARG_REAL : ARG_INT,
			     .bits = event->id };

	add_name(out, track->name, NULL, STR(""));
	if (track->parent)
		buf_printf(out, " (thread %d)", track->parent->tid);
	text->losses[LOSS_SCOPE] += track->parent || !track->process;
	printer_add(out, STR("|"));
	args_format_value(out, &value);
	printer_add(out, STR("|"));
	add_level(out, event->site, tag_of(text, event->site));
	add_category(text, event->site);
	printer_add(out, STR("\n"));
}

static void write_span(struct text_sink *text, const struct event *event)
{
	bool is_async = event->track->kind == TRACK_ASYNC;

	if (event->kind != EVENT_END)
		(is_async ? write_async_begin : write_begin)(text, event);
	if (event->kind != EVENT_BEGIN)
		(is_async ? write_async_end : write_end)(text, event);
	text->losses[LOSS_INSTANT] += event->kind == EVENT_INSTANT;
	if (event->flows_in_len)
		text->losses[LOSS_ARROW] +=
			event->flows_in_len - str_starts(role_of(event), STR("S"));
}

static int on_event(struct sink *sink, const struct event *event)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);

	if (systrace_print_kernel(&text->printer, &text->writer->buf, event, event->ts_ns))
		return writer_done(text->writer);
	if (event->kind == EVENT_COUNTER)
		write_counter(text, event);
	else if (event->kind <= EVENT_INSTANT)
		write_span(text, event);
	text->losses[LOSS_SAMPLE] += event->kind == EVENT_SAMPLE;
	return writer_done(text->writer);
}

/* The marker has whole milliseconds, so it is put at a moment that is one. */
static void write_clock_sync(struct text_sink *text, const struct replay *replay)
{
	int64_t unix_ms = (replay->start_ns + replay->wall_offset_ns) / NS_PER_MS;

	if (!replay->has_wall_clock || unix_ms <= 0)
		return;
	unix_ms += unix_ms * NS_PER_MS < replay->wall_offset_ns;
	printer_start_line(&text->printer, &text->writer->buf, NULL, 0,
			   unix_ms * NS_PER_MS - replay->wall_offset_ns);
	buf_printf(&text->writer->buf,
		   "tracing_mark_write: " LINE_CLOCK_SYNC "realtime_ts=%" PRId64 "\n", unix_ms);
}

static int on_start(struct sink *sink, const struct replay *replay)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);

	for (size_t i = 0; i < replay->trace->tracks.len; i++) {
		const struct track *track = replay->trace->tracks.items[i];

		if (track->kind == TRACK_THREAD && track->process &&
		    track->tid == track->process->pid)
			ARRAY_AT(text->processes, track->process->index)->main_thread = track;
	}
	systrace_print_header(&text->writer->buf);
	write_clock_sync(text, replay);
	return writer_done(text->writer);
}

static void write_summary(struct buf *out, const struct replay *replay)
{
	cJSON *summary = replay_summary(replay);
	char *json = cJSON_PrintUnformatted(summary);

	printer_add(out, STR(LINE_SUMMARY));
	/* A '<' can only be in a string, and must not start "</script>". */
	for (const char *c = json; c && *c; c++)
		printer_add(out, *c == '<' ? STR("\\u003c") : (struct str){ c, 1 });
	printer_add(out, STR("\n"));
	cJSON_free(json);
	cJSON_Delete(summary);
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);
	struct buf *remark = &text->writer->remark;

	for (size_t i = 0; i < LOSS_COUNT; i++)
		if (text->losses[i])
			buf_printf(remark, "%s%s: %s",
				   remark->len ? "; " : "systrace text cannot hold it all: ",
				   loss_texts[i], units_count(text->losses[i]).text);
	if (remark->len) {
		buf_printf(&text->writer->buf, "# %s\n", buf_text(remark));
		buf_printf(remark, " (a .pftrace file holds them)");
	}
	write_summary(&text->writer->buf, replay);
	return writer_done(text->writer);
}

static void on_free(struct sink *sink)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);

	systrace_printer_free(&text->printer);
	for (size_t i = 0; i < text->lanes.len; i++)
		free(text->lanes.items[i].open.items);
	free(text->lanes.items);
	free(text->processes.items);
	free(text->tags.items);
	map_free(&text->cookies);
	buf_free(&text->args);
	buf_free(&text->value);
	free(text);
}

struct sink *systrace_new_sink(struct writer *writer)
{
	struct text_sink *text = MEM_NEW(struct text_sink);

	text->sink = (struct sink){
		.needs_ends = true, /* only a begin marker has room for arguments */
		.needs_flows = true,
		.start = on_start,
		.event = on_event,
		.finish = on_finish,
		.free = on_free,
	};
	text->writer = writer;
	return &text->sink;
}
