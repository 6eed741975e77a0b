/* export_marker.c - spans, counters and flows as HiTrace markers. */
#include <inttypes.h>
#include <math.h>

#include "format/marker.h"
#include "format/scan.h"
#include "format/systrace/line.h"
#include "format/systrace/sink.h"
#include "trace/fields.h"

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
	if (track_has_tid(track))
		return track;
	if (event->kind == EVENT_END && event->ender && event->ender->process == process)
		return event->ender;
	if (track->kind == TRACK_ASYNC && event->other && event->other->process == process)
		return event->other;
	return state->main_thread ? state->main_thread : track;
}

static struct buf *start_line(struct text_sink *text, const struct event *event, struct str name)
{
	struct buf *out = &text->writer->buf;

	printer_start_line(&text->printer, out, speaker_of(text, event), 0, event->ts_ns);
	printer_add(out, name);
	return out;
}

static void add_letter(struct buf *out, const struct event *event, char letter)
{
	buf_add(out, (char[]){ letter, '|' }, 2);
	printer_add_unsigned(out, printer_pid(event->track->process), 0);
}

static struct buf *start_marker(struct text_sink *text, const struct event *event, char letter)
{
	struct buf *out = start_line(text, event, STR("tracing_mark_write: "));

	add_letter(out, event, letter);
	return out;
}

/* Returns where the name itself starts. */
static size_t add_name(struct buf *out, struct str name, const struct chain *chain, struct str role)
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

	size_t name_at = out->len;
	/* It must not pass for a chain prefix, or for the rest of one. */
	if (name.len && (chain || name.text[0] == '[') &&
	    memchr(name.text, '#', chain ? MIN(name.len, 2) : name.len)) {
		line_escape_byte(out, name.text[0]);
		name = (struct str){ name.text + 1, name.len - 1 };
	}
	line_escape(out, name, LINE_NAME);
	return name_at;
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

/* All that follows the pid in a begin marker. */
static void end_with_site(struct text_sink *text, const struct event *event,
			  const struct fields *fields)
{
	struct buf *out = &text->writer->buf;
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

static void write_begin(struct text_sink *text, const struct event *event,
			const struct fields *fields)
{
	start_marker(text, event, 'B');
	end_with_site(text, event, fields);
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
	struct row *lane = ARRAY_AT(text->rows, event->track->index);
	struct cookie cookie = { str_hash(event->site->name, printer_pid(event->track->process)),
				 event->id, lane->names.len };

	while (map_get(&text->cookies, cookie.scope, cookie.value))
		cookie.value = INT32_MAX - text->next_cookie++;
	map_put(&text->cookies, cookie.scope, cookie.value, text);
	text->losses[LOSS_NESTING] += lane->open.len > 0;
	ARRAY_PUSH(lane->open, cookie);

	struct buf *out = start_marker(text, event, 'S');
	size_t name_at = add_name(out, event->site->name, event->chain, STR(""));
	buf_add(&lane->names, out->data + name_at, out->len - name_at);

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
	struct row *lane = &text->rows.items[event->track->index];
	struct cookie cookie = lane->open.items[lane->open.len - 1];
	struct buf *out = start_marker(text, event, 'F');

	add_name(out, event->site->name, event->chain, STR(""));
	add_numbered(out, (int64_t)cookie.value, event->site, &(struct fields){ fields->tags });
	printer_add(out, STR("\n"));
}

static int64_t nearest_integer(double value)
{
	return fabs(value) < 0x1p63 ? llround(value) : value < 0 ? INT64_MIN : INT64_MAX;
}

/* Viewers refuse a marker whose value is no integer, so the exact one follows it. */
void export_counter(struct text_sink *text, const struct event *event)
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

static void leave_async_span(struct text_sink *text, struct row *lane)
{
	const struct cookie *cookie = &lane->open.items[--lane->open.len];

	map_remove(&text->cookies, cookie->scope, cookie->value);
	lane->names.len = cookie->name_at;
}

static void release_end(struct text_sink *text, struct row *row)
{
	printer_add(&text->writer->buf, buf_str(&row->end));
	row->end.len = row->flows_left = 0;
	if (row->open.len)
		leave_async_span(text, row);
}

void export_span(struct text_sink *text, const struct event *event)
{
	struct fields fields = fields_of(text, event);
	struct row *row = ARRAY_AT(text->rows, event->track->index);
	struct buf *out = &text->writer->buf;
	bool is_async = event->track->kind == TRACK_ASYNC;

	if (event->kind != EVENT_END)
		(is_async ? write_async_begin : write_begin)(text, event, &fields);
	if (event->kind == EVENT_BEGIN)
		return;

	size_t end_at = out->len;
	(is_async ? write_async_end : write_end)(text, event, &fields);
	if (event->kind == EVENT_INSTANT) {
		text->losses[LOSS_INSTANT]++;
		row->flows_left = event->flows_out_len + event->flows_in_len;
	}
	if (row->flows_left) {
		buf_add(&row->end, out->data + end_at, out->len - end_at);
		out->len = end_at;
	} else if (is_async) {
		leave_async_span(text, row);
	}
}

void export_flow(struct text_sink *text, const struct event *event)
{
	struct fields fields = fields_of(text, event);
	struct row *row = ARRAY_AT(text->rows, event->track->index);
	struct buf *out = start_line(text, event, STR(LINE_FLOW_EVENT ": "));

	printer_add(out, event->kind == EVENT_FLOW_OUT ? STR("out ") : STR("in "));
	printer_add_unsigned(out, event->id, 0);
	printer_add(out, STR(" "));
	if (row->open.len) {
		const struct cookie *cookie = &row->open.items[row->open.len - 1];

		printer_add(out, STR("of "));
		printer_add_unsigned(out, cookie->value, 0);
		printer_add(out, STR(" "));
		if (row->names.len)
			buf_add(out, row->names.data + cookie->name_at,
				row->names.len - cookie->name_at);
		printer_add(out, STR("|"));
	}
	add_letter(out, event, 'B');
	end_with_site(text, event, &fields);
	if (row->flows_left && !--row->flows_left)
		release_end(text, row);
}
