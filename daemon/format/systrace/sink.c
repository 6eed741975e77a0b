/* sink.c - writes a trace as HiTrace markers and kernel lines. docs/systrace.md has the mapping. */
#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "format/marker.h"
#include "format/scan.h"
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
	LOSS_FRACTION,
	LOSS_NESTING,
	LOSS_UNIT,
	LOSS_METADATA,
	LOSS_COUNT
};

static const char *const loss_texts[LOSS_COUNT] = {
	"flow arrows left out",
	"stack samples left out",
	"instants written as spans of no length",
	"values of a thread's or the host's counter moved to a process",
	"counter values that viewers will show rounded",
	"nested async spans written side by side",
	"units of counters left out",
	"keys of metadata left out",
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
	ARRAY(struct str) tags;		       /* by site index; empty until known */
	struct map cookies;		       /* those in use */
	uint64_t next_cookie;
	uint64_t losses[LOSS_COUNT];
	struct buf args, value;
};

/* The parts of a marker that come from an event's site, or from arguments that once were one's. */
struct fields {
	struct str tags;
	struct str role; /* "C##", "S##" or nothing */
	bool has_tags_arg;
	bool needs_category; /* the tags do not tell it */
};

static struct str tags_of(struct text_sink *text, const struct site *site)
{
	struct str *tags = ARRAY_AT(text->tags, site->index);

	if (!tags->len || !site->index)
		*tags = marker_category_tags(site->category);
	if (!tags->len)
		*tags = site->category.len ? STR(MARKER_TAGS_APP) : STR(MARKER_TAGS_ALWAYS);
	return *tags;
}

static bool is_several_tags(struct str text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!scan_is_digit(text.text[i]))
			return false;
	return text.len > 2 && text.len % 2 == 0;
}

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

static struct fields fields_of(struct text_sink *text, const struct event *event)
{
	struct str category = event->site->category;
	struct fields fields = { tags_of(text, event->site), role_of(event) };
	struct arg arg;

	fields.has_tags_arg = category.len && args_find(event->args, STR(MARKER_ARG_TAGS), &arg) &&
			      is_several_tags(arg.text);
	if (fields.has_tags_arg)
		fields.tags = arg.text;
	fields.needs_category = !str_equal(marker_tags_category(fields.tags), category);
	return fields;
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
	if (event->kind == EVENT_END && event->ender && event->ender->process == process)
		return event->ender;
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
	return out;
}

static void add_name(struct buf *out, struct str name, const struct chain *chain, struct str role)
{
	printer_add(out, STR("|H:"));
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

static void add_level(struct buf *out, const struct site *site, const struct fields *fields)
{
	buf_add(out, (char[]){ '|', marker_level_letter(site->level) }, 2);
	printer_add(out, fields->tags);
}

/* `separator` is what the first pair needs before it. */
static void start_pair(struct buf *out, struct str *separator)
{
	printer_add(out, *separator);
	*separator = STR(",");
}

static void add_args(struct text_sink *text, struct str args, struct str *separator,
		     const struct fields *fields)
{
	struct buf *out = &text->writer->buf;
	struct arg arg;

	while (args_next(&args, &arg)) {
		if ((fields->role.len && str_equal(arg.key, STR(MARKER_ARG_ROLE))) ||
		    (fields->has_tags_arg && str_equal(arg.key, STR(MARKER_ARG_TAGS))))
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
			  const struct fields *fields)
{
	text->args.len = 0;
	fields_to_args(&text->args, event->flags, NULL);
	add_args(text, event->args, &separator, fields);
	add_args(text, buf_str(&text->args), &separator, fields);
	printer_add(&text->writer->buf, STR("\n"));
}

static void write_begin(struct text_sink *text, const struct event *event,
			const struct fields *fields)
{
	struct buf *out = start_marker(text, event, 'B');
	struct str separator = STR("|");

	add_name(out, event->site->name, event->chain, fields->role);
	add_level(out, event->site, fields);
	if (fields->needs_category) {
		start_pair(out, &separator);
		printer_add(out, STR("@cat="));
		line_escape(out, event->site->category, LINE_KEY);
	}
	end_with_args(text, event, separator, fields);
}

static void write_end(struct text_sink *text, const struct event *event,
		      const struct fields *fields)
{
	struct buf *out = start_marker(text, event, 'E');

	add_level(out, event->site, fields);
	printer_add(out, STR("\n"));
}

/* "|number|LT|category". Returns what separates custom arguments from that. */
static struct str add_numbered(struct buf *out, int64_t number, const struct site *site,
			       const struct fields *fields)
{
	printer_add(out, STR("|"));
	printer_add_signed(out, number);
	add_level(out, site, fields);
	if (!fields->needs_category)
		return STR("||");
	printer_add(out, STR("|"));
	line_escape(out, site->category, LINE_NAME);
	return STR("|");
}

static void write_async_begin(struct text_sink *text, const struct event *event,
			      const struct fields *fields)
{
	struct lane *lane = ARRAY_AT(text->lanes, event->track->index);
	struct cookie cookie = { str_hash(event->site->name, printer_pid(event->track->process)),
				 event->id };

	while (map_get(&text->cookies, cookie.scope, cookie.value))
		cookie.value = INT32_MAX - text->next_cookie++;
	map_put(&text->cookies, cookie.scope, cookie.value, text);
	text->losses[LOSS_NESTING] += lane->open.len > 0;
	ARRAY_PUSH(lane->open, cookie);

	struct buf *out = start_marker(text, event, 'S');
	add_name(out, event->site->name, event->chain, STR(""));

	struct str separator = add_numbered(out, (int64_t)cookie.value, event->site, fields);
	if (!str_equal(event->track->name, event->site->name)) {
		start_pair(out, &separator);
		printer_add(out, STR("@track="));
		line_escape(out, event->track->name, LINE_KEY);
	}
	end_with_args(text, event, separator, fields);
}

static void write_async_end(struct text_sink *text, const struct event *event,
			    const struct fields *fields)
{
	struct lane *lane = &text->lanes.items[event->track->index];
	struct cookie cookie = lane->open.items[--lane->open.len];
	struct buf *out = start_marker(text, event, 'F');

	map_remove(&text->cookies, cookie.scope, cookie.value);
	add_name(out, event->site->name, event->chain, STR(""));
	add_numbered(out, (int64_t)cookie.value, event->site, &(struct fields){ fields->tags });
	printer_add(out, STR("\n"));
}

static int64_t nearest_integer(double value)
{
	return fabs(value) < 0x1p63 ? llround(value) : value < 0 ? INT64_MIN : INT64_MAX;
}

/* Viewers refuse a marker whose value is no integer, so the exact one follows it. */
static void write_counter(struct text_sink *text, const struct event *event)
{
	const struct track *track = event->track;
	struct fields fields = fields_of(text, event);
	struct buf *out = start_marker(text, event, 'C');
	bool is_real = event->flags & EVENT_REAL;
	int64_t shown = is_real ? nearest_integer(event->real) : event->integer;

	add_name(out, track->name, NULL, STR(""));
	if (track->parent)
		buf_printf(out, " (thread %d)", track->parent->tid);
	text->losses[LOSS_SCOPE] += track->parent || !track->process;

	struct str separator = add_numbered(out, shown, event->site, &fields);
	if (is_real && (double)shown != event->real) {
		start_pair(out, &separator);
		printer_add(out, STR("@value="));
		args_format_value(out, &(struct arg){ .type = ARG_REAL, .real = event->real });
		text->losses[LOSS_FRACTION]++;
	}
	end_with_args(text, event, separator, &fields);
}

static void write_span(struct text_sink *text, const struct event *event)
{
	struct fields fields = fields_of(text, event);
	bool is_async = event->track->kind == TRACK_ASYNC;

	if (event->kind != EVENT_END)
		(is_async ? write_async_begin : write_begin)(text, event, &fields);
	if (event->kind != EVENT_BEGIN)
		(is_async ? write_async_end : write_end)(text, event, &fields);
	text->losses[LOSS_INSTANT] += event->kind == EVENT_INSTANT;
	if (event->flows_in_len)
		text->losses[LOSS_ARROW] += event->flows_in_len - str_starts(fields.role, STR("S"));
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

/* Every dump has the key "clock", which says how it was made and nothing of the programs. */
static void count_descriptions(struct text_sink *text, const struct trace *trace)
{
	for (size_t i = 0; i < trace->tracks.len; i++)
		text->losses[LOSS_UNIT] += trace->tracks.items[i]->unit.len > 0;
	text->losses[LOSS_METADATA] =
		cJSON_GetArraySize(trace->metadata) - cJSON_HasObjectItem(trace->metadata, "clock");
}

static int on_finish(struct sink *sink, const struct replay *replay)
{
	struct text_sink *text = CONTAINER_OF(sink, struct text_sink, sink);
	struct buf *remark = &text->writer->remark;

	count_descriptions(text, replay->trace);
	systrace_print_footer(&text->printer, &text->writer->buf);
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
