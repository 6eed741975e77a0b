/* lines.c - cuts a stream into lines, filters their events, and reads those that are markers. */
#include <stdio.h>

#include "format/chrome/parse.h"
#include "format/marker.h"
#include "format/scan.h"
#include "source/lines_private.h"

#define ASYNC_REMEMBERED 16384
#define NO_ROOM "its user has too many processes for the buffer (raise --buffer)"
#define QUOTE(text) #text
#define TOO_LONG(limit) "it is longer than " QUOTE(limit) " bytes"

static char recorded, skipped; /* their addresses are the values of lines_process.async */

struct emitter_thread *lines_thread(struct lines *lines)
{
	char name[32];

	if (LIKELY(!lines->row))
		return emitter_thread(lines->process->emitter, lines->process->pid);
	snprintf(name, sizeof(name), "parallel %u", lines->row + 1);
	return emitter_row(lines->process->emitter, str_from(name));
}

/* Chrome's "a,b" is in both categories. */
static bool is_wanted(struct lines_process *process, const struct emitter_event *event)
{
	for (struct str rest = event->category; rest.len;)
		if (emitter_wants(process->emitter, scan_field(&rest, ','), event->level))
			return true;
	return false;
}

/* An end often lacks the category or level of its begin, so it cannot be judged by itself. */
static bool is_async_wanted(struct lines_process *process, const struct emitter_event *event)
{
	bool by_name = event->kind <= WEFT_KIND_ASYNC_END;
	uint64_t scope = str_hash(by_name	    ? event->name
				  : event->lane.len ? event->lane
						    : event->category,
				  by_name);

	if (event->kind == WEFT_KIND_ASYNC_END || event->kind == WIRE_KIND_NESTED_END) {
		const char *begun = map_remove(&process->async, scope, event->value);

		return begun ? begun == &recorded : is_wanted(process, event);
	}

	bool wanted = is_wanted(process, event);
	if (process->async.len == ASYNC_REMEMBERED)
		map_free(&process->async);
	map_put(&process->async, scope, event->value, wanted ? &recorded : &skipped);
	return wanted;
}

static bool emit(struct lines_process *process, struct emitter_thread *thread,
		 struct emitter_event *event)
{
	bool has_category = event->category.len;

	if (!has_category)
		event->category = STR(LINES_CATEGORY);
	switch (event->kind) {
	case WIRE_KIND_BEGIN:
		if (is_wanted(process, event))
			return emitter_begin(thread, event);
		emitter_skip_begin(thread);
		return true;
	case WIRE_KIND_END:
		if (emitter_in_span(thread) ||
		    (has_category ? is_wanted(process, event)
				  : emitter_is_recorded(process->emitter)))
			return emitter_end(thread, event);
		return true;
	case WEFT_KIND_ASYNC_BEGIN:
	case WEFT_KIND_ASYNC_END:
	case WIRE_KIND_NESTED_BEGIN:
	case WIRE_KIND_NESTED_END:
		return !is_async_wanted(process, event) || emitter_emit(thread, event);
	default:
		return !is_wanted(process, event) || emitter_emit(thread, event);
	}
}

const char *lines_emit(struct lines *lines, struct emitter_thread *thread,
		       struct emitter_event *event)
{
	if (UNLIKELY(lines->begun_ns) && event->kind == WIRE_KIND_BEGIN && !event->has_time) {
		event->has_time = true;
		event->time_ns = lines->begun_ns;
	}
	return emit(lines->process, thread, event) ? NULL : NO_ROOM;
}

static uint8_t marker_kind(const struct marker *marker, char letter)
{
	switch (marker->kind) {
	case EVENT_BEGIN:
		return WIRE_KIND_BEGIN;
	case EVENT_END:
		return WIRE_KIND_END;
	case EVENT_COUNTER:
		return WEFT_KIND_COUNTER;
	case EVENT_ASYNC_BEGIN:
		return letter == 'S' ? WEFT_KIND_ASYNC_BEGIN : WIRE_KIND_NESTED_BEGIN;
	case EVENT_ASYNC_END:
		return letter == 'F' ? WEFT_KIND_ASYNC_END : WIRE_KIND_NESTED_END;
	default:
		return WEFT_KIND_INSTANT;
	}
}

/* The arrow from a client's span to its server's, as libweft draws it. */
static void mark_call(struct lines *lines, struct emitter_thread *thread,
		      const struct marker *marker, uint8_t kind)
{
	lines_emit(lines, thread,
		   &(struct emitter_event){
			   .kind = kind,
			   .level = marker->level,
			   .value = wire_call_id(marker->chain.low, marker->chain.span),
			   .category = marker->category,
			   .name = STR("call"),
			   .chain = &marker->chain });
}

static const char *take_marker(struct lines *lines, struct str line)
{
	struct buf *args = &lines->scratch->args;
	struct marker marker;
	struct arg arg;

	if (!marker_parse(line, &marker))
		return "it is neither a marker, such as B|1|name, nor a JSON event";
	for (args->len = 0; marker_next_arg(&marker, &arg);)
		args_add(args, &arg);

	struct emitter_thread *thread = lines_thread(lines);
	struct emitter_event event = { .kind = marker_kind(&marker, *line.text),
				       .level = marker.level,
				       .is_real = marker.is_real,
				       .value = marker.id,
				       .category = marker.category,
				       .name = marker.name,
				       .lane = marker.kind == EVENT_BEGIN ? STR("") : marker.track,
				       .args = buf_str(args),
				       .chain = marker.has_chain ? &marker.chain : NULL };
	if (marker.role == MARKER_ROLE_SERVER)
		mark_call(lines, thread, &marker, WIRE_KIND_CHAIN_IN);

	const char *why = lines_emit(lines, thread, &event);
	if (marker.role == MARKER_ROLE_CLIENT)
		mark_call(lines, thread, &marker, WIRE_KIND_CHAIN_OUT);
	return why;
}

static bool is_padding(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == ',' || c == '[' || c == ']';
}

/* No event starts with any of these, so one test lets a clean line through. */
static struct str trim_start(struct str line)
{
	if (LIKELY(line.len && *line.text >= '@' && *line.text <= 'Z'))
		return line;
	scan_word(&line, STR("\xef\xbb\xbf"));
	while (line.len && is_padding(*line.text))
		scan_take(&line, 1);
	return line;
}

void lines_take(struct lines *lines, struct str line)
{
	line = trim_start(line);
	if (!line.len)
		return;

	bool is_json = *line.text == '{';
	while (is_json && is_padding(line.text[line.len - 1]))
		line.len--;

	const char *why = is_json ? lines_take_json(lines, line) : take_marker(lines, line);
	if (UNLIKELY(why))
		lines->refused(lines, why, line);
}

static void dispatch(struct lines *lines, struct str line)
{
	line = trim_start(line);
	if (UNLIKELY(line.len && *line.text == '@'))
		lines->directive(lines, scan_trim_end(line));
	else
		lines_take(lines, line);
}

/* An overlong line is refused once, as soon as it is known to be. */
static void add_partial(struct lines *lines, struct str piece)
{
	if (!lines->overlong && lines->partial.len + piece.len > LINES_MAX) {
		lines->overlong = true;
		lines->refused(lines, TOO_LONG(LINES_MAX),
			       lines->partial.len ? buf_str(&lines->partial) : piece);
		buf_free(&lines->partial);
	}
	if (!lines->overlong)
		buf_add(&lines->partial, piece.text, piece.len);
}

void lines_finish(struct lines *lines)
{
	dispatch(lines, buf_str(&lines->partial));
	buf_free(&lines->partial);
	lines->overlong = false;
}

void lines_feed(struct lines *lines, struct str bytes)
{
	for (const char *end; bytes.len && (end = memchr(bytes.text, '\n', bytes.len));) {
		struct str line = scan_take(&bytes, end - bytes.text);

		scan_take(&bytes, 1);
		if (LIKELY(!lines->partial.len && !lines->overlong && line.len <= LINES_MAX)) {
			dispatch(lines, line);
		} else {
			add_partial(lines, line);
			lines_finish(lines);
		}
	}
	add_partial(lines, bytes);
}

void lines_process_free(struct lines_process *process, int64_t ended_ns)
{
	emitter_free(process->emitter, ended_ns);
	map_free(&process->async);
}

void lines_scratch_free(struct lines_scratch *scratch)
{
	chrome_parser_free(scratch->json);
	buf_free(&scratch->args);
	buf_free(&scratch->name);
}
